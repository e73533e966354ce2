"""Reads the pictures that Pillow decodes."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.images import (
    NEW_SCALE,
    SIXTEEN_BIT_STEP,
    Image,
    Range,
    Request,
)

_JPEG_MARGIN = 4
"""A JPEG is decoded at a fraction of its size that is still this many times the size wanted."""

_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def read_picture(path: Path, request: Request) -> Image:
    """A grey or colour picture, turned as its EXIF says."""
    size, colour, window = request.size, request.colour, request.window
    with PIL.Image.open(path) as file:
        if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
            raise InputError("it has several pages; save a volume as NIfTI or DICOM")
        white_is_zero = getattr(file, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
        # Pillow keeps only the upper byte of 16-bit colour, and forgets that once it has loaded.
        has_16_bits = bool(file.tile) and ";16" in str(file.tile[0].args) and file.format != "BMP"
        if size:
            file.draft(None if colour else "L", (_JPEG_MARGIN * max(size),) * 2)
        PIL.ImageOps.exif_transpose(file, in_place=True)
        if file.mode.startswith("I;16") or file.mode in ("I", "F"):
            values = np.asarray(file, np.float32)[None]
            return _deep_picture(values, file.mode.startswith("I;16"), white_is_zero, window)
        file.info.pop("transparency", None)
        mode = "RGB" if colour and file.mode not in ("1", "L", "LA") else "L"
        picture = file if file.mode == mode else file.convert(mode)
        if size:
            picture = picture.resize((size[1], size[0]), PIL.Image.Resampling.BILINEAR)
        pixels = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
    if has_16_bits and window:
        return Image(pixels * np.float32(SIXTEEN_BIT_STEP), False, changes=(NEW_SCALE,))
    return Image(pixels, True, bits=16 if has_16_bits else 8)


def _deep_picture(
    values: np.ndarray, is_16_bit: bool, white_is_zero: bool, window: Range | None
) -> Image:
    """A grey picture of more than 8 bits. Pillow inverts WhiteIsZero only up to 8."""
    changes: tuple[str, ...] = ()
    if white_is_zero:
        changes = ("WhiteIsZero TIFF is inverted",)
        if window:
            values = window[0] + window[1] - values
        elif is_16_bit:
            values = 2**16 - 1 - values
        else:
            values = np.nanmin(values) + np.nanmax(values) - values
    if is_16_bit and not window:
        return Image(values / SIXTEEN_BIT_STEP, True, bits=16, changes=changes)
    if is_16_bit:
        changes += (NEW_SCALE,)
    return Image(values, False, changes=changes)
