"""From a name or a path to three prepared splits."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import assignment
from qiskit_qccnn.data.cases import SPLITS, Cases, Findings, Labels
from qiskit_qccnn.data.formats.images import DicomImage
from qiskit_qccnn.data.layouts.discovery import find_cases
from qiskit_qccnn.data.patients.origins import (
    Origins,
    describe_split,
    find_origins,
    leak_notes,
    patient_notes,
    sources_of,
)
from qiskit_qccnn.data.patients.ties import Ties, declared_patients, find_ties
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.sources import Source, image_names, open_source
from qiskit_qccnn.data.settings import CT_WINDOWS, DataSettings
from qiskit_qccnn.data.splits.assigning import assign_splits
from qiskit_qccnn.data.splits.classes import (
    absent_classes,
    drop_rare,
    refuse_identifiers,
    refuse_measurements,
    refuse_rare,
)
from qiskit_qccnn.data.splits.folds import NO_PATIENTS_KNOWN, describe_folds, without_given_splits
from qiskit_qccnn.data.splits.given import LEFT_OUT
from qiskit_qccnn.data.splits.making import missing_splits
from qiskit_qccnn.data.task import Task


class Split(NamedTuple):
    """Normalised images ``(N, channels, …)``, labels ``(N,)`` or ``(N, classes)``, and names.

    The images of a large dataset stay on disk until they are indexed, as in ``images[rows]``.
    """

    images: torch.Tensor
    labels: torch.Tensor
    names: list[str]


@dataclass(frozen=True)
class Dataset:
    """Images ready for a model.

    Attributes:
        train: The training split.
        val: The validation split.
        test: The test split.
        task: What the labels mean.
        preprocessing: What was done to the images, fitted on ``train`` alone.
        notes: What the user should know, such as a patient who is in two splits.
        leaks: Those of the notes that are about splits which overlap.
        digest: Changes if any image, label or split does.
        origins: For each split, the patient of each image and whether the image leaked.
        split_by: What the split was made by, in a phrase that names no patient and no file.
        left_out: For each reason, the files, rows or classes that are not used.
        folds: With the setting ``folds``, the dataset of each fold. This one is then the first
            fold's, and its ``digest`` covers them all.
    """

    train: Split
    val: Split
    test: Split
    task: Task
    preprocessing: Preprocessing
    notes: tuple[str, ...]
    leaks: tuple[str, ...]
    digest: str
    origins: dict[str, Origins]
    split_by: str
    left_out: dict[str, list[str]]
    folds: Folds | None = None


def load_dataset(
    settings: DataSettings | str | Path,
    *,
    progress: bool = False,
    ignore_unread: bool = False,
    pictures_only: bool = False,
) -> Dataset:
    """Read, split and prepare a dataset.

    Args:
        settings: A name or a path, or settings that hold one.
        progress: Show a bar on standard error while files are read.
        ignore_unread: Pass over settings that this kind of dataset does not read, instead of
            refusing them. The settings of a stored run may hold some.
        pictures_only: Refuse volumes before they are decoded, for a model that cannot take them.

    Example:
        >>> digits = load_dataset("digits")
        >>> digits.train.images.shape, digits.train.images.min(), digits.train.images.max()
        (torch.Size([1259, 1, 8, 8]), tensor(-1.), tensor(1.))
    """
    if not isinstance(settings, DataSettings):
        settings = DataSettings(dataset=str(settings))
    findings = Findings(ignore_unread=ignore_unread)
    cases = find_cases(settings, findings)
    own_splits = given = np.array(cases.splits or ["train"] * len(cases.paths), "U5")
    if settings.folds:
        given = without_given_splits(own_splits, settings, findings)
    declared = declared_patients(cases, settings, findings)
    _check_before_reading(cases, given, settings, findings)

    source = open_source(cases, settings, progress, pictures_only)
    if len(set(source.digests)) == 1:
        hint = f" after the window {settings.window}" if settings.window else ""
        raise InputError(f"All images of {settings.dataset} are equal{hint}.")
    ties = find_ties(cases, source, given, declared, settings, findings)
    names = image_names(cases)
    findings.leave_out("In no given split, so not used", compress(names, own_splits == LEFT_OUT))
    labels, given = _settle_rare_classes(cases.labels, given, ties, settings, findings)
    if settings.folds:
        split_by = describe_folds(describe_split(ties, "", []), cases.given_by, settings)
        is_settled = ties.patients.certain or ties.patients.cautious or settings.no_patients
        if cases.given_by and not is_settled:
            findings.remarks.append(NO_PATIENTS_KNOWN)
    else:
        split_by = describe_split(ties, cases.given_by, missing_splits(given))
    unsplit = _Unsplit(settings, source, names, labels, given, ties, findings, split_by)
    splits = assign_splits(labels, given, ties.patients.ties, settings)
    if len(splits) == 1:
        return unsplit.prepare(splits[0])
    folds = Folds(unsplit, splits)
    return replace(folds[0], folds=folds, digest=unsplit.digest(np.concatenate(splits)))


@dataclass(frozen=True)
class _Unsplit:
    """A dataset whose images have all been seen, with all that is the same however it is split."""

    settings: DataSettings
    source: Source
    names: list[str]
    labels: Labels
    given: np.ndarray
    ties: Ties
    findings: Findings
    split_by: str

    def prepare(self, splits: np.ndarray) -> Dataset:
        """The dataset with these splits. All that is fitted is fitted to the training split."""
        settings, source, labels, ties = self.settings, self.source, self.labels, self.ties
        names, is_made = self.names, bool(missing_splits(self.given))
        notes = [*self.findings.notes(), *patient_notes(splits, names, ties, is_made)]
        notes += absent_classes(labels, splits)
        notes += _window_notes(settings.window, source.preprocessing.grey_levels)
        leaks = leak_notes(splits, names, ties)
        left_out = dict(self.findings.left_out)
        if spare := list(compress(names, (splits == LEFT_OUT) & (self.given != LEFT_OUT))):
            left_out["Beyond the sizes asked for"] = spare

        members = [np.flatnonzero(splits == split) for split in SPLITS]
        preprocessing = source.fitted(members[0], settings.normalisation)
        train, val, test = (
            Split(
                source.prepared(rows, preprocessing),
                torch.from_numpy(labels.values[rows]),
                [names[row] for row in rows],
            )
            for rows in members
        )
        return Dataset(
            train,
            val,
            test,
            task=labels.task(settings.positive_class),
            preprocessing=preprocessing,
            notes=(*notes, *leaks),
            leaks=tuple(leaks),
            digest=self.digest(splits),
            origins=find_origins(splits, names, ties),
            split_by=self.split_by,
            left_out=left_out,
        )

    def digest(self, splits: np.ndarray) -> str:
        """A hash of the images, their labels and these splits."""
        content = [*self.source.digests, splits.tobytes(), self.labels.values.tobytes()]
        return hashlib.sha256(b"".join(content)).hexdigest()


class Folds:
    """The dataset of each fold. Each is prepared when it is asked for, from images read once."""

    def __init__(self, unsplit: _Unsplit, splits: list[np.ndarray]) -> None:
        self._unsplit, self._splits = unsplit, splits

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, place: int) -> Dataset:
        return self._unsplit.prepare(self._splits[place])

    def __iter__(self) -> Iterator[Dataset]:
        return map(self._unsplit.prepare, self._splits)


def _check_before_reading(
    cases: Cases, given: np.ndarray, settings: DataSettings, findings: Findings
) -> None:
    """Raise every fault that shows without pixels, so that none comes after a long wait."""
    labels = cases.labels
    if cases.are_files and DicomImage not in map(type, cases.images):
        findings.refuse_unread(settings, ["series"], "without folders of DICOM files")
    if not missing_splits(given) and not settings.changed(f"{split}_size" for split in SPLITS):
        findings.refuse_unread(settings, ["split_seed"], "split in three already")
    if "train" not in given:
        findings.faults.append(f"{settings.dataset} has no training images.")
    elif len(labels.classes) < 2:
        findings.faults.append(_one_class(labels, settings))
    else:
        refuse_measurements(labels, given, findings)
        if settings.rare_classes == "refuse":
            refuse_identifiers(labels, given, findings)
            refuse_rare(labels, given, np.arange(len(given)), findings, settings.folds)
            with findings.gathering():
                labels.task(settings.positive_class)
    findings.stop_at_faults()


def _settle_rare_classes(
    labels: Labels, given: np.ndarray, ties: Ties, settings: DataSettings, findings: Findings
) -> tuple[Labels, np.ndarray]:
    """Drop or refuse the classes that have too few patients."""
    if settings.rare_classes == "drop":
        labels, given = drop_rare(labels, given, ties.patients.ties, findings, settings.folds)
        if len(labels.classes) < 2:
            raise InputError(f"Without its rare classes, {_one_class(labels, settings)}")
        return labels, given
    remedy = ""
    if ties.patients.certain:
        remedy = (
            f" The patients were taken from {sources_of(ties.patients.certain)}. If that is wrong, "
            f"name them with `patient_column`, `patient_folder` or `patient_pattern`, or give "
            f"`no_patients=True`."
        )
    refuse_rare(labels, given, ties.patients.ties, findings, settings.folds, remedy)
    findings.stop_at_faults()
    return labels, given


def _window_notes(window: tuple[float, float] | None, are_grey_levels: bool) -> list[str]:
    notes = []
    if window and are_grey_levels and window[0] < 0:
        notes.append(
            "The window was applied to grey levels from 0 to 255, not to Hounsfield units."
        )
    for name, (low, high) in CT_WINDOWS.items():
        level, width = (low + high) // 2, high - low
        if window == (level, width):
            notes.append(
                f"The window runs from {level} to {width}. If those are a level and a width, give "
                f"{assignment('window', name)}, which runs from {low} to {high}."
            )
    return notes


def _one_class(labels: Labels, settings: DataSettings) -> str:
    return f"{settings.dataset} needs two classes, but has only {labels.classes}."
