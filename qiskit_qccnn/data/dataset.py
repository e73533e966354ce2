"""From a name or a path to three prepared splits."""

import hashlib
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn._checks import InputError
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
from qiskit_qccnn.data.pixels.sources import open_source
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.classes import (
    absent_classes,
    drop_rare,
    refuse_measurements,
    refuse_rare,
)
from qiskit_qccnn.data.splits.given import LEFT_OUT
from qiskit_qccnn.data.splits.making import complete_splits, missing_splits, take_subset
from qiskit_qccnn.data.task import Task


class Split(NamedTuple):
    """Normalised images ``(N, channels, …)``, labels ``(N,)`` or ``(N, classes)``, and names."""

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


def load_dataset(
    settings: DataSettings | str | Path, *, progress: bool = False, ignore_unread: bool = False
) -> Dataset:
    """Read, split and prepare a dataset.

    Args:
        settings: A name or a path, or settings that hold one.
        progress: Show a bar on standard error while files are read.
        ignore_unread: Pass over settings that this kind of dataset does not read, instead of
            refusing them. The settings of a stored run may hold some.

    Example:
        >>> digits = load_dataset("digits")
        >>> digits.train.images.shape, digits.train.images.min(), digits.train.images.max()
        (torch.Size([1259, 1, 8, 8]), tensor(-1.), tensor(1.))
    """
    if not isinstance(settings, DataSettings):
        settings = DataSettings(dataset=str(settings))
    findings = Findings(ignore_unread=ignore_unread)
    cases = find_cases(settings, findings)
    given = np.array(cases.splits or ["train"] * len(cases.images), "U5")
    declared = declared_patients(cases, settings, findings)
    _check_before_reading(cases, given, settings, findings)

    source = open_source(cases, settings, progress)
    if len(set(source.digests)) == 1:
        hint = f" after the window {settings.window}" if settings.window else ""
        raise InputError(f"All images of {settings.dataset} are equal{hint}.")
    ties = find_ties(cases, source, given, declared, settings, findings)
    names, made = source.names, missing_splits(given)
    findings.leave_out("In no given split, so not used", compress(names, given == LEFT_OUT))
    labels, given = _settle_rare_classes(cases.labels, given, ties, settings, findings)
    splits = _assign_splits(labels, given, ties, settings)

    notes = [*findings.notes(), *patient_notes(splits, names, ties, is_made=bool(made))]
    notes += absent_classes(labels, splits)
    if settings.window and source.preprocessing.grey_levels and settings.window[0] < 0:
        notes.append(
            "The window was applied to grey levels from 0 to 255, not to Hounsfield units."
        )
    leaks = leak_notes(splits, names, ties)
    is_spare = (splits == LEFT_OUT) & (given != LEFT_OUT)
    findings.leave_out("Beyond the sizes asked for", compress(names, is_spare))

    members = [np.flatnonzero(splits == split) for split in SPLITS]
    images = source.take(np.concatenate(members))
    chosen = np.split(images, np.cumsum([len(rows) for rows in members[:-1]]))
    preprocessing = source.preprocessing.fitted(chosen[0], settings.normalisation)
    train, val, test = (
        Split(
            preprocessing.normalise(part),
            torch.from_numpy(labels.values[rows]),
            [names[row] for row in rows],
        )
        for part, rows in zip(chosen, members, strict=True)
    )
    content = [*source.digests, splits.tobytes(), labels.values.tobytes()]
    return Dataset(
        train,
        val,
        test,
        task=labels.task(settings.positive_class),
        preprocessing=preprocessing,
        notes=(*notes, *leaks),
        leaks=tuple(leaks),
        digest=hashlib.sha256(b"".join(content)).hexdigest(),
        origins=find_origins(splits, names, ties),
        split_by=describe_split(ties, cases.given_by, made),
        left_out=findings.left_out,
    )


def _check_before_reading(
    cases: Cases, given: np.ndarray, settings: DataSettings, findings: Findings
) -> None:
    """Raise every fault that shows without pixels, so that none comes after a long wait."""
    labels = cases.labels
    if isinstance(cases.images, list) and DicomImage not in map(type, cases.images):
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
            refuse_rare(labels, given, np.arange(len(given)), findings)
            with findings.gathering():
                labels.task(settings.positive_class)
    findings.stop_at_faults()


def _settle_rare_classes(
    labels: Labels, given: np.ndarray, ties: Ties, settings: DataSettings, findings: Findings
) -> tuple[Labels, np.ndarray]:
    """Drop or refuse the classes that have too few patients."""
    if settings.rare_classes == "drop":
        labels, given = drop_rare(labels, given, ties.patients.ties, findings)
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
    refuse_rare(labels, given, ties.patients.ties, findings, remedy)
    findings.stop_at_faults()
    return labels, given


def _one_class(labels: Labels, settings: DataSettings) -> str:
    return f"{settings.dataset} needs two classes, but has only {labels.classes}."


def _assign_splits(
    labels: Labels, given: np.ndarray, ties: Ties, settings: DataSettings
) -> np.ndarray:
    """The split of each image, or ``LEFT_OUT``."""
    rng = np.random.default_rng(settings.split_seed)
    splits = complete_splits(given, labels, ties.patients.ties, rng)
    for number, split in enumerate(SPLITS):
        indices, count = np.flatnonzero(splits == split), getattr(settings, f"{split}_size")
        if len(indices) < (count or 1):
            asked = f", fewer than `{split}_size={count}`" if count else ""
            raise InputError(f"{settings.dataset} has {len(indices)} images for {split}{asked}.")
        if count:
            rng = np.random.default_rng([settings.split_seed, number])
            splits[np.setdiff1d(indices, take_subset(indices, labels, count, rng))] = LEFT_OUT
    return splits
