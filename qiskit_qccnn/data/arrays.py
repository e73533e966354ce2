"""Datasets that come as arrays: scikit-learn's digits, MedMNIST, and ``.npz`` files like it."""

import contextlib
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import unknown_name
from qiskit_qccnn.data.cases import SPLITS, Cases
from qiskit_qccnn.data.images import reading
from qiskit_qccnn.data.labels import MISSING, Labels, label_key, read_labels
from qiskit_qccnn.data.preprocessing import MAX_DATASET_BYTES

OVERRIDE = "If a job names it, give the path of your images as --dataset."

Arrays = dict[str, tuple[np.ndarray, np.ndarray]]
"""The images and labels of each split."""


def is_built_in(name: str) -> bool:
    """Whether a name is the digits' or a MedMNIST set's, which no folder of that name overrides."""
    return name.lower() == "digits" or ("." not in name and bool(_medmnist_info(name)))


def named_cases(name: str) -> Cases:
    """The digits, a MedMNIST set, or ``<name>.npz`` in the folder ``QCCNN_DATA_DIR``."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = (digits.images * 255 / 16).round().astype(np.uint8)
        return Cases(images[:, None], Labels(digits.target, tuple("0123456789")))
    import medmnist

    folder = os.environ.get("QCCNN_DATA_DIR")
    local = {path.stem: path for path in Path(folder).expanduser().glob("*.npz")} if folder else {}
    size = name.partition("_")[2]
    info = _medmnist_info(name)
    if (link := "_".join(filter(None, ["url", size]))) not in info:
        if name in local:
            return npz_cases(local[name])
        known = dict.fromkeys(["digits", *medmnist.INFO, *local])
        unknown = unknown_name("dataset", name, known)
        raise ValueError(f"{unknown} Nor is it a file or folder. {OVERRIDE}")
    source = getattr(medmnist, info["python_class"])
    options = {"size": int(size) if size else None}
    path = local.get(name) or Path.home() / ".medmnist" / f"{name}.npz"
    if not path.exists():
        _download(source, options, path, info[link])
    with _reading(path):
        sets = {split: source(split, root=path.parent, **options) for split in SPLITS}
    return _to_cases(path, {split: (each.imgs, each.labels) for split, each in sets.items()})


def npz_cases(path: Path) -> Cases:
    """A file with ``train_images``, ``train_labels`` and so on, or ``images`` and ``labels``."""
    with _reading(path), np.load(path) as file:
        arrays = {
            split: (file[f"{prefix}images"], file[f"{prefix}labels"])
            for split, prefix in [("train", ""), *((split, f"{split}_") for split in SPLITS)]
            if f"{prefix}images" in file or f"{prefix}labels" in file
        }
        keys = ", ".join(file)
    if "train" not in arrays:
        raise ValueError(f"{path} must hold train_images and train_labels, but holds: {keys}.")
    return _to_cases(path, arrays)


def npz_images(path: Path, split: str) -> tuple[str, np.ndarray]:
    """The key and the images of one split of such a file, which needs no labels."""
    with _reading(path), np.load(path) as file:
        key = "images" if "images" in file else f"{split}_images"
        if key not in file:
            raise ValueError(f"it holds no {key}, only {', '.join(file)}")
        images = file[key]
    return key, to_images(images, f"{path}: {key}")


def to_images(array: np.ndarray, name: str) -> np.ndarray:
    """An array of images or volumes as ``(N, channels, …)``."""
    if array.ndim == 5 and 1 in (array.shape[1], array.shape[4]):
        array = array[:, 0] if array.shape[1] == 1 else array[..., 0]
    if (
        array.ndim in (3, 4)
        and array.shape[-1] in ((1, 3, 4), (4,))[array.ndim - 3]
        and array.shape[-2] > 4
    ):
        raise ValueError(
            f"{name} has the shape {array.shape}, which looks like "
            + ("one image. Add a first axis." if array.ndim == 3 else "RGBA. Drop the alpha.")
        )
    if array.ndim not in (3, 4) or not array.size:
        raise ValueError(
            f"{name} must be shaped (N, H, W), (N, H, W, 3) or (N, D, H, W), got {array.shape}."
        )
    if array.dtype.kind not in "buif" or not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(f"{name} holds NaN, infinite or non-numeric pixels.")
    if array.ndim == 4 and array.shape[3] in (1, 3):
        return array.transpose(0, 3, 1, 2)
    return array if array.ndim == 4 and array.shape[1] in (1, 3) else array[:, None]


def _medmnist_info(name: str) -> dict:
    if "mnist" not in name.lower():  # importing medmnist takes a second
        return {}
    import medmnist

    return medmnist.INFO.get(name.lower().partition("_")[0], {})


def _download(source: type, options: dict, path: Path, url: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Into a folder of its own, so that a broken download is never mistaken for the file.
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
        contextlib.redirect_stdout(sys.stderr),
    ):
        try:
            source("val", root=folder, download=True, **options)
        except RuntimeError:
            raise OSError(
                f"Could not download {path.name}. Fetch it from {url} and put it in {path.parent}, "
                f"or in a folder that the environment variable QCCNN_DATA_DIR names."
            ) from None
        (Path(folder) / path.name).replace(path)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DATASET_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_DATASET_BYTES / 2**30:.1f} GiB")
        yield


def _to_cases(path: Path, arrays: Arrays) -> Cases:
    arrays = {split: pair for split, pair in arrays.items() if split == "train" or pair[0].size}
    images, labels, splits = [], [], []
    for split, (own, targets) in arrays.items():
        images.append(to_images(own, f"{path}: {split}_images"))
        if own.shape[:1] != targets.shape[:1]:
            raise ValueError(
                f"{path}: {split} has {len(own)} images, but labels of shape {targets.shape}."
            )
        if targets.dtype.kind in "US":
            for index, text in enumerate(targets.astype(str).flat):
                if label_key(text) in MISSING:
                    raise ValueError(f"{path}: {split}_labels[{index}] is empty.")
        labels.append(targets.reshape(len(own), -1))
        splits += [split] * len(own)
    if (
        len({(x.shape[1:], x.dtype.kind, y.shape[1]) for x, y in zip(images, labels, strict=True)})
        > 1
    ):
        raise ValueError(
            f"{path}: the splits differ in the shape or type of their images or labels."
        )
    joined = np.concatenate(images) if len(images) > 1 else images[0]
    return Cases(joined, _to_labels(path, np.concatenate(labels)), splits)


def _to_labels(path: Path, values: np.ndarray) -> Labels:
    names = _medmnist_info(path.stem).get("label", {})
    if values.dtype.kind == "f" and (np.mod(values, 1) != 0).any():
        raise ValueError(f"{path}: the labels must be whole numbers or text, without NaN.")
    if values.shape[1] == 1:
        labels = read_labels(values.astype(str).tolist())
    elif np.isin(values, [0, 1]).all():
        labels = Labels.from_flags(values, [str(column) for column in range(values.shape[1])])
    else:
        raise ValueError(f"{path}: labels of shape (N, {values.shape[1]}) must be 0 or 1.")
    if not names.keys() >= set(labels.classes):
        return labels
    return Labels(labels.values, tuple(names[name] for name in labels.classes), numbered=True)
