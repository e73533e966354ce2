"""Datasets that come as an ``.npz`` file of arrays."""

import math
import re
import runpy
import zipfile
from collections import defaultdict
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._tables import plain, words
from qiskit_qccnn.data.cases import (
    MISSING,
    SPLITS,
    Cases,
    Column,
    Findings,
    Labels,
    choices,
    label_key,
    read_labels,
)
from qiskit_qccnn.data.formats.arrays import ImageArray, read_header, read_whole
from qiskit_qccnn.data.formats.images import reading
from qiskit_qccnn.data.settings import PATIENT_SETTINGS, DataSettings
from qiskit_qccnn.data.splits.given import Given, column_splits, combine
from qiskit_qccnn.data.splits.names import split_named, splits_named

FILE_SETTINGS = (
    *"image_folder include exclude series file_column missing_files label_folder".split(),
    *"blank_labels uncertain_labels patient_folder patient_pattern".split(),
)
"""The settings that only datasets of files read."""

_IMAGES = "images image imgs img x data".split()
_LABELS = "labels label y targets target classes class".split()
_MASKS = {"mask", "masks", "seg", "segs", "segmentation", "segmentations", "gt"}


class _Array(NamedTuple):
    """An array, as its header and its key describe it. ``role`` is the key without its split."""

    key: str
    split: str | None
    role: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def is_column(self) -> bool:
        """Whether it has one plain value in each row."""
        return self.dtype.kind not in "OV" and self.shape[1:] in ((), (1,))


def npz_cases(path: Path, settings: DataSettings, findings: Findings) -> Cases:
    """The images and labels in a file: one pair of arrays, or a pair for each split."""
    findings.refuse_unread(settings, FILE_SETTINGS, "an .npz file")
    arrays = _describe(path)
    parts = _image_arrays(arrays)
    if not parts or (findings.for_training and "train" not in parts):
        keys = ", ".join(array.key for array in arrays)
        raise InputError(f"{path} must hold train_images and train_labels, but holds: {keys}.")
    targets = {split: _label_array(path, arrays, own, settings) for split, own in parts.items()}
    rest = [array for array in arrays if array not in [*parts.values(), *targets.values()]]
    with reading(path), zipfile.ZipFile(path) as file:
        labels = {split: _decoded(read_whole(file, own.key)) for split, own in targets.items()}
        others = {own: _decoded(read_whole(file, own.key)) for own in rest if own.is_column}
    images = [_images(path, array) for array in parts.values()]
    values = _joined_labels(path, parts, targets, labels)
    if len(images) > 1:
        images = _alike(path, images, settings)

    counts = {split: array.shape[0] for split, array in parts.items()}
    lists, columns = _lists_and_columns(parts, others)
    in_columns, columns = column_splits(columns, settings, findings)
    # The training array says nothing that a column or a list could not overrule.
    own_splits = [split for split, count in counts.items() for _ in range(count)]
    held_out = Given("its arrays", [None if split == "train" else split for split in own_splits])
    splits, given_by = combine([held_out, *in_columns, *lists], len(values))
    for array in rest:
        has_a_row_each = array.shape in [(count,) for count in counts.values()]
        if array.dtype.hasobject and has_a_row_each and not settings.changed(PATIENT_SETTINGS):
            findings.faults.append(
                f"{path}: {array.key} may name the patients, but holds Python objects, which are "
                f"not safe to load. Save it with .astype(str), or give `no_patients=True`."
            )
    findings.leave_out("Not used", [array.key for array in rest if len(array.shape) > 2])
    names = [f"{split}[{index}]" for split, count in counts.items() for index in range(count)]
    if (in_columns or lists) and len(parts) == 1:
        names = [f"{images[0].key}[{index}]" for index in range(len(values))]
    return Cases(images, _to_labels(path, values), names, splits, given_by, columns)


