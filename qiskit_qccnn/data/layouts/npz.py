"""Datasets that come as an ``.npz`` file of arrays."""

import contextlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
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
from qiskit_qccnn.data.formats.axes import as_images
from qiskit_qccnn.data.formats.images import reading
from qiskit_qccnn.data.pixels.preprocessing import MAX_DATASET_BYTES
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
    with _opened(path) as file:
        arrays = _describe(file)
    parts = _image_arrays(arrays)
    if "train" not in parts:
        keys = ", ".join(array.key for array in arrays)
        raise InputError(f"{path} must hold train_images and train_labels, but holds: {keys}.")
    targets = {split: _label_array(path, arrays, own, settings) for split, own in parts.items()}
    rest = [array for array in arrays if array not in [*parts.values(), *targets.values()]]
    with _opened(path) as file:
        images = {split: file[array.key] for split, array in parts.items()}
        labels = {split: _decoded(file[array.key]) for split, array in targets.items()}
        others = {array: _decoded(file[array.key]) for array in rest if array.is_column}
    joined, values = _join(path, parts, targets, images, labels, settings)

    counts = {split: array.shape[0] for split, array in parts.items()}
    lists, columns = _lists_and_columns(parts, others)
    in_columns, columns = column_splits(columns, settings, findings)
    # The training array says nothing that a column or a list could not overrule.
    own_splits = [split for split, count in counts.items() for _ in range(count)]
    held_out = Given("its arrays", [None if split == "train" else split for split in own_splits])
    splits, given_by = combine([held_out, *in_columns, *lists], len(joined))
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
        names = [f"{parts['train'].key}[{index}]" for index in range(len(joined))]
    return Cases(joined, _to_labels(path, values), names, splits, given_by, columns)


def npz_images(path: Path, split: str) -> tuple[str, np.ndarray]:
    """The key and the raw array of one split's images, or of all if the file has no splits."""
    with _opened(path) as file:
        arrays = _describe(file)
        parts = _image_arrays(arrays)
        found = parts.get(split)
        if found is None and "train" in parts and parts["train"].split is None:
            found = parts["train"]
        if found is None:
            raise InputError(f"it holds no {split}_images, only {', '.join(file)}")
        return found.key, file[found.key]


def medmnist_info(name: str) -> dict:
    """What MedMNIST says of the set of this name, if it has one."""
    if "mnist" not in name.lower():  # importing medmnist takes a second
        return {}
    import medmnist

    return medmnist.INFO.get(name.lower().partition("_")[0], {})


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DATASET_BYTES:
                raise InputError(f"it unpacks to more than {MAX_DATASET_BYTES / 2**30:.1f} GiB")
        with np.load(path) as file:
            yield file


def _decoded(array: np.ndarray) -> np.ndarray:
    return np.strings.decode(array, errors="backslashreplace") if array.dtype.kind == "S" else array


def _describe(file: np.lib.npyio.NpzFile) -> list[_Array]:
    assert file.zip is not None
    keys = [name.removesuffix(".npy") for name in file.zip.namelist() if name.endswith(".npy")]
    # In xtrain and trainy, the letter is a word of its own.
    parted = {key: words(re.sub(r"(?i)^([xy])(?=t[re]|ts|va|dev)", r"\1_", key)) for key in keys}
    for key, own in parted.items():
        if len(own) == 1 and own[0][-1] in "xy" and split_named(own[0][:-1]):
            parted[key] = [own[0][:-1], own[0][-1]]
    splits = splits_named([word for own in parted.values() for word in own])
    arrays = []
    for key, own in parted.items():
        with file.zip.open(f"{key}.npy") as member:
            if np.lib.format.read_magic(member) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(member)
        split = next((splits[word] for word in own if word in splits), None)
        role = "_".join(word for word in own if word not in splits) if split else key
        arrays.append(_Array(key, split, role, shape, dtype))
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


def _join(
    path: Path,
    parts: dict[str, _Array],
    targets: dict[str, _Array],
    images: dict[str, np.ndarray],
    labels: dict[str, np.ndarray],
    settings: DataSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """The images of all splits, and their labels as ``(N, columns)``."""
    shaped, values = [], []
    for split, own in images.items():
        shaped.append(as_images(own, f"{path}: {parts[split].key}", settings.channel_axis))
        if own.shape[:1] != labels[split].shape[:1]:
            raise InputError(
                f"{path}: {split} has {len(own)} images, but labels of shape {labels[split].shape}."
            )
        if labels[split].dtype.kind not in "biufU":
            raise InputError(f"{path}: {targets[split].key} must hold whole numbers or text.")
        if labels[split].dtype.kind == "U":
            for index, text in enumerate(labels[split].flat):
                if label_key(text) in MISSING:
                    raise InputError(f"{path}: {targets[split].key}[{index}] is empty.")
        values.append(labels[split].reshape(len(own), -1))
    forms = {(x.shape[1:], x.dtype.kind, y.shape[1]) for x, y in zip(shaped, values, strict=True)}
    if len(forms) > 1:
        raise InputError(
            f"{path}: the splits differ in the shape or type of their images or labels."
        )
    return np.concatenate(shaped) if len(shaped) > 1 else shaped[0], np.concatenate(values)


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
