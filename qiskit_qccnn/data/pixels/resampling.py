"""Brings pictures and volumes ``(N, channels, …)`` to a size."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import interpolate, pad

from qiskit_qccnn._checks import InputError


def as_floats(images: np.ndarray, copy: bool) -> torch.Tensor:
    """The images in torch's own order of axes. Without ``copy``, they may share their memory."""
    if images.ndim < 5 or images.flags.c_contiguous:
        must_copy = copy or not images.flags.writeable
        return torch.from_numpy(np.array(images, np.float32, order="C", copy=must_copy or None))
    # Files store a volume with its axes reversed. Turning one plane at a time stays in the
    # processor's cache, and is several times as fast.
    turned = np.empty(images.shape, np.float32)
    for plane in range(images.shape[3]):
        turned[:, :, :, plane] = images[:, :, :, plane]
    return torch.from_numpy(turned)


def fit_volume(
    volume: torch.Tensor,
    spacing: Sequence[float],
    size: Sequence[int],
    voxel: float | None,
    background: float | None,
) -> torch.Tensor:
    """One volume at its true proportions, padded or cut around its middle.

    Args:
        volume: The voxels, as a batch of one.
        spacing: The sides of each of them.
        size: The shape to give.
        voxel: The side of a new voxel. Without it, the volume just fits.
        background: What to pad with. Without it, each channel's lowest value.
    """
    extent = np.multiply(volume.shape[2:], spacing)
    voxel = voxel or (extent / size).max()
    if voxel * max(size) < min(spacing):
        raise InputError(
            f"With `spacing={voxel:g}`, a whole volume would lie within one voxel of "
            f"{min(spacing):g} mm. The spacing is in millimetres."
        )
    excess = np.maximum(volume.shape[2:] - np.ceil(np.multiply(size, voxel) / spacing), 0)
    channels = []
    for channel in volume.split(1, dim=1):
        value = channel.min().item() if background is None else background
        middle = _grow(channel, -excess.astype(int), value)
        shape = (np.multiply(middle.shape[2:], spacing) / voxel).round().clip(1).astype(int)
        channels.append(_grow(stretch(middle, shape.tolist()), size - shape, value))
    return torch.cat(channels, dim=1)


def stretch(images: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Linear resampling that averages when it shrinks."""
    if list(images.shape[2:]) == list(size):
        return images
    if len(size) == 2:
        return interpolate(images, list(size), mode="bilinear", antialias=True)
    # Only pictures can be averaged, so a volume is resampled within its slices, then across them.
    slices = stretch(images.flatten(0, 1), size[1:]).flatten(2)
    return stretch(slices[None], [size[0], slices.shape[2]]).reshape(*images.shape[:2], *size)


def _grow(images: torch.Tensor, amounts: np.ndarray, value: float) -> torch.Tensor:
    """Pad, or with negative amounts cut, both ends of each axis."""
    ends = np.column_stack([amounts // 2, amounts - amounts // 2])
    return pad(images, ends[::-1].ravel().tolist(), value=value)  # torch starts at the last axis
