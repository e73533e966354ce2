"""Datasets that are known by name: scikit-learn's digits, and MedMNIST."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn.data.cases import Cases, Findings, Labels
from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.layouts.npz import FILE_SETTINGS, medmnist_info, medmnist_sets, npz_cases
from qiskit_qccnn.data.settings import DataSettings

OVERRIDE = "If a job names it, give the path of your images as `dataset`."


def is_built_in(name: str) -> bool:
    """Whether a name is the digits' or a MedMNIST set's, which no folder of that name overrides."""
    return name.lower() == "digits" or ("." not in name and bool(medmnist_info(name)))


def named_cases(name: str, settings: DataSettings, findings: Findings) -> Cases:
    """The digits, a MedMNIST set, or ``<name>.npz`` in the folder ``QCCNN_DATA_DIR``."""
    if name == "digits":
        from sklearn.datasets import load_digits

        unread = [*FILE_SETTINGS, "label_column", "split_column", "split_names", "channel_axis"]
        findings.refuse_unread(settings, unread, "built in")
        digits = load_digits()
        images = (digits.images * 255 / 16).round().astype(np.uint8)
        names = [f"train[{index}]" for index in range(len(images))]
        array = ImageArray.of(images, "The digits")
        return Cases([array], Labels(digits.target, tuple("0123456789")), names)
    folder = os.environ.get("QCCNN_DATA_DIR")
    local = {path.stem: path for path in Path(folder).expanduser().glob("*.npz")} if folder else {}
    size = name.partition("_")[2]
    info, link = medmnist_info(name), f"url_{size}" if size else "url"
    if link not in info:
        if name in local:
            return npz_cases(local[name], settings, findings)
        known = dict.fromkeys(["digits", *medmnist_sets(), *local])
        unknown = unknown_name("dataset", name, known)
        raise InputError(f"{unknown} Nor is it a file or folder. {OVERRIDE}")
    path = local.get(name) or Path.home() / ".medmnist" / f"{name}.npz"
    if not path.exists():
        _download(info["python_class"], int(size) if size else None, path, info[link])
    return npz_cases(path, settings, findings)


def _download(class_name: str, size: int | None, path: Path, url: str) -> None:
    import medmnist

    source = getattr(medmnist, class_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Into a folder of its own, so that a broken download is never mistaken for the file.
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
        contextlib.redirect_stdout(sys.stderr),
    ):
        try:
            source("val", root=folder, download=True, size=size)
        except RuntimeError:
            raise OSError(
                f"Could not download {path.name}. Fetch it from {url} and put it in {path.parent}, "
                f"or in a folder that the environment variable QCCNN_DATA_DIR names."
            ) from None
        (Path(folder) / path.name).replace(path)
