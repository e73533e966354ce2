"""Reads the volumes that nibabel decodes, and puts any voxels on an upright, even grid."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.images import Image, Request, check_pixels

_LEAST_TILT = np.sin(np.radians(0.5))
_LEAST_UNEVENNESS = 0.05
"""Slices within this share of a step from an even grid are on it, since headers round."""

_MOST_SLICES_FOR_ONE = 4
"""Uneven slices are resampled at their smallest gap, but into at most this many times as many."""


def read_volume(path: Path, request: Request) -> Image:
    """A volume with its spacing, or a picture if the file has two axes."""
    file: Any = nibabel.load(path)
    if isinstance(file, nibabel.Cifti2Image):
        raise InputError("it is a CIFTI file, which holds values on a surface and not an image")
    check_pixels(math.prod(map(int, file.shape)))
    image, affine = _voxels(file), file.affine
    if isinstance(file, nibabel.Nifti1Pair):  # every other NIfTI class is a subclass of this one
        affine = affine * {"meter": 1e3, "micron": 1e-3}.get(file.header.get_xyzt_units()[0], 1)
        if len(file.shape) == 2 and not (file.header["sform_code"] or file.header["qform_code"]):
            affine = np.eye(4)  # it has no orientation, and nibabel's guess would mirror it
    thin_axes = [axis for axis in range(3) if image.pixels.shape[1 + axis] == 1]
    if len(file.shape) > 2 and not (request.flat and thin_axes):
        return upright_volume(image, affine)
    picture = replace(image, pixels=image.pixels.squeeze(1 + thin_axes[-1]))
    return _upright_slice(picture, np.delete(affine, thin_axes[-1], axis=1))


def _voxels(file: Any) -> Image:
    """What nibabel has opened, as ``(channels, i, j, k)``. Axes past the third are channels."""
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


def upright_volume(image: Image, affine: np.ndarray, places: np.ndarray | None = None) -> Image:
    """A volume on an even grid, whose axes run to the right, to the front and up (RAS).

    Args:
        image: The voxels as they are stored, with the slices along the last axis.
        affine: From a voxel's indices to millimetres in RAS, if the slices were evenly spaced.
        places: Where each slice really lies, in steps of that even spacing from the first.
    """
    if not np.linalg.norm(affine[:3, :3], axis=0).all():
        raise InputError("its header gives a voxel no size along one axis")
    even = np.arange(image.pixels.shape[-1], dtype=float)
    if places is not None and abs(places - even).max() >= _LEAST_UNEVENNESS:
        image, affine = _level(image, affine, places, is_even=False)
    elif places is not None or _runs_along_the_table(affine):
        image, affine = _level(image, affine, even, is_even=True)
    turn = nibabel.io_orientation(affine)
    if np.isnan(turn).any():
        raise InputError("its header gives two of its axes the same direction")
    spacing = nibabel.affines.voxel_sizes(affine)[np.argsort(turn[:, 0])]
    channels_last = nibabel.apply_orientation(np.moveaxis(image.pixels, 0, -1), turn)
    return replace(image, pixels=np.moveaxis(channels_last, -1, 0), spacing=tuple(spacing))


def _upright_slice(image: Image, affine: np.ndarray) -> Image:
    """A picture from voxels ``(channels, i, j)``, with its axes ordered and directed as a volume's.

    So the columns of an axial slice run to the right, and its rows to the front.
    """
    turn = nibabel.io_orientation(affine)
    if np.isnan(turn).any():
        raise InputError("its header gives a pixel no size along one axis")
    turn[:, 0] = np.argsort(turn[:, 0])
    if not np.array_equal(turn, [[0, 1], [1, 1]]):
        image = replace(image, changes=(*image.changes, "a flat volume is turned upright"))
    channels_last = nibabel.apply_orientation(np.moveaxis(image.pixels, 0, -1), turn)
    return replace(image, pixels=channels_last.T)


def _runs_along_the_table(affine: np.ndarray) -> bool:
    """Whether slices are stacked straight from foot to head, so that a shear is a gantry's tilt.

    Other shears in a header come from registration, and are left as they are.
    """
    return bool(abs(affine[:2, 2]).max() < 1e-3 * abs(affine[2, 2]))


def _level(
    image: Image, affine: np.ndarray, places: np.ndarray, is_even: bool
) -> tuple[Image, np.ndarray]:
    """Resample tilted or uneven slices into even ones at right angles to the stack.

    Under a tilted gantry the table still moves straight, so the voxels at one row and column lie
    on a line along the stack. Interpolating along those lines alone mends both faults, and blurs
    nothing within a slice. What the scan did not cover becomes NaN.
    """
    in_plane, step = affine[:3, :2], affine[:3, 2]
    rise = step @ in_plane / (step @ step)  # in slices, from one pixel to the next
    tilts = rise * np.linalg.norm(step) / np.linalg.norm(in_plane, axis=0)
    is_tilted = abs(tilts).max() > _LEAST_TILT
    if len(places) < 2 or (is_even and not is_tilted):
        return image, affine
    channels, width, height, count = image.pixels.shape
    if is_tilted:
        offsets = np.add.outer(rise[0] * np.arange(width), rise[1] * np.arange(height))
    else:
        rise, offsets = np.zeros(2), np.zeros((1, 1))
    gap = max(np.diff(places).min(), 1 / _MOST_SLICES_FOR_ONE)
    new_count = round((places[-1] + np.ptp(offsets)) / gap) + 1
    check_pixels(channels * width * height * new_count)
    levels = offsets.min() + gap * np.arange(new_count)

    slices = np.moveaxis(image.pixels, -1, 0)
    levelled = np.empty((new_count, channels, width, height), np.float32)
    # A slice is as thick as its step, so it also covers half a step beyond the end of the stack.
    ends = np.concatenate([[places[0] - gap / 2], places, [places[-1] + gap / 2]])
    numbers = np.concatenate([[0], np.arange(count), [count - 1]])
    for number, level in enumerate(levels):
        wanted = np.interp(level - offsets, ends, numbers, left=np.nan, right=np.nan)
        below = np.minimum(np.nan_to_num(wanted).astype(int), count - 2)[None, None]
        lower, upper = (np.take_along_axis(slices, below + k, 0)[0] for k in (0, 1))
        share = (wanted - below[0, 0]).astype(np.float32)
        levelled[number] = (1 - share) * lower + share * upper

    affine = affine.copy()
    affine[:3, :3] = np.column_stack([in_plane - np.outer(step, rise), step * gap])
    changes = (*image.changes, "tilted or uneven slices are resampled")
    return replace(image, pixels=np.moveaxis(levelled, 0, -1), changes=changes), affine
