"""Images to make predictions for."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data.files.listing import SHEETS, folder_images
from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.images import ImageSource, reading
from qiskit_qccnn.data.formats.registry import is_dicom
from qiskit_qccnn.data.layouts.built_in import is_built_in
from qiskit_qccnn.data.layouts.npz import npz_images
from qiskit_qccnn.data.layouts.sheets import sheet_images
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.sources import open_for_model
from qiskit_qccnn.data.settings import DataSettings

type Images = str | Path | Iterable[str | Path] | np.ndarray | Tensor | list[np.ndarray]

_log = logging.getLogger(__name__)


def load_images(
    sources: Images,
    preprocessing: Preprocessing,
    *,
    split: str | None = None,
    settings: DataSettings | None = None,
    progress: bool = False,
) -> tuple[list[str], Tensor]:
    """The names of the images in files, folders, sheets or an array, and a model's input for them.

    Args:
        sources: The images.
        preprocessing: The model's.
        split: Which images of an ``.npz`` file to take. The default is ``"test"``.
        settings: Those that say which files to take, and ``pixel_range`` and ``channel_axis``.
        progress: Show a bar on standard error while files are read.

    Raises:
        InputError: Naming every image that cannot be read, or that is of another kind or on
            another scale than the training images.
    """
    settings = settings or DataSettings()
    listed: Any = [sources] if isinstance(sources, str | Path) else sources
    listed = listed if isinstance(listed, np.ndarray | Tensor) else list(listed)
    images: list[ImageSource | ImageArray]
    if isinstance(listed, list) and all(isinstance(each, str | PathLike) for each in listed):
        files = _find_files([Path(each).expanduser() for each in listed], preprocessing, settings)
        images = [_array_or_file(file, split or "test") for file in files]
        if split and not any(isinstance(each, ImageArray) for each in images):
            raise InputError(
                "`split` chooses among the arrays of an .npz file, and none was given. Name the "
                "folder or the sheet of that split."
            )
    else:
        with reading("the images as one array"):
            images = [ImageArray.of(np.asarray(listed), "The array")]
    source = open_for_model(images, preprocessing, settings, progress)
    names = [name for each in images for name in _names(each)]
    return names, source.prepared(np.arange(len(names)), source.preprocessing)


def _find_files(
    paths: list[Path], steps: Preprocessing, settings: DataSettings
) -> list[ImageSource]:
    if absent := [str(path) for path in paths if not path.exists()]:
        message = f"{some(absent)} {'do' if len(absent) > 1 else 'does'} not exist."
        if any(map(is_built_in, absent)):
            message += " Predictions are for files. The command evaluate takes a dataset's name."
        raise FileNotFoundError(message)
    if not paths:
        raise InputError("No images were given.")
    return [file for path in paths for file in _expand(path, len(steps.size) == 3, settings)]


def _expand(path: Path, volumes: bool, settings: DataSettings) -> list[ImageSource]:
    """The images that a folder, a sheet or a file stands for."""
    if path.is_dir():
        found, notes = folder_images(path, volumes, settings)
    elif path.suffix.lower() in SHEETS:
        found, notes = sheet_images(path, settings, volumes)
    elif not volumes and is_dicom(path):
        from qiskit_qccnn.data.formats.dicom.series import group_dicom

        frames, _ = group_dicom([path], volumes=False)
        return [*frames] or [path]  # a file that was asked for is never left out
    else:
        return [path]
    if not found:
        raise InputError(" ".join([f"{path} holds no images.", *notes]))
    for note in notes:
        _log.warning("Note: %s", note)
    return found


def _array_or_file(file: ImageSource, split: str) -> ImageSource | ImageArray:
    if isinstance(file, Path) and file.suffix.lower() == ".npz":
        return npz_images(file, split)
    return file


def _names(source: ImageSource | ImageArray) -> list[str]:
    if not isinstance(source, ImageArray):
        return [str(source)]
    if not source.key:
        return list(map(str, range(len(source))))
    return [f"{source.content}:{source.key}[{index}]" for index in range(len(source))]
