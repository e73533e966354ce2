"""A file of decoded images: their pixels one after another, and then an ``.npz`` of the rest."""

import json
import math
import mmap
import weakref
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np


@dataclass(eq=False)
class PixelFile:
    """The images in a file, which are read by row. Each is stored as bytes or as 32-bit numbers.

    Attributes:
        shape: ``(N, channels, …)``.
        offsets: Where each image starts in the file, and where the last ends.
        checksums: The CRC of each image.
        path: The file's path, unless it is a temporary one that has none.
        file: The open file. A copy in another process opens it again by its path.
    """

    shape: tuple[int, ...]
    offsets: np.ndarray
    checksums: np.ndarray
    path: Path | None
    file: IO[bytes] | None = field(default=None, repr=False)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), math.prod(self.shape[1:])), np.float32)
        # Mapped for one read only, so that the pages which were read do not count as ours.
        with mmap.mmap(self._opened().fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            for image, row in zip(images, rows.tolist(), strict=True):
                content = mapped[self.offsets[row] : self.offsets[row + 1]]
                if zlib.crc32(content) != self.checksums[row]:
                    raise self._discard()
                is_bytes = len(content) == len(image)
                image[:] = np.frombuffer(content, np.uint8 if is_bytes else np.float32)
        return images.reshape(len(rows), *self.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, file=None))

    def keep_open(self, file: IO[bytes]) -> IO[bytes]:
        """Read from ``file``, and close it when these images are no longer used."""
        self.file = file
        weakref.finalize(self, file.close)
        return file

    def _opened(self) -> IO[bytes]:
        if self.file:
            return self.file
        if not (self.path and self.path.exists()):
            raise FileNotFoundError(
                f"The decoded images {self.path} are not on this machine, or were removed. On a "
                f"cluster, set QCCNN_CACHE_DIR to a folder that every worker can read."
            )
        return self.keep_open(self.path.open("rb"))

    def _discard(self) -> OSError:
        if self.path:
            with suppress(OSError):
                self.path.unlink()
        return OSError(
            "The decoded images were damaged on disk, and are discarded. The same command decodes "
            "them again."
        )


class Decoded(NamedTuple):
    """Images after the steps before normalisation: a batch of them, or all.

    Attributes:
        pixels: The images ``(N, channels, …)``, as bytes if those hold them exactly.
        digests: The digest of each.
        sketches: The sketch of each, for comparing looks.
        tags: The DICOM tags of each, or nothing for arrays.
    """

    pixels: np.ndarray | PixelFile
    digests: list[bytes]
    sketches: np.ndarray
    tags: list[Mapping[str, str]]


def write_images(file: IO[bytes], batches: Iterable[Decoded]) -> None:
    """Write the images, holding only one batch of their pixels at a time."""
    offsets, checksums, digests, sketches, tags = [0], [], [], [], []
    for batch in batches:
        pixels = np.ascontiguousarray(batch.pixels)
        file.write(pixels.data)
        for image in pixels:
            offsets.append(offsets[-1] + image.nbytes)
            checksums.append(zlib.crc32(image.data))
        digests += batch.digests
        sketches.append(batch.sketches)
        tags += batch.tags
    np.savez(
        file,
        shape=[len(digests), *pixels.shape[1:]],
        offsets=offsets,
        checksums=checksums,
        digests=np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1),
        sketches=np.concatenate(sketches),
        tags=np.frombuffer(json.dumps(tags).encode(), np.uint8),
    )
    file.flush()


def read_images(file: IO[bytes], path: Path | None) -> Decoded:
    """What ``write_images`` wrote. The pixels stay in the file, and close it when they go."""
    with np.lib.npyio.NpzFile(file) as rest:
        pixels = PixelFile(tuple(rest["shape"].tolist()), rest["offsets"], rest["checksums"], path)
        digests = [digest.tobytes() for digest in rest["digests"]]
        decoded = Decoded(pixels, digests, rest["sketches"], json.loads(rest["tags"].tobytes()))
    pixels.keep_open(file)
    return decoded