def npz_images(path: Path, split: str) -> ImageArray:
    """One split's images, or all if the file has no splits."""
    arrays = _describe(path)
    parts = _image_arrays(arrays)
    found = parts.get(split)
    if found is None and "train" in parts and parts["train"].split is None:
        found = parts["train"]
    if found is None:
        keys = ", ".join(array.key for array in arrays)
        raise InputError(f"Cannot read {path}: it holds no {split}_images, only {keys}.")
    return _images(path, found)


def medmnist_info(name: str) -> dict:
    """What MedMNIST says of the set of this name, if it has one."""
    if "mnist" not in name.lower():
        return {}
    return medmnist_sets().get(name.lower().partition("_")[0], {})


@cache
def medmnist_sets() -> dict[str, dict]:
    """``medmnist.info.INFO``. Importing it would also import pandas and scikit-learn."""
    package = find_spec("medmnist")
    assert package
    return runpy.run_path(str(Path(str(package.origin)).with_name("info.py")))["INFO"]


def _images(path: Path, array: _Array) -> ImageArray:
    return ImageArray(f"{path}: {array.key}", array.shape, array.dtype, path, array.key)


def _decoded(array: np.ndarray) -> np.ndarray:
    return np.strings.decode(array, errors="backslashreplace") if array.dtype.kind == "S" else array


def _describe(path: Path) -> list[_Array]:
    headers = {}
    with reading(path), zipfile.ZipFile(path) as file:
        for member in file.infolist():
            if member.filename.endswith(".npy"):
                with file.open(member) as content:
                    shape, _, dtype = read_header(content)
                if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                    raise InputError(f"{member.filename} is cut short")
                headers[member.filename.removesuffix(".npy")] = shape, dtype
    # In xtrain and trainy, the letter is a word of its own.
    parted = {key: words(re.sub(r"(?i)^([xy])(?=t[re]|ts|va|dev)", r"\1_", key)) for key in headers}
    for key, own in parted.items():
        if len(own) == 1 and own[0][-1] in "xy" and split_named(own[0][:-1]):
            parted[key] = [own[0][:-1], own[0][-1]]
    splits = splits_named([word for own in parted.values() for word in own])
    arrays = []
    for key, own in parted.items():
        split = next((splits[word] for word in own if word in splits), None)
        role = "_".join(word for word in own if word not in splits) if split else key
        arrays.append(_Array(key, split, role, *headers[key]))
    return arrays


def _image_arrays(arrays: list[_Array]) -> dict[str, _Array]:
    """For each split, the array of a usual name for images, or else the only one shaped so."""
    parts = {}
    for split in (None, *SPLITS):
        own = [array for array in arrays if array.split == split]
        named = [array for role in _IMAGES for array in own if plain(array.role) == role]
        shaped = [a for a in own if len(a.shape) > 2 and _MASKS.isdisjoint(words(a.role))]
        found = [array for array in named if array in shaped] or named
        if not found and len(shaped) == 1:
            found = shaped
        if found and (found[0].shape[:1] != (0,) or split in (None, "train")):
            parts[split or "train"] = found[0]
    return parts


def _label_array(
    path: Path, arrays: list[_Array], images: _Array, settings: DataSettings
) -> _Array:
    own = [array for array in arrays if array.split == images.split and array != images]
    roles = [plain(name) for name in settings.label_column or _LABELS]
    found = [
        array for role in roles for array in own if role in map(plain, (array.role, array.key))
    ]
    fitting = [a for a in own if a.shape[:1] == images.shape[:1] and len(a.shape) <= 2]
    if settings.label_column and len(roles) > 1:
        raise InputError(
            f"In {path}, `label_column` names one array, which may have several columns."
        )
    if not found and not settings.label_column and len(fitting) == 1:
        found = fitting
    if not found:
        prefix = f"{images.split}_" if images.split else ""
        wanted = (settings.label_column or _LABELS)[0]
        offer = choices("label_column", [array.role for array in fitting])
        remedy = f" Name the labels with {offer}." if offer else ""
        raise InputError(f"{path} holds {images.key}, but no {prefix}{wanted}.{remedy}")
    return found[0]


