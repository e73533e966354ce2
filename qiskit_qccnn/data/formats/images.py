"""What an image is, and what the readers of all formats share."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError

MAX_PIXELS = 2**28
"""The most values in one image, over all its channels."""

DICOM_START = re.compile(
    rb".{128}DICM"
    # Without that mark, a file starts with one of the first elements of group 2 or 8. Its tag is
    # followed by the two letters of its type or by a short length, in either byte order.
    rb"|[\x02\x08]\x00[\x00-\x02\x05\x08\x10-\x16]\x00(?:[A-Z]{2}|[\x02-\x7f]\x00\x00\x00)"
    rb"|\x00\x08\x00[\x00-\x16][A-Z]{2}",
    re.DOTALL,
)
"""Matches the first 132 bytes of a DICOM file, with or without its preamble."""

_CLUTTER = re.compile(r"\.|~\$|(__macosx|thumbs\.db|desktop\.ini|dicomdir)$", re.IGNORECASE)
"""Matches the names that an operating system or a program, rather than a person, leaves around."""

IDENTIFYING_TAGS = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "StudyInstanceUID",
    "AccessionNumber",
    "SeriesInstanceUID",
    "FrameOfReferenceUID",
    "SOPInstanceUID",
)
"""The DICOM tags that may tell one patient from another."""

SIXTEEN_BIT_STEP = 257
"""How many values of a 16-bit picture make one grey level."""

NEW_SCALE = "their values are scaled differently"
"""The one change in ``Image.changes`` that a range of pixels from the user settles."""

type Range = tuple[float, float]
type Bits = Literal[8, 16] | None


@dataclass(frozen=True)
class Image:
    """One picture or volume.

    Attributes:
        pixels: ``(channels, height, width)``, or ``(channels, x, y, z)`` for a volume.
        grey_levels: Whether it is a picture in which 0 is black and 255 is white. Otherwise the
            values are the file's own, such as Hounsfield units.
        bits: 8 if 0 and 255 are known to be the ends of the scale. 16 for the grey levels of a
            16-bit picture, whose camera may have used only some of the bits.
        separate_channels: Whether the channels are measurements of their own, such as MRI
            sequences, rather than red, green and blue.
        spacing: The size of a voxel along each axis, in millimetres.
        tags: What a DICOM file says of its patient and its series.
        changes: Each way in which reader 1 gave other pixels for this file.
    """

    pixels: np.ndarray
    grey_levels: bool
    bits: Bits = None
    separate_channels: bool = False
    spacing: tuple[float, ...] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    changes: tuple[str, ...] = ()

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> Image:
        """An image that came without a file. Only 8-bit pictures are taken as grey levels."""
        is_picture, is_bytes = pixels.ndim == 3, pixels.dtype == np.uint8
        is_colour = is_picture and len(pixels) == 3
        return cls(
            pixels,
            grey_levels=is_bytes and is_picture,
            bits=8 if is_bytes else None,
            separate_channels=len(pixels) > 1 and not is_colour,
        )


@dataclass(frozen=True)
class DicomImage:
    """A picture or a volume among the DICOM files of a folder.

    Attributes:
        path: The file. For a series, its folder, or its first file if the folder has other images.
        files: Every file that the image is read from.
        frame: The one frame to take of a file that has several, counted from 0.
        tags: What the files say of their patient and their series.
    """

    path: Path
    files: tuple[Path, ...]
    frame: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return str(self.path) if self.frame is None else f"{self.path}[{self.frame}]"


type ImageSource = Path | DicomImage


class Request(NamedTuple):
    """What a reader may want to know of the use that its image will be put to.

    Attributes:
        size: A height and width to give 8-bit pictures at, which is quickest while decoding.
        colour: Whether such pictures keep their colours.
        window: The values that will become black and white. With it, a file of more than 8 bits
            gives the values that a viewer shows, and not grey levels. They are not clipped.
        flat: Whether a volume of one slice is a picture.
    """

    size: Sequence[int] | None = None
    colour: bool = True
    window: Range | None = None
    flat: bool = False


def entries(folder: Path) -> list[Path]:
    """What a person put in a folder, in order of name."""
    return [folder / name for name in sorted(os.listdir(folder)) if not _CLUTTER.match(name)]


@contextmanager
def reading(path: ImageSource | str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read, unless a file inside it is named."""
    try:
        yield
    except Exception as error:  # each decoder has exceptions of its own for a damaged file
        cause = " ".join(str(error).split()).rstrip(".") or "it is damaged"
        if isinstance(error, ModuleNotFoundError):
            cause = f"its format needs `pip install {error.name}`"
        prefix = "" if cause.startswith("Cannot read") else f"Cannot read {path}: "
        raise InputError(f"{prefix}{cause}.") from error


def check_pixels(count: int) -> None:
    """Refuse an image by its header, before it is decoded."""
    if count > MAX_PIXELS:
        raise InputError(f"it has {count:,} pixels, and the limit is {MAX_PIXELS:,}")
