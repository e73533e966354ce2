"""Images to make predictions for."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases.cases import raise_faults
from qiskit_qccnn.data.files.listing import SHEETS, folder_images
from qiskit_qccnn.data.formats.axes import as_images, axis_for_model
from qiskit_qccnn.data.formats.images import Image, ImageSource, is_dicom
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
    reader = _Reader(steps, settings, split, progress)
    listed: Any = [sources] if isinstance(sources, str | Path) else sources
    listed = listed if isinstance(listed, np.ndarray | Tensor) else list(listed)
    if isinstance(listed, list) and all(isinstance(each, str | PathLike) for each in listed):
        reader.add_paths([Path(each).expanduser() for each in listed])
    else:
        array = np.asarray(listed)
        reader.add_array(array, "The array")
        reader.names += map(str, range(len(array)))

    faults = reader.survey.faults_for_model(steps.kind)
    if not settings.pixel_range:
        faults += _odd_scales(reader.survey.extents, steps)
    raise_faults(faults)
    resized = np.concatenate(reader.parts) if len(reader.parts) > 1 else reader.parts[0]
    if reader.survey.eight_bit and np.ptp(resized) < _DIM * np.min(steps.spread):
        _log.warning(
            "Note: the pixels run only from %.4g to %.4g of 255, and are taken to be that dim.",
            resized.min(),
            resized.max(),
        )
    return reader.names, steps.normalise(resized)


def _odd_scales(extents: list[Extent], steps: Preprocessing) -> list[str]:
    if not steps.pixel_range:
        return odd_for_model(extents, steps.expected)
    # The range that the model was trained with must suit these images too. It may well be a
    # window, if it has negative values.
    expected = Expected([steps.pixel_range], 8, is_window=steps.pixel_range[0] < 0)
    return odd_for_model([extent for extent in extents if extent.bits != 8], expected)


def _frames_of(path: Path) -> list[ImageSource]:
    """Each frame of a DICOM file as a picture. A file that was asked for is never left out."""
    from qiskit_qccnn.data.formats.dicom.series import group_dicom

    return [*group_dicom([path], volumes=False)[0]] or [path]


class _Reader:
    """Resizes images for a model, and keeps what is wrong with any of them in ``survey``."""

    def __init__(
        self, steps: Preprocessing, settings: DataSettings, split: str, progress: bool
    ) -> None:
        self.steps, self.settings, self.split, self.progress = steps, settings, split, progress
        self.survey = Survey(measures_bytes=steps.expected.bits != 8)
        self.names: list[str] = []
        self.parts: list[np.ndarray] = []

    def add_paths(self, paths: list[Path]) -> None:
        if absent := [str(path) for path in paths if not path.exists()]:
            raise FileNotFoundError(f"{some(absent)} {'do' if absent[1:] else 'does'} not exist.")
        sources = [source for path in paths for source in self._expand(path)]
        if not sources:
            raise InputError("No images were given.")
        for is_npz, group in groupby(sources, lambda each: str(each).lower().endswith(".npz")):
            if is_npz:
                for path in group:
                    self._add_npz(Path(str(path)))
            else:
                self._add_files(list(group))

    def add_array(self, array: np.ndarray, name: str) -> None:
        steps = self.steps
        trained = steps.trained_on.channel_axis if steps.trained_on else None
        axis = self.settings.channel_axis
        axis = axis or axis_for_model(array.shape, len(steps.size), steps.channels, trained)
        images = as_images(array, name, axis)
        example = Image.from_array(images[0])
        if len(example.pixels) == 3:  # an array does not say whether three channels are colours
            example = replace(example, separate_channels=steps.separate_channels)
        kind, extent = steps.kind_given(example), None
        if kind == steps.kind:
            resized = steps.resize_arrays(images)
            self.parts.append(resized)
            extent = steps.extent(name, example.bits, images.swapaxes(0, 1), resized.swapaxes(0, 1))
        self.survey.add(name, kind, example.bits, extent)

    def _add_npz(self, path: Path) -> None:
        try:
            key, array = npz_images(path, self.split)
            self.add_array(array, f"{path}: {key}")
        except ValueError as error:
            self.survey.unreadable.append(str(error))
        else:
            self.names += [f"{path}:{key}[{index}]" for index in range(len(array))]

    def _add_files(self, sources: list[ImageSource]) -> None:
        resized = self.steps.allocate(len(sources))
        stream = self.steps.survey_images(sources, self.survey, self.progress)
        for index, (pixels, _) in enumerate(stream):
            resized[index] = pixels
        self.parts.append(resized)
        self.names += map(str, sources)

    def _expand(self, path: Path) -> list[ImageSource]:
        volumes = len(self.steps.size) == 3
        if path.is_dir():
            found, notes = folder_images(path, volumes, self.settings)
        elif path.suffix.lower() in SHEETS:
            found, notes = sheet_images(path, self.settings, volumes)
        elif not volumes and is_dicom(path):
            return _frames_of(path)
        else:
            return [path]
        if not found:
            raise InputError(" ".join([f"{path} holds no images.", *notes]))
        for note in notes:
            _log.warning("Note: %s", note)
        return found