def _joined_labels(
    path: Path, parts: dict[str, _Array], targets: dict[str, _Array], labels: dict[str, np.ndarray]
) -> np.ndarray:
    """The labels of all splits, as ``(N, columns)``."""
    values = []
    for split, own in labels.items():
        shape, key = parts[split].shape, targets[split].key
        if len(shape) < 3 or 0 in shape:
            _images(path, parts[split]).image_shape(None)  # it says how images are shaped
        if shape[:1] != own.shape[:1]:
            raise InputError(
                f"{path}: {split} has {shape[0]} images, but labels of shape {own.shape}."
            )
        if own.dtype.kind not in "biufU":
            raise InputError(f"{path}: {key} must hold whole numbers or text.")
        if own.dtype.kind == "U":
            for index, text in enumerate(own.flat):
                if label_key(text) in MISSING:
                    raise InputError(f"{path}: {key}[{index}] is empty.")
        values.append(own.reshape(len(own), -1))
    if len({own.shape[1] for own in values}) > 1:
        raise InputError(f"{path}: the splits differ in the shape of their labels.")
    return np.concatenate(values)


def _alike(path: Path, arrays: list[ImageArray], settings: DataSettings) -> list[ImageArray]:
    """The images of several splits in one type, if they are of one shape and kind."""
    shapes = {array.shape[1:] for array in arrays}
    if len(shapes) > 1:  # as (N, H, W) beside (N, H, W, 1)
        shapes = {array.image_shape(settings.channel_axis) for array in arrays}
    if len(shapes) > 1 or len({array.dtype.kind for array in arrays}) > 1:
        raise InputError(f"{path}: the splits differ in the shape or type of their images.")
    common = np.result_type(*(array.dtype for array in arrays))
    return [replace(array, dtype=common) for array in arrays]


def _lists_and_columns(
    parts: dict[str, _Array], others: dict[_Array, np.ndarray]
) -> tuple[list[Given], list[Column]]:
    """The arrays that list a split's images by index, and those with a value for each image."""
    counts = {array.split: array.shape[0] for array in parts.values()}
    ends = list(accumulate(counts.values()))
    starts = dict(zip(counts, [0, *ends], strict=False))
    listed = np.full(ends[-1], None)
    cells: dict[str, list[str | None]] = defaultdict(lambda: [None] * ends[-1])
    for array, content in sorted(others.items(), key=lambda pair: pair[0].split != "train"):
        content = content.ravel()
        if len(content) == counts.get(array.split):
            start = starts[array.split]
            cells[array.role][start : start + len(content)] = content.astype(str).tolist()
        elif len(content) == counts.get(None) or len(content) == ends[-1]:
            cells[array.key][: len(content)] = content.astype(str).tolist()
        elif array.split not in (None, *counts) and _are_indices(content, ends[0]):
            listed[content] = array.split
    columns = [Column(name, own, "array") for name, own in cells.items()]
    return [Given("its lists", listed.tolist())] if any(listed) else [], columns


def _are_indices(array: np.ndarray, count: int) -> bool:
    return array.dtype.kind in "iu" and bool(((array >= 0) & (array < count)).all())


def _to_labels(path: Path, values: np.ndarray) -> Labels:
    names = medmnist_info(path.stem).get("label", {})
    if values.dtype.kind == "f" and (np.mod(values, 1) != 0).any():
        raise InputError(
            f"{path}: the labels must be whole numbers or text, without NaN. Measurements must be "
            f"sorted into classes first."
        )
    if values.shape[1] == 1:
        labels = read_labels(values.astype(str).tolist())
    elif np.isin(values, [0, 1]).all():
        labels = Labels.from_flags(values, [str(column) for column in range(values.shape[1])])
    else:
        raise InputError(f"{path}: labels of shape (N, {values.shape[1]}) must be 0 or 1.")
    if not names.keys() >= set(labels.classes):
        return labels
    return replace(labels, classes=tuple(names[name] for name in labels.classes), numbered=True)
