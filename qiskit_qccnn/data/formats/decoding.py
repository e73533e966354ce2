"""Decodes image files. Pillow, pydicom and nibabel do the work."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.lib.recfunctions import structured_to_unstructured

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.images import (
    NEW_SCALE,
    SIXTEEN_BIT_STEP,
    VOLUMES,
    DicomImage,
    Image,
    ImageSource,
    Range,
    check_pixels,
    is_dicom,
    reading,
)

_JPEG_MARGIN = 4
"""A JPEG is decoded at a fraction of its size that is still this many times the size wanted."""

_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def read_image(
    source: ImageSource,
    size: Sequence[int] | None = None,
    colour: bool = True,
    *,
    window: Range | None = None,
    flat: bool = False,
) -> Image:
    """Decode a file, a DICOM series, or a folder that holds one.

    Args:
        source: The image.
        size: A height and width to give 8-bit pictures at, which is quickest while decoding.
        colour: Whether such pictures keep their colours.
        window: The values that will become black and white. With it, a file of more than 8 bits
            gives the values that a viewer shows, and not grey levels. They are not clipped.
        flat: Whether a volume of one slice is a picture.

    Raises:
        InputError: Naming the file, if it is missing, corrupt or too large.
    """
    with reading(source):
        if isinstance(source, DicomImage) or source.is_dir() or is_dicom(source):
            from qiskit_qccnn.data.formats.dicom.reading import read_dicom

            image = read_dicom(source, window)
        elif source.name.lower().endswith(VOLUMES):
            image = _read_volume(source, flat)
        else:
            image = _read_picture(source, size, colour, window)
        if image.pixels.dtype.kind == "f" and not image.grey_levels:
            image = _fill_background(image, window)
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


def _read_picture(
    path: Path, size: Sequence[int] | None, colour: bool, window: Range | None
) -> Image:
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
    changes = []
    if white_is_zero:
        changes.append("WhiteIsZero TIFF is inverted")
        if window:
            values = window[0] + window[1] - values
        elif is_16_bit:
            values = 2**16 - 1 - values
        else:
            values = np.nanmin(values) + np.nanmax(values) - values
    if is_16_bit and not window:
        return Image(values / SIXTEEN_BIT_STEP, True, bits=16, changes=tuple(changes))
    if is_16_bit:
        changes.append(NEW_SCALE)
    return Image(values, False, changes=tuple(changes))


def _read_volume(path: Path, flat: bool) -> Image:
    import nibabel

    from qiskit_qccnn.data.formats.volumes import upright_slice, upright_volume

    file: Any = nibabel.load(path)
    if isinstance(file, nibabel.Cifti2Image):
        raise InputError("it is a CIFTI file, which holds values on a surface and not an image")
    check_pixels(math.prod(map(int, file.shape)))
    image = _voxels(file)
    affine = file.affine
    if isinstance(file, nibabel.Nifti1Pair):  # every other NIfTI class is a subclass of this one
        affine = affine * {"meter": 1e3, "micron": 1e-3}.get(file.header.get_xyzt_units()[0], 1)
        if len(file.shape) == 2 and not (file.header["sform_code"] or file.header["qform_code"]):
            affine = np.eye(4)  # it has no orientation, and nibabel's guess would mirror it
    sides = image.pixels.shape[1:]
    if len(file.shape) > 2 and not (flat and 1 in sides):
        return upright_volume(image, affine)
    thin = 2 - sides[::-1].index(1)
    in_plane = [axis for axis in range(3) if axis != thin]
    picture = replace(image, pixels=image.pixels.squeeze(1 + thin))
    return upright_slice(picture, affine[:, [*in_plane, thin, 3]])


def _voxels(file: Any) -> Image:
    """What nibabel has opened, as ``(channels, i, j, k)``. Axes past the third are channels."""
    import nibabel

    stored = file.get_data_dtype()
    if stored.kind == "c":
        raise InputError("its voxels are complex numbers; save their magnitude")
    if stored.names:  # red, green, blue and perhaps alpha
        voxels = structured_to_unstructured(np.asarray(file.dataobj))[..., :3]
    else:
        voxels = file.get_fdata(dtype=np.float32)
    if isinstance(file, nibabel.Minc1Image) and voxels.ndim == 4:
        voxels = np.moveaxis(voxels, 0, -1)  # MINC alone puts time first
    sides = (*file.shape, 1, 1)[:3] if voxels.ndim < 4 else voxels.shape[:3]
    voxels = np.moveaxis(voxels.reshape(*sides, -1), -1, 0)
    scaling = getattr(file.dataobj, "slope", None), getattr(file.dataobj, "inter", None)
    is_bytes = bool(stored.names) or (stored == np.uint8 and scaling == (1, 0))
    separate = len(voxels) > 1 and not stored.names
    return Image(voxels, False, bits=8 if is_bytes else None, separate_channels=separate)
