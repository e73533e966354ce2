"""Images to make predictions for."""

import logging
from collections.abc import Iterable
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import raise_faults
from qiskit_qccnn.data.files.listing import SHEETS, folder_images
from qiskit_qccnn.data.formats.images import ImageSource, reading
from qiskit_qccnn.data.formats.registry import is_dicom
from qiskit_qccnn.data.layouts.npz import npz_images
from qiskit_qccnn.data.layouts.sheets import sheet_images
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.scales import Expected, Extent, odd_for_model
from qiskit_qccnn.data.pixels.survey import Survey
from qiskit_qccnn.data.settings import DataSettings

Images: TypeAlias = str | Path | Iterable[str | Path] | np.ndarray | Tensor | list[np.ndarray]

_DIM = 0.2
"""8-bit images get a note if all of them together span less than this many spreads."""

_log = logging.getLogger(__name__)


def load_images(
    sources: Images,
    preprocessing: Preprocessing,
    *,
    split: str = "test",
    settings: DataSettings | None = None,
    progress: bool = False,
) -> tuple[list[str], Tensor]:
    """The names of the images in files, folders, sheets or an array, and a model's input for them.

    Args:
        sources: The images.
        preprocessing: The model's.
        split: Which images of an ``.npz`` file to take.
        settings: Those that say which files to take, and ``pixel_range`` and ``channel_axis``.
        progress: Show a bar on standard error while files are read.

    Raises:
        InputError: Naming every image that cannot be read, or that is of another kind or on
            another scale than the training images.
    """
    settings = settings or DataSettings()
    steps = preprocessing
    if settings.pixel_range:
        steps = steps.model_copy(update={"pixel_range": settings.pixel_range})
    survey = Survey(steps, measures_bytes=steps.expected.bits != 8)
    listed: Any = [sources] if isinstance(sources, str | Path) else sources
    listed = listed if isinstance(listed, np.ndarray | Tensor) else list(listed)
    if isinstance(listed, list) and all(isinstance(each, str | PathLike) for each in listed):
        files = _find_files([Path(each).expanduser() for each in listed], steps, settings)
        names, parts = _read_files(files, survey, settings, split, progress)
    else:
        with reading("the images as one array"):
            array = np.asarray(listed)
        parts = [survey.read_array(array, "The array", settings.channel_axis)]
        names = list(map(str, range(len(array))))

    faults = survey.faults_for_model()
    if not settings.pixel_range:
        faults += _odd_scales(survey.extents, steps)
    raise_faults(faults)
    resized = np.concatenate(parts) if len(parts) > 1 else parts[0]
    if survey.eight_bit and np.ptp(resized) < _DIM * np.min(steps.spread):
        _log.warning(
            "Note: the pixels run only from %.4g to %.4g of 255, and are taken to be that dim.",
            resized.min(),
            resized.max(),
        )
    return names, steps.normalise(resized)


def _odd_scales(extents: list[Extent], steps: Preprocessing) -> list[str]:
    if not steps.pixel_range:
        return odd_for_model(extents, steps.expected)
    # The range that the model was trained with must suit these images too. It may well be a
    # window, if it has negative values.
    expected = Expected([steps.pixel_range], 8, is_window=steps.pixel_range[0] < 0)
    return odd_for_model([extent for extent in extents if extent.bits != 8], expected)


def _find_files(
    paths: list[Path], steps: Preprocessing, settings: DataSettings
) -> list[ImageSource]:
    if absent := [str(path) for path in paths if not path.exists()]:
        raise FileNotFoundError(f"{some(absent)} {'do' if len(absent) > 1 else 'does'} not exist.")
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


def _read_files(
    files: list[ImageSource], survey: Survey, settings: DataSettings, split: str, progress: bool
) -> tuple[list[str], list[np.ndarray]]:
    """The name of each image in the files, and the resized images in parts."""
    names: list[str] = []
    parts = []
    for is_npz, run in groupby(files, lambda file: str(file).lower().endswith(".npz")):
        alike = list(run)
        if not is_npz:
            parts.append(survey.resize_files(alike, progress))
            names += map(str, alike)
            continue
        for path in alike:
            try:
                key, array = npz_images(Path(str(path)), split)
                parts.append(survey.read_array(array, f"{path}: {key}", settings.channel_axis))
                names += [f"{path}:{key}[{index}]" for index in range(len(array))]
            except InputError as error:
                survey.unreadable.append(str(error))
    return names, parts
