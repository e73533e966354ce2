"""From a decoded image to a model's input."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.data.formats.images import Bits, Image, Range
from qiskit_qccnn.data.pixels.resampling import as_floats, fit_volume, stretch
from qiskit_qccnn.data.pixels.scales import BLACK_TO_WHITE, Expected, TrainedOn
from qiskit_qccnn.data.settings import DataSettings, Normalisation, read_size

_LUMA = torch.tensor([0.299, 0.587, 0.114])


def _only_if_set(default: Any) -> Any:
    """A field that a dump leaves out while it is unset, so that the keys of older runs hold."""
    return Field(default=default, exclude_if=lambda value: not value)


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
            raise InputError(f"`colour` applies only to pictures, and these images are {what}.")
        if settings.spacing and not example.spacing:
            raise InputError("`spacing` applies only to NIfTI volumes and DICOM series.")
        if settings.window and settings.pixel_range:
            raise InputError(
                "`window` and `pixel_range` both say what is black and white; give one."
            )
        is_separate = example.separate_channels or bool(settings.channel_axis and count > 1)
        is_separate = is_separate and not (settings.colour and len(size) == 2)
        # Volumes that were cut to such a shape, as 128×128×64, keep their voxels and fill it.
        is_cut = len(set(size)) > 1 and not np.ptp(np.divide(example.pixels.shape[1:], size))
        kept_channels = count if is_separate else 1
        return cls(
            size=size,
            channels=3 if settings.colour else kept_channels,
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

    @property
    def values(self) -> int:
        """How many values a prepared image has."""
        return self.channels * math.prod(self.size)

    @property
    def expected(self) -> Expected:
        """The values that stand for black and white in the training images."""
        if self.trained_on:
            return Expected.of(self.trained_on, self.window)
        centre, spread = float(np.mean(self.centre)), float(np.mean(self.spread))
        usual = centre - spread, centre + spread
        return Expected.without_record(usual, self.grey_levels, self.window)

    def fitted(self, training: Iterable[np.ndarray], normalisation: Normalisation) -> Self:
        """The same steps, with the normalisation fitted to batches of resized training images."""
        measured = []
        for batch in training:
            parts = batch.swapaxes(0, 1) if self.separate_channels else [batch]
            measured.append([_measure(part, normalisation == "standard") for part in parts])
        channels = [_Values.pooled(own) for own in zip(*measured, strict=True)]
        ranges = tuple((values.low, values.high) for values in channels)
        if not np.isfinite(ranges).all():
            raise InputError("The training images have values too large for 32-bit numbers.")
        if all(high - low <= 1e-5 * abs(high) for low, high in ranges):
            hint = f" after the window {self.window}" if self.window else ""
            raise InputError(f"All pixels of the training images are equal{hint}.")
        centres, spreads = [], []
        for _, low, high, mean, deviation in channels:
            if self.window:
                low, high = self.window
            elif self.grey_levels and low >= 0 and high - low > 127:  # not 12 bits stored as 16
                low, high = BLACK_TO_WHITE
            if normalisation == "standard":
                spread, centre = deviation, mean
            else:
                spread = (high - low) / (1 if normalisation == "unit" else 2)
                centre = high - spread
            centres.append(centre)
            spreads.append(spread if spread > 1e-6 * abs(centre) else 1.0)  # a blank channel
        trained_on = self.trained_on.fitted(ranges) if self.trained_on else None
        return self.model_copy(
            update={
                "centre": tuple(centres) if self.separate_channels else centres[0],
                "spread": tuple(spreads) if self.separate_channels else spreads[0],
                "trained_on": trained_on,
            }
        )

    def normalise(self, resized: np.ndarray) -> torch.Tensor:
        """The last step, done in place."""
        shape = (-1,) + (1,) * len(self.size)
        centre, spread = (torch.tensor(each).reshape(shape) for each in (self.centre, self.spread))
        return torch.from_numpy(resized).sub_(centre).div_(spread)

    def resize(
        self, pixels: np.ndarray, bits: Bits, spacing: Sequence[float] | None = None
    ) -> np.ndarray:
        """The steps before normalisation, for a batch whose voxels all have this ``spacing``.

        Bytes that these steps leave as they are stay bytes. All else becomes 32-bit numbers.
        """
        fits = pixels.shape[2:] == self.size and pixels.shape[1] <= self.channels
        if not fits or self.window or self.pixel_range or spacing is not None:
            pixels = self._resample(pixels, bits, spacing)
        elif pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32, copy=False)
        return pixels if pixels.shape[1] == self.channels else pixels.repeat(self.channels, 1)

    def _resample(
        self, pixels: np.ndarray, bits: Bits, spacing: Sequence[float] | None
    ) -> np.ndarray:
        images = as_floats(pixels, copy=bool(self.window or self.pixel_range))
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


class _Values(NamedTuple):
    """What normalisation needs to know of some pixels."""

    number: int
    low: float
    high: float
    mean: float
    deviation: float

    @classmethod
    def pooled(cls, parts: Sequence[_Values]) -> _Values:
        """The same for the pixels of all the parts together."""
        numbers, lows, highs, means, deviations = np.array(parts).T
        shares = numbers / numbers.sum()
        mean = shares @ means
        deviation = np.sqrt(shares @ (deviations**2 + (means - mean) ** 2))
        # Rounded as the pixels are, so that the size of the batches leaves no trace in a run's key.
        rounded = np.array([lows.min(), highs.max(), mean, deviation], np.float32)
        return cls(int(numbers.sum()), *rounded.tolist())


def _measure(pixels: np.ndarray, needs_moments: bool) -> _Values:
    deviation, mean = 0.0, 0.0
    if needs_moments:
        deviation, mean = float(pixels.std(dtype=float)), float(pixels.mean(dtype=float))
    return _Values(pixels.size, float(pixels.min()), float(pixels.max()), mean, deviation)


def _mark_reader_1(fields: Any) -> Any:
    return {"reader": 1} | fields if isinstance(fields, dict) else fields


StoredPreprocessing = Annotated[Preprocessing, BeforeValidator(_mark_reader_1)]
"""``Preprocessing`` as a model file has it. One that names no reader was trained with the first."""
