"""The image formats. A format is added by one row of ``FORMATS``, which names its reader."""

import pkgutil
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import UnidentifiedImageError

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.images import (
    DICOM_START,
    DicomImage,
    Image,
    ImageSource,
    Range,
    Request,
    reading,
)


class Format(NamedTuple):
    """A kind of image file.

    Attributes:
        name: What messages call it.
        suffixes: How the names of its files end, in lower case.
        reader: The ``module:function`` in this folder that makes an ``Image`` of a path and a
            ``Request``. It is imported on first use, so a run loads only the libraries it needs.
        holds_volumes: Whether one file is usually a whole volume.
        voxels_beside: Where the file is only a header, the suffixes that its voxels' file may have.
    """

    name: str
    suffixes: tuple[str, ...]
    reader: str
    holds_volumes: bool = False
    voxels_beside: tuple[str, ...] = ()


DICOM = Format("DICOM", (".dcm", ".dcm.gz", ".dicom", ".ima"), "dicom.reading:read_dicom")
FORMATS = (
    Format("PNG", (".png",), "pictures:read_picture"),
    Format("JPEG", (".jpg", ".jpeg"), "pictures:read_picture"),
    Format("TIFF", (".tif", ".tiff"), "pictures:read_picture"),
    Format("BMP", (".bmp",), "pictures:read_picture"),
    DICOM,
    Format("NIfTI", (".nii", ".nii.gz"), "volumes:read_volume", True),
    Format("Analyze", (".hdr",), "volumes:read_volume", True, (".img", ".IMG")),
    Format("FreeSurfer", (".mgh", ".mgz"), "volumes:read_volume", True),
    Format("MINC", (".mnc",), "volumes:read_volume", True),
    Format("PAR/REC", (".par",), "volumes:read_volume", True, (".rec", ".REC")),
    Format("AFNI", (".head",), "volumes:read_volume", True, (".BRIK", ".BRIK.gz")),
)

_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, _BY_SUFFIX))})$", re.IGNORECASE | re.ASCII)


def format_of(source: ImageSource) -> Format | None:
    """The format that a file's name says, or else DICOM, whose files often have no suffix."""
    if isinstance(source, DicomImage):
        return DICOM
    if suffix := _SUFFIX.search(source.name):
        return _BY_SUFFIX[suffix[0].lower()]
    with source.open("rb") as file:
        return DICOM if DICOM_START.match(file.read(132)) else None


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM."""
    return format_of(path) is DICOM


def is_image(path: Path) -> bool:
    """Whether a file is in one of the formats."""
    found = format_of(path)
    if found and found.voxels_beside:  # other programs use the suffixes of headers too
        return any(path.with_suffix(suffix).exists() for suffix in found.voxels_beside)
    return found is not None


def image_stem(name: str) -> str:
    """A name without its suffix, if that is an image's. DICOM's names are full of dots."""
    return _SUFFIX.sub("", name)


def read_image(source: ImageSource, **wishes: Any) -> Image:
    """Decode a file or a DICOM series. ``wishes`` are the fields of a ``Request``.

    Raises:
        InputError: Naming the file, if it is missing, corrupt or too large.
    """
    request = Request(**wishes)
    with reading(source):
        # Pillow goes by a file's content, so it may know one whose name says nothing.
        found = format_of(source) or _BY_SUFFIX[".png"]
        read = pkgutil.resolve_name(f"{__package__}.{found.reader}")
        try:
            image = read(source, request)
        except UnidentifiedImageError:
            names = ", ".join(each.name for each in FORMATS)
            raise InputError(f"it is not an image in any of the formats {names}") from None
        if image.pixels.dtype.kind == "f" and not image.grey_levels:
            image = _fill_background(image, request.window)
    return image


def _fill_background(image: Image, window: Range | None) -> Image:
    """Make black what holds no measurement: NaN in a file, padding, and what a scan missed."""
    if np.isfinite(image.pixels).all():
        return image
    if np.isinf(image.pixels).any():
        raise InputError("it holds infinite pixels")
    is_blank = np.isnan(image.pixels)
    sides = tuple(range(1, is_blank.ndim))
    if is_blank.all(sides).any():
        raise InputError("it holds nothing but NaN or padding")
    black = np.float32(window[0]) if window else np.nanmin(image.pixels, sides, keepdims=True)
    return replace(image, pixels=np.where(is_blank, black, image.pixels))
