"""From a name or a path to three prepared splits."""

import hashlib
import os
import re
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn.data.arrays import named_cases, npz_cases
from qiskit_qccnn.data.cases import SPLITS, Cases
from qiskit_qccnn.data.decoding import read_image
from qiskit_qccnn.data.folders import folder_cases
from qiskit_qccnn.data.images import Image, entries
from qiskit_qccnn.data.labels import Labels, Task
from qiskit_qccnn.data.preprocessing import Preprocessing
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets import SHEETS, sheet_cases
from qiskit_qccnn.data.splits import (
    complete_splits,
    fingerprints,
    shared_between_splits,
    take_subset,
)

DEFAULT_SIDE = 28
"""Image files are resized to this unless a size is set. Arrays keep their size."""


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
        digest: Changes if any image, label or split does.
    """

    train: Split
    val: Split
    test: Split
    task: Task
    preprocessing: Preprocessing
    notes: tuple[str, ...]
    digest: str


def load_dataset(settings: DataSettings | str | Path, *, progress: bool = False) -> Dataset:
    """Read, split and prepare a dataset.

    Args:
        settings: A name or a path, or settings that hold one.
        progress: Show a bar on standard error while files are read.

    Example:
        >>> digits = load_dataset("digits")
        >>> digits.train.images.shape, digits.train.images.min(), digits.train.images.max()
        (torch.Size([1259, 1, 8, 8]), tensor(-1.), tensor(1.))
    """
    if not isinstance(settings, DataSettings):
        settings = DataSettings(dataset=str(settings))
    cases = _find_cases(settings)
    labels = cases.labels
    if len(labels.classes) < 2:
        raise ValueError(f"{settings.dataset} needs two classes, but has only {labels.classes}.")
    task = labels.task(settings.positive_class)
    patients: list[str | None]
    if isinstance(cases.images, np.ndarray):
        images = cases.images
        preprocessing = Preprocessing.plan(settings, Image.from_array(images[0]), images.shape[2:])
        names, patients = _array_names(cases), [None] * len(images)
    else:
        example = read_image(cases.images[0], DEFAULT_SIDE)
        preprocessing = Preprocessing.plan(settings, example, [DEFAULT_SIDE])
        root = os.path.commonpath([path.absolute().parent for path in cases.images])
        names = [path.absolute().relative_to(root).as_posix() for path in cases.images]
        patients = _patients(cases, settings)
        images, in_files = preprocessing.resize_files(cases.images, progress)
        if not any(patients) and len(set(in_files)) > 1:  # anonymisers may give all the same id
            patients = in_files
    digests = fingerprints(images)
    splits = _assign_splits(cases, settings, [patients, digests])
    notes = [*cases.notes, *_absent_classes(labels, splits)]
    notes += shared_between_splits("image", splits, digests, names)
    notes += shared_between_splits("patient", splits, patients, [str(p) for p in patients])
    chosen = [images[splits == split] for split in SPLITS]
    if isinstance(cases.images, np.ndarray):
        chosen = [preprocessing.resize_arrays(part) for part in chosen]
    preprocessing = preprocessing.fitted(chosen[0], settings.normalisation)
    train, val, test = (
        Split(
            preprocessing.normalise(part),
            torch.from_numpy(labels.values[splits == split]),
            list(compress(names, splits == split)),
        )
        for part, split in zip(chosen, SPLITS, strict=True)
    )
    digest = hashlib.sha256(b"".join([*digests, splits.tobytes(), labels.values.tobytes()]))
    return Dataset(train, val, test, task, preprocessing, tuple(notes), digest.hexdigest())


def _find_cases(settings: DataSettings) -> Cases:
    path = Path(settings.dataset).expanduser()
    name = settings.dataset
    # "./digits" is a folder; plain "digits" stays the built-in set whatever lies nearby.
    if re.fullmatch(r"digits|[a-z]+mnist(3d)?(_\d+)?", name.lower()):
        return named_cases(name.lower())
    if path.is_dir():
        sheets = [each for each in entries(path) if each.suffix.lower() in SHEETS]
        if len(sheets) == 1 and sum(each.is_dir() for each in entries(path)) < 2:
            return sheet_cases(sheets[0], settings)
        return folder_cases(path)
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise FileNotFoundError(f"The dataset {path} does not exist.")
        return named_cases(name)
    if path.suffix.lower() == ".npz":
        return npz_cases(path)
    if path.suffix.lower() in SHEETS:
        return sheet_cases(path, settings)
    raise ValueError(
        f"A dataset must be a folder, or a .npz, .csv, .tsv or .xlsx file; got {path}."
    )


def _array_names(cases: Cases) -> list[str]:
    splits = cases.splits or ["train"] * len(cases.images)
    starts = {split: splits.index(split) for split in set(splits)}
    return [f"{split}[{index - starts[split]}]" for index, split in enumerate(splits)]


def _patients(cases: Cases, settings: DataSettings) -> list[str | None]:
    if settings.patient_pattern is None:
        return cases.patients or [None] * len(cases.images)
    patients: list[str | None] = []
    for path in cases.images:
        if not (match := re.search(settings.patient_pattern, path.name)):
            raise ValueError(f"patient_pattern {settings.patient_pattern!r} does not match {path}.")
        patients.append(match[1 if match.lastindex else 0])
    return patients


def _assign_splits(cases: Cases, settings: DataSettings, ties: list[list]) -> np.ndarray:
    """The split of each image, or ``""`` where a subset leaves it out."""
    given = np.array(cases.splits or ["train"] * len(cases.images))
    if "train" not in given:
        raise ValueError(f"{settings.dataset} has no training images.")
    splits = complete_splits(given, cases.labels, ties, np.random.default_rng(settings.split_seed))
    for number, split in enumerate(SPLITS):
        indices, count = np.flatnonzero(splits == split), getattr(settings, f"{split}_size")
        if len(indices) < (count or 1):
            asked = f", fewer than {split}_size={count}" if count else ""
            raise ValueError(f"{settings.dataset} has {len(indices)} images for {split}{asked}.")
        if count:
            rng = np.random.default_rng([settings.split_seed, number])
            splits[np.setdiff1d(indices, take_subset(indices, cases.labels, count, rng))] = ""
    return splits


def _absent_classes(labels: Labels, splits: np.ndarray) -> list[str]:
    flags = labels.values if labels.values.ndim == 2 else np.eye(len(labels.classes))[labels.values]
    counts = {split: flags[splits == split].sum(0) for split in SPLITS}
    return [
        f"The class {name!r} has {'only one example' if own[k] else 'no examples'} in {split}."
        for split, own in counts.items()
        for k, name in enumerate(labels.classes)
        if own[k] < (2 if split == "train" else 1)
    ]
