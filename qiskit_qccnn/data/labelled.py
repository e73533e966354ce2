"""A labelled dataset to score a trained model on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import SPLITS, Cases, Findings, Labels
from qiskit_qccnn.data.layouts.discovery import find_cases
from qiskit_qccnn.data.patients.origins import find_origins, patient_notes
from qiskit_qccnn.data.patients.ties import declared_patients, find_ties
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.sources import image_names, open_for_model
from qiskit_qccnn.data.settings import DataSettings


@dataclass(frozen=True)
class LabelledImages:
    """Images ready for a trained model, with what is needed to score it.

    Attributes:
        images: The model's input ``(N, channels, …)``.
        labels: Class numbers ``(N,)``, or flags ``(N, classes)``.
        names: The name of each image, as ``load_dataset`` gives it.
        patients: The patient of each. An image of no known patient is its own, under its name.
        columns: The cells of the dataset's other columns, by the column's name.
        split: The given split that was taken, or ``"all"``.
        notes: What the user should know, such as what was left out.
    """

    images: torch.Tensor
    labels: torch.Tensor
    names: list[str]
    patients: list[str]
    columns: dict[str, list[str | None]]
    split: str
    notes: tuple[str, ...]


def load_labelled(
    settings: DataSettings,
    preprocessing: Preprocessing,
    relabel: Callable[[Labels], Labels],
    *,
    split: str | None = None,
    progress: bool = False,
    ignore_unread: bool = False,
) -> LabelledImages:
    """Read a dataset as a trained model needs it. No split is made, and one class will do.

    Args:
        settings: The dataset, and the settings that choose its files, labels and patients.
        preprocessing: The model's.
        relabel: Puts the labels in the model's terms. It is called before any pixel is read.
        split: A split that the dataset comes with, or ``"all"``. Without it, the test split is
            taken if there is one, and otherwise all images.
        progress: Show a bar on standard error while files are read.
        ignore_unread: As for ``load_dataset``. A stored run may exclude a file that is now gone.

    Raises:
        InputError: As ``load_dataset`` does for labels, and as ``load_images`` does for pixels.
    """
    findings = Findings(ignore_unread=ignore_unread, for_training=False)
    # The model's size tells whether DICOM slices are pictures or are stacked.
    settings = settings.model_copy(update={"size": preprocessing.size})
    cases = find_cases(settings, findings)
    split, chosen = _choose(cases, split, settings)
    cases, names = cases.only(chosen), list(compress(image_names(cases), chosen))
    declared = declared_patients(cases, settings, findings)
    with findings.gathering():
        cases = replace(cases, labels=relabel(cases.labels))
    findings.stop_at_faults()

    source = open_for_model(cases.images, preprocessing, settings, progress)
    # The patients are those that a run would find, if these images were all its dataset.
    splits = np.full(len(names), "train")
    ties = find_ties(cases, source, splits, declared, settings, findings)
    notes = [*findings.notes(), *patient_notes(splits, names, ties, is_made=False)]
    doubtful = ties.patients.cautious + ties.patients.passed_over
    for clue in ties.patients.cautious if ties.patients.certain else doubtful[:3]:
        notes.append(
            f"Groups by {clue.source} may be patients, but the intervals do not count them as "
            f"such: {some(clue.values)}. Give {clue.setting} if they are."
        )
    return LabelledImages(
        images=source.prepared(np.arange(len(names)), source.preprocessing),
        labels=torch.from_numpy(cases.labels.values),
        names=names,
        patients=find_origins(splits, names, ties)["train"].patients,
        columns=cases.cells(),
        split=split,
        notes=tuple(notes),
    )


def read_columns(settings: DataSettings) -> dict[str, dict[str, str | None]]:
    """A dataset's other columns, each with its cells by the image's name. No image is decoded."""
    findings = Findings(ignore_unread=True)
    cases = find_cases(settings, findings)
    findings.stop_at_faults()
    names = image_names(cases)
    return {name: dict(zip(names, own, strict=True)) for name, own in cases.cells().items()}


def _choose(cases: Cases, split: str | None, settings: DataSettings) -> tuple[str, np.ndarray]:
    """The split to take, and for each image whether it is in that."""
    given = np.array(cases.splits or [""] * len(cases.paths))
    split = check_name("split", split or ("test" if "test" in given else "all"), [*SPLITS, "all"])
    if split == "all":
        return split, np.ones(len(given), bool)
    if split not in given:
        raise InputError(f"{settings.dataset} comes with no {split} split. Give `split='all'`.")
    return split, given == split
