"""From a decoded image to a model's input."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import psutil
import torch
from pydantic import BeforeValidator, Field

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._threads import thread_pool
from qiskit_qccnn.data.cases.cases import raise_faults
from qiskit_qccnn.data.formats.decoding import read_image
from qiskit_qccnn.data.formats.images import NEW_SCALE, Bits, Image, ImageSource, Range
from qiskit_qccnn.data.pixels.resampling import as_floats, fit_volume, stretch
from qiskit_qccnn.data.pixels.scales import BLACK_TO_WHITE, Expected, Extent, TrainedOn
from qiskit_qccnn.data.pixels.survey import Survey, kind_of, kind_of_image
from qiskit_qccnn.data.settings import DataSettings, Normalisation, read_size

MAX_DATASET_BYTES = psutil.virtual_memory().total * 3 // 4
"""The most memory that all images may take once they are resized."""

_LUMA = torch.tensor([0.299, 0.587, 0.114])
_BATCH_VALUES = 2**24

Tags = Mapping[str, str]


def _only_if_set(default: Any) -> Any:
    """A field that a dump leaves out while it is unset, so that the keys of older runs hold."""
    return Field(default=default, exclude_if=lambda value: not value)


class _Read(NamedTuple):
    """What became of one image. It has pixels only if it suits the model."""

    kind: str
    changes: Sequence[str] = ()
    bits: Bits = None
    extent: Extent | None = None
    pixels: np.ndarray | None = None
    tags: Tags = MappingProxyType({})


class Preprocessing(Schema):
    """Windowing, grey conversion, resizing and normalisation, in that order.

    Attributes:
        size: The height and width, or the three sides of a volume.
        channels: 1 for grey, 3 for colour, or the number of separate channels.
        grey_levels: Whether the images are pictures from black to white, or in their own units.
        window: The range that values are clipped to.
        spacing: Millimetres for each voxel. Without it, each volume is scaled to fit ``size``.
        proportions: The relative sides of a voxel, where it is not a cube.
        centre: The value that becomes 0. Separate channels have one each.
        spread: The distance from ``centre`` that becomes 1, likewise.
        separate_channels: Whether the channels are measurements of their own, and not colours.
        pixel_range: The values of black and white in images of more than 8 bits.
        reader: The version of the reading of files that the model was trained with. A model of
            reader 1 refuses each file whose pixels have changed since.
        trained_on: What the training images were like. Reader 1 did not record it.
    """

    size: tuple[int, ...]
    channels: int = 1
    grey_levels: bool = True
    window: Range | None = None
    spacing: float | None = None
    proportions: tuple[float, ...] | None = None
    centre: float | tuple[float, ...] = 127.5
    spread: float | tuple[float, ...] = 127.5
    separate_channels: bool = _only_if_set(False)
    pixel_range: Range | None = _only_if_set(None)
    reader: Literal[1, 2] = 2
    trained_on: TrainedOn | None = None

    @classmethod
    def plan(cls, settings: DataSettings, example: Image, default_size: Sequence[int]) -> Self:
        """The steps before normalisation, for images like ``example``."""
        size = read_size(settings.size or tuple(default_size), example.pixels.ndim - 1)
        count = len(example.pixels)
        is_grey_picture = count == 1 and len(size) == 2
        if settings.colour and count != 3 and not is_grey_picture:
            what = "volumes" if count == 1 else f"of {count} channels"
            raise InputError(f"colour applies only to pictures, and these images are {what}.")
        if settings.spacing and not example.spacing:
            raise InputError("spacing applies only to NIfTI volumes and DICOM series.")
        if settings.window and settings.pixel_range:
            raise InputError("window and pixel_range both say what is black and white; give one.")
        is_separate = example.separate_channels or bool(settings.channel_axis and count > 1)
        is_separate = is_separate and not (settings.colour and len(size) == 2)
        # Volumes that were cut to such a shape, as 128×128×64, keep their voxels and fill it.
        is_cut = len(set(size)) > 1 and not np.ptp(np.divide(example.pixels.shape[1:], size))
        return cls(
            size=size,
            channels=3 if settings.colour else count if is_separate else 1,
            grey_levels=example.grey_levels or settings.pixel_range is not None,
            window=settings.window,
            spacing=settings.spacing,
            proportions=example.spacing if is_cut and not settings.spacing else None,
            separate_channels=is_separate,
            pixel_range=settings.pixel_range,
            trained_on=TrainedOn(
                bits=8 if settings.pixel_range else example.bits,
                ranges=((float(example.pixels.min()), float(example.pixels.max())),),
                channel_axis=settings.channel_axis,
            ),
        )

    @classmethod
    def plan_files(
        cls, settings: DataSettings, sources: Sequence[ImageSource], default_size: Sequence[int]
    ) -> Self:
        """``plan`` for files like the first that can be read."""
        faults = []
        window, flat = settings.pixel_range or settings.window, len(settings.size or ()) == 2
        for source in sources:
            try:
                example = read_image(source, window=window, flat=flat)
                break
            except ValueError as error:
                faults.append(str(error))
        else:
            raise_faults(faults or ["No images were given."])
        return cls.plan(settings, example, default_size)

    @property
    def kind(self) -> str:
        """What every image must be, in words."""
        channels = self.channels if self.separate_channels else 0
        return kind_of(len(self.size), self.grey_levels, channels)

    @property
    def expected(self) -> Expected:
        """The values that stand for black and white in the training images."""
        if self.trained_on:
            return Expected.of(self.trained_on, self.window)
        centre, spread = float(np.mean(self.centre)), float(np.mean(self.spread))
        usual = centre - spread, centre + spread
        return Expected.without_record(usual, self.grey_levels, self.window)

    def fitted(self, training: np.ndarray, normalisation: Normalisation) -> Self:
        """The same steps, with the normalisation fitted to resized training images."""
        parts = list(training.swapaxes(0, 1)) if self.separate_channels else [training]
        ranges = tuple((float(part.min()), float(part.max())) for part in parts)
        is_even = [high - low <= 1e-5 * abs(high) for low, high in ranges]
        if all(is_even):
            hint = f" after the window {self.window}" if self.window else ""
            raise InputError(f"All pixels of the training images are equal{hint}.")
        centres, spreads = [], []
        for part, (low, high) in zip(parts, ranges, strict=True):
            if self.window:
                low, high = self.window
            elif self.grey_levels and low >= 0 and high - low > 127:  # not 12 bits stored as 16
                low, high = BLACK_TO_WHITE
            if normalisation == "standard":
                spread, centre = map(float, torch.std_mean(torch.from_numpy(part), correction=0))
            else:
                spread = (high - low) / (1 if normalisation == "unit" else 2)
                centre = high - spread
            centres.append(centre)
            spreads.append(spread if spread > 1e-6 * abs(centre) else 1.0)  # a blank channel
        trained_on = self.trained_on and self.trained_on.fitted(ranges)
        return self.model_copy(
            update={
                "centre": tuple(centres) if self.separate_channels else centres[0],
                "spread": tuple(spreads) if self.separate_channels else spreads[0],
                "trained_on": trained_on,
            }
        )

    def normalise(self, resized: np.ndarray) -> torch.Tensor:
        """The last step, done in place."""
        shape = -1, *[1] * len(self.size)
        centre, spread = (torch.tensor(each).reshape(shape) for each in (self.centre, self.spread))
        return torch.from_numpy(resized).sub_(centre).div_(spread)

    def resize_arrays(self, images: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The steps before normalisation, for ``rows`` of images ``(N, channels, …)``, or all."""
        rows = np.arange(len(images)) if rows is None else rows
        resized = self.allocate(len(rows))
        step = max(1, _BATCH_VALUES // math.prod(images.shape[1:]))
        bits = Image.from_array(images[0]).bits
        for start in range(0, len(rows), step):
            resized[start : start + step] = self._resize(images[rows[start : start + step]], bits)
        return resized

    def resize_images(
        self, sources: Sequence[ImageSource], progress: bool = False, compare_scales: bool = True
    ) -> tuple[np.ndarray, list[Tags]]:
        """What ``stream_images`` gives, as one array and a list."""
        resized, tags = self.allocate(len(sources)), []
        for index, (pixels, own) in enumerate(
            self.stream_images(sources, progress, compare_scales)
        ):
            resized[index] = pixels
            tags.append(own)
        return resized, tags

    def stream_images(
        self, sources: Sequence[ImageSource], progress: bool = False, compare_scales: bool = True
    ) -> Iterator[tuple[np.ndarray, Tags]]:
        """The steps before normalisation for each file of a dataset, and its DICOM tags.

        Raises:
            InputError: After the last file, naming those that cannot be read, are of another kind
                than most or, with ``compare_scales``, are on another scale.
        """
        survey = Survey()
        yield from self.survey_images(sources, survey, progress)
        has_limits = bool(self.window or self.pixel_range)
        raise_faults(survey.faults_of_set(compare_scales and not has_limits))
        raise_faults(survey.faults_for_model(self.kind))

    def survey_images(
        self, sources: Sequence[ImageSource], survey: Survey, progress: bool
    ) -> Iterator[tuple[np.ndarray, Tags]]:
        """As ``stream_images``, but what it finds goes to ``survey``, and bad files are skipped."""
        window = self.pixel_range or self.window
        is_flat = len(self.size) == 2
        early_size = self.size if is_flat and not window else None

        def read(source: ImageSource) -> _Read | str:
            try:
                image = read_image(
                    source, early_size, self.channels > 1, window=window, flat=is_flat
                )
            except ValueError as error:
                return str(error)
            kind, changes = self.kind_given(image), image.changes if self.reader == 1 else ()
            if self.pixel_range:
                changes = tuple(change for change in changes if change != NEW_SCALE)
            if changes or kind != self.kind:
                return _Read(kind, changes)
            pixels = self._resize(image.pixels[None], image.bits, image.spacing)[0]
            extent = None
            if image.bits != 8 or survey.measures_bytes:
                extent = self.extent(str(source), image.bits, image.pixels, pixels)
            pixels = np.broadcast_to(pixels, (self.channels, *self.size))
            return _Read(kind, (), image.bits, extent, pixels, image.tags)

        with thread_pool() as pool:
            results = tracked(pool.map(read, sources), len(sources), "Reading", progress)
            for result, source in zip(results, sources, strict=True):
                if isinstance(result, str):
                    survey.unreadable.append(result)
                elif result.changes:
                    survey.changed[" and ".join(result.changes)].append(str(source))
                else:
                    survey.add(str(source), result.kind, result.bits, result.extent)
                    if result.pixels is not None:
                        yield result.pixels, result.tags

    def kind_given(self, image: Image) -> str:
        """The kind of an image, where ``pixel_range`` gives it the model's units."""
        if self.pixel_range:
            image = replace(image, grey_levels=self.grey_levels)
        return kind_of_image(image)

    def extent(self, name: str, bits: Bits, pixels: np.ndarray, resized: np.ndarray) -> Extent:
        """The values of an image in its file's units, which ``pixel_range`` takes from it."""
        return Extent.of(name, bits, pixels, pixels if self.pixel_range else resized)

    def allocate(self, count: int) -> np.ndarray:
        """Room for ``count`` resized images, unless they would not fit in memory."""
        shape = count, self.channels, *self.size
        if 4 * math.prod(shape) > MAX_DATASET_BYTES:
            raise InputError(
                f"{count:,} images of size {self.size} would take {math.prod(shape) / 2**28:.1f} "
                f"GiB, and the limit is {MAX_DATASET_BYTES / 2**30:.1f} GiB, three quarters of "
                f"this machine's memory. Use a smaller size."
            )
        return np.empty(shape, np.float32)

    def _resize(
        self, pixels: np.ndarray, bits: Bits, spacing: Sequence[float] | None = None
    ) -> np.ndarray:
        fits = pixels.shape[2:] == self.size and pixels.shape[1] <= self.channels
        changes_values = bool(self.window or self.pixel_range)
        if fits and not changes_values and spacing is None:
            return pixels
        images = as_floats(pixels, copy=changes_values)
        if self.pixel_range:
            self._rescale(images, self.pixel_range, bits)
        if self.window:
            images.clamp_(*self.window)
        if images.shape[1] > self.channels:
            images = (images.movedim(1, -1) @ _LUMA)[:, None]
        if spacing is None:
            return stretch(images, self.size).numpy()
        spacing = np.divide(spacing, self.proportions or 1).tolist()
        background = self.window[0] if self.window else None
        return fit_volume(images, spacing, self.size, self.spacing, background).numpy()

    def _rescale(self, images: torch.Tensor, given: Range, bits: Bits) -> None:
        """Move black and white to where the training images had them, in place."""
        black, white = given
        if bits == 8 and (black < 0 or white > 255):  # the range is meant for the deeper images
            black, white = BLACK_TO_WHITE
        expected = self.expected
        if expected.bits:
            images.clamp_(black, white)
        low, high = np.min(expected.ranges), np.max(expected.ranges)
        images.sub_(black).mul_((high - low) / (white - black)).add_(low)


def _mark_reader_1(fields: Any) -> Any:
    return {"reader": 1} | fields if isinstance(fields, dict) else fields


StoredPreprocessing = Annotated[Preprocessing, BeforeValidator(_mark_reader_1)]
"""``Preprocessing`` as a model file has it. One that names no reader was trained with the first."""
