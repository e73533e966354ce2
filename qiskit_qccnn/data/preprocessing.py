"""From a decoded image to a model's input."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import psutil
import torch
from torch.nn.functional import interpolate, pad

from qiskit_qccnn._files import Schema
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._threads import thread_pool
from qiskit_qccnn.data.cases import raise_faults
from qiskit_qccnn.data.decoding import read_image
from qiskit_qccnn.data.images import Image
from qiskit_qccnn.data.settings import DataSettings, Normalisation, read_size

MAX_DATASET_BYTES = psutil.virtual_memory().total * 3 // 4
"""The most memory that all images may take once they are resized."""

_LUMA = torch.tensor([0.299, 0.587, 0.114])
_BATCH_VALUES = 2**24


class Preprocessing(Schema):
    """Windowing, grey conversion, resizing and normalisation, in that order.

    Attributes:
        size: The height and width, or the three sides of a volume.
        channels: 1 for grey, 3 for colour.
        grey_levels: Whether the images are pictures from black to white, or in their own units.
        window: The range that values are clipped to.
        spacing: Millimetres for each voxel. Without it, each volume is scaled to fit ``size``.
        proportions: The relative sides of a voxel, where it is not a cube.
        centre: The value that becomes 0.
        spread: The distance from ``centre`` that becomes 1.
    """

    size: tuple[int, ...]
    channels: int = 1
    grey_levels: bool = True
    window: tuple[float, float] | None = None
    spacing: float | None = None
    proportions: tuple[float, ...] | None = None
    centre: float = 127.5
    spread: float = 127.5

    @classmethod
    def plan(cls, settings: DataSettings, example: Image, default_size: Sequence[int]) -> Self:
        """The steps before normalisation, for images like ``example``."""
        size = read_size(settings.size or tuple(default_size), example.pixels.ndim - 1)
        if settings.colour and len(size) == 3:
            raise ValueError("colour applies only to pictures, and these images are volumes.")
        if settings.spacing and not example.spacing:
            raise ValueError("spacing applies only to NIfTI volumes and DICOM series.")
        # Volumes that were cut to such a shape, as 128×128×64, keep their voxels and fill it.
        is_cut = len(set(size)) > 1 and not np.ptp(np.divide(example.pixels.shape[1:], size))
        return cls(
            size=size,
            channels=3 if settings.colour else 1,
            grey_levels=example.grey_levels,
            window=settings.window,
            spacing=settings.spacing,
            proportions=example.spacing if is_cut and not settings.spacing else None,
        )

    def fitted(self, training: np.ndarray, normalisation: Normalisation) -> Self:
        """The same steps, with the normalisation fitted to resized training images."""
        low, high = float(training.min()), float(training.max())
        if high - low <= 1e-5 * abs(high):
            hint = f" after the window {self.window}" if self.window else ""
            raise ValueError(f"All pixels of the training images are equal{hint}.")
        if self.window:
            low, high = self.window
        elif self.grey_levels and low >= 0 and high - low > 127:  # not 12 bits stored as 16
            low, high = 0, 255
        if normalisation == "standard":
            spread, centre = map(float, torch.std_mean(torch.from_numpy(training), correction=0))
        else:
            spread = (high - low) / (1 if normalisation == "unit" else 2)
            centre = high - spread
        return self.model_copy(update={"centre": centre, "spread": spread})

    def normalise(self, resized: np.ndarray) -> torch.Tensor:
        """The last step, done in place."""
        return torch.from_numpy(resized).sub_(self.centre).div_(self.spread)

    def resize_arrays(self, images: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The steps before normalisation, for ``rows`` of images ``(N, channels, …)``, or all."""
        rows = np.arange(len(images)) if rows is None else rows
        self._check_kind("Each image of the array", Image.from_array(images[0]))
        resized = self._allocate(len(rows))
        step = max(1, _BATCH_VALUES // math.prod(images.shape[1:]))
        for start in range(0, len(rows), step):
            resized[start : start + step] = self._resize(images[rows[start : start + step]], None)
        return resized

    def resize_files(
        self, paths: Sequence[Path], progress: bool = False
    ) -> tuple[np.ndarray, list[str | None]]:
        """What ``stream_files`` gives, as one array and a list."""
        resized, patients = self._allocate(len(paths)), []
        for index, (pixels, patient) in enumerate(self.stream_files(paths, progress)):
            resized[index] = pixels
            patients.append(patient)
        return resized, patients

    def stream_files(
        self, paths: Sequence[Path], progress: bool = False
    ) -> Iterator[tuple[np.ndarray, str | None]]:
        """The steps before normalisation for each file, and the patient that it names.

        Raises:
            ValueError: After the last file, naming those that cannot be used.
        """
        early_size = self.size if len(self.size) == 2 and not self.window else None

        def load(path: Path) -> tuple[np.ndarray, str | None] | str:
            try:
                image = read_image(path, early_size, self.channels > 1)
                self._check_kind(path, image)
            except ValueError as error:
                return str(error)
            pixels = self._resize(image.pixels[None], image.spacing)[0]
            return np.broadcast_to(pixels, (self.channels, *self.size)), image.patient

        faults = []
        with thread_pool() as pool:
            for result in tracked(pool.map(load, paths), len(paths), "Reading", progress):
                if isinstance(result, str):
                    faults.append(result)
                else:
                    yield result
        raise_faults(faults)

    def _allocate(self, count: int) -> np.ndarray:
        shape = count, self.channels, *self.size
        if 4 * math.prod(shape) > MAX_DATASET_BYTES:
            raise ValueError(
                f"{count:,} images of size {self.size} would take {math.prod(shape) / 2**28:.1f} "
                f"GiB, and the limit is {MAX_DATASET_BYTES / 2**30:.1f} GiB, three quarters of "
                f"this machine's memory. Use a smaller size."
            )
        return np.empty(shape, np.float32)

    def _check_kind(self, name: Path | str, image: Image) -> None:
        def kind(dims: int, grey_levels: bool) -> str:
            units = "grey levels" if grey_levels else "its own units (such as Hounsfield's)"
            return "a volume" if dims == 3 else f"a picture in {units}"

        found = kind(image.pixels.ndim - 1, image.grey_levels)
        if found != (expected := kind(len(self.size), self.grey_levels)):
            arrays = " Grey levels are uint8, scaled so that 0 is black and 255 is white."
            raise ValueError(
                f"{name} is {found}, but the model's images must all be {expected}."
                + arrays * (isinstance(name, str) and image.pixels.ndim - 1 == len(self.size))
            )

    def _resize(self, pixels: np.ndarray, spacing: Sequence[float] | None) -> np.ndarray:
        fits = pixels.shape[2:] == self.size and pixels.shape[1] <= self.channels
        if fits and not self.window and spacing is None:
            return pixels
        images = torch.from_numpy(np.array(pixels, np.float32, order="C"))
        if self.window:
            images.clamp_(*self.window)
        if images.shape[1] > self.channels:
            images = (images.movedim(1, -1) @ _LUMA)[:, None]
        if spacing is None:
            return _stretch(images, self.size).numpy()
        # A volume keeps its proportions, and is padded with its background or cut to its middle.
        spacing = np.divide(spacing, self.proportions or 1).tolist()
        extent = np.multiply(images.shape[2:], spacing)
        voxel = self.spacing or (extent / self.size).max()
        excess = np.maximum(images.shape[2:] - np.ceil(np.multiply(self.size, voxel) / spacing), 0)
        background = self.window[0] if self.window else images.min().item()
        images = _grow(images, -excess.astype(int), background)
        shape = (np.multiply(images.shape[2:], spacing) / voxel).round().clip(1).astype(int)
        return _grow(_stretch(images, shape.tolist()), self.size - shape, background).numpy()


def _stretch(images: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Linear resampling that averages when it shrinks."""
    if list(images.shape[2:]) == list(size):
        return images
    if len(size) == 2:
        return interpolate(images, list(size), mode="bilinear", antialias=True)
    slices = _stretch(images.flatten(0, 1), size[1:]).flatten(2)
    return _stretch(slices[None], [size[0], slices.shape[2]]).reshape(*images.shape[:2], *size)


def _grow(images: torch.Tensor, amounts: np.ndarray, value: float) -> torch.Tensor:
    """Pad, or with negative amounts cut, both ends of each axis."""
    ends = [int(end) for amount in amounts[::-1] for end in (amount // 2, amount - amount // 2)]
    return pad(images, ends, value=value)
