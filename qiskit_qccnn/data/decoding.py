"""Decodes image files. Pillow, pydicom and nibabel do the work."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from qiskit_qccnn.data.images import NIFTI, Image, check_pixels, is_dicom, reading, upright_volume

_JPEG_MARGIN = 4
"""A JPEG is decoded at a fraction of its size that is still this many times the size wanted."""


def read_image(path: Path, size: Sequence[int] | None = None, colour: bool = True) -> Image:
    """Decode a file, or a folder that holds a DICOM series.

    Args:
        path: The file or folder.
        size: A height and width to give 8-bit pictures at, which is quickest while decoding.
        colour: Whether such pictures keep their colours.

    Raises:
        ValueError: Naming the file, if it is missing, corrupt or too large.
    """
    with reading(path):
        if path.is_dir() or is_dicom(path):
            from qiskit_qccnn.data.dicom import read_dicom

            image = read_dicom(path)
        elif path.name.lower().endswith(NIFTI):
            image = _read_nifti(path)
        else:
            image = _read_picture(path, size, colour)
    if image.pixels.dtype.kind == "f" and not np.isfinite(image.pixels).all():
        raise ValueError(f"{path} holds NaN or infinite pixels.")
    return image


def _read_picture(path: Path, size: Sequence[int] | None, colour: bool) -> Image:
    with PIL.Image.open(path) as file:
        if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
            raise ValueError("it has several pages; save a volume as NIfTI or DICOM")
        if size:
            file.draft(None if colour else "L", (_JPEG_MARGIN * max(size),) * 2)
        PIL.ImageOps.exif_transpose(file, in_place=True)
        if file.mode.startswith("I;16"):
            return Image(np.asarray(file, np.float32)[None] / 257, True)
        if file.mode in ("I", "F"):
            return Image(np.asarray(file, np.float32)[None], False)
        file.info.pop("transparency", None)
        mode = "RGB" if colour and file.mode not in ("1", "L", "LA") else "L"
        picture = file if file.mode == mode else file.convert(mode)
        if size:
            picture = picture.resize((size[1], size[0]), PIL.Image.Resampling.BILINEAR)
        return Image(np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1), True)


def _read_nifti(path: Path) -> Image:
    import nibabel

    file = nibabel.load(path)
    assert isinstance(file, nibabel.Nifti1Image)  # NIfTI-2 is a subclass
    check_pixels(int(np.prod(file.shape, dtype=object)))
    if np.prod(file.shape[3:]) > 1:
        raise ValueError(f"it has the shape {file.shape}; only single volumes are supported")
    voxels = file.get_fdata(dtype=np.float32).reshape((*file.shape, 1, 1)[:3])
    if len(file.shape) == 2:
        return Image(voxels.transpose(2, 1, 0), False)
    millimetres = {"meter": 1e3, "micron": 1e-3}.get(file.header.get_xyzt_units()[0], 1)
    return upright_volume(voxels, millimetres * file.affine)
