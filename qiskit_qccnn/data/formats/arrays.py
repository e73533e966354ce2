"""Arrays of images, which are read a batch at a time so that they need not fit in memory."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import psutil

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.axes import ChannelAxis, as_images
from qiskit_qccnn.data.formats.images import check_pixels, reading

MAX_WHOLE_BYTES = psutil.virtual_memory().total * 3 // 4
"""The most memory that anything which must be read whole may take."""


@dataclass(frozen=True, eq=False)
class ImageArray:
    """Images along the first axis of an array, in memory or in an ``.npz`` file.

    Attributes:
        name: What messages call it.
        shape: Its shape, as it is stored.
        dtype: The type to give its values in.
        content: The array itself, or its file.
        key: Its key in that file.
        chosen: For each image, whether to take it. Without it, all are taken.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    content: np.ndarray | Path
    key: str = ""
    chosen: np.ndarray | None = None

    @classmethod
    def of(cls, array: np.ndarray, name: str) -> ImageArray:
        """The images of an array that is in memory."""
        return cls(name, array.shape, array.dtype, array)

    def __len__(self) -> int:
        return math.prod(self.shape[:1]) if self.chosen is None else int(self.chosen.sum())

    def image_shape(self, axis: ChannelAxis | None) -> tuple[int, ...]:
        """The channels and the sides of an image, found without reading one."""
        shape = as_images(np.broadcast_to(np.uint8(0), self.shape), self.name, axis).shape[1:]
        with reading(self.name):
            check_pixels(math.prod(shape))
        return shape

    def first(self, axis: ChannelAxis | None) -> np.ndarray:
        """The first image, as ``(channels, …)``."""
        return self._checked(next(self._read([1, self.shape[0] - 1])), axis)[0]

    def batches(self, parts: int, axis: ChannelAxis | None) -> Iterator[np.ndarray]:
        """The images as ``(N, channels, …)``, in at most this many parts of about one size."""
        ends = np.linspace(0, self.shape[0], parts + 1).astype(int)[1:-1]
        chosen = np.ones(self.shape[0], bool) if self.chosen is None else self.chosen
        wanted = np.split(chosen, ends)
        for stored, own in zip(self._read(list(map(len, wanted))), wanted, strict=True):
            if own.any():
                yield self._checked(stored if own.all() else stored[own], axis)

    def _checked(self, stored: np.ndarray, axis: ChannelAxis | None) -> np.ndarray:
        kind = stored.dtype.kind
        if kind not in "buif" or (kind == "f" and not np.isfinite(stored).all()):
            raise InputError(f"{self.name} holds NaN, infinite or non-numeric pixels.")
        return as_images(stored.astype(self.dtype, copy=False), self.name, axis)

    def _read(self, counts: list[int]) -> Iterator[np.ndarray]:
        """The array in parts of these lengths."""
        if isinstance(self.content, np.ndarray):
            yield from np.split(self.content, np.cumsum(counts)[:-1])
            return
        with (
            reading(self.content),
            zipfile.ZipFile(self.content) as archive,
            archive.open(f"{self.key}.npy") as member,
        ):
            shape, is_reversed, dtype = read_header(member)
            if is_reversed:  # in Fortran's order, each image is spread over the whole array
                yield from np.split(read_whole(archive, self.key), np.cumsum(counts)[:-1])
                return
            for count in counts:
                content = member.read(count * math.prod(shape[1:]) * dtype.itemsize)
                yield np.frombuffer(content, dtype).reshape(count, *shape[1:])


def read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape of the array in an open ``.npy`` file, whether it is reversed, and its type."""
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)


def read_whole(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    """One array of an ``.npz`` file. Python objects are refused, since they could run code."""
    if archive.getinfo(f"{key}.npy").file_size > MAX_WHOLE_BYTES:
        raise InputError(f"{key} unpacks to more than {MAX_WHOLE_BYTES / 2**30:.1f} GiB")
    with archive.open(f"{key}.npy") as member:
        if read_header(member)[2].hasobject:
            raise InputError(
                f"{key} holds Python objects, which are not safe to load. Save it with .astype(str)"
            )
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
