"""Tells which axis of an array of images holds the channels."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from qiskit_qccnn._checks import InputError

type ChannelAxis = Literal["first", "last", "none"]

_MOST_LIKELY_CHANNELS = 15
_SHAPES = "(N, H, W) or (N, D, H, W), with or without channels after N or at the end"


def as_images(array: np.ndarray, name: str, channel_axis: ChannelAxis | None = None) -> np.ndarray:
    """An array of pictures or volumes as ``(N, channels, …)``.

    Args:
        array: The images, along the first axis.
        name: What messages call the array.
        channel_axis: Where each image has its channels. Without it, the shape must tell.
    """
    if array.ndim not in (3, 4, 5) or not array.size:
        raise InputError(f"{name} must be shaped {_SHAPES}, got {array.shape}.")
    if channel_axis is None:
        return _by_shape(array, name)
    if array.ndim not in ((3, 4) if channel_axis == "none" else (4, 5)):
        raise InputError(
            f"{name} has the shape {array.shape}, which `channel_axis={channel_axis!r}` does not "
            f"fit. Images are {_SHAPES}."
        )
    if channel_axis == "none":
        return array[:, None]
    return array if channel_axis == "first" else np.moveaxis(array, -1, 1)


def axis_for_model(
    shape: Sequence[int], dims: int, channels: int, trained: ChannelAxis | None
) -> ChannelAxis | None:
    """Where an array must have its channels to suit a model, or ``None`` if that does not tell.

    Args:
        shape: The array's shape.
        dims: 2 for a model of pictures, and 3 for one of volumes.
        channels: The model's channels.
        trained: Where the training images had theirs, if the user said so.
    """
    if dims == 3 and len(shape) == 4:
        could_be_colour = 3 in (shape[1], shape[-1]) and trained != "none"
        return None if could_be_colour else "none"
    if len(shape) != dims + 2:
        return None
    ends: dict[ChannelAxis, int] = {"first": shape[1], "last": shape[-1]}
    fitting = [axis for axis, length in ends.items() if length == channels]
    if trained in fitting:
        return trained
    return fitting[0] if len(fitting) == 1 else None


def _by_shape(array: np.ndarray, name: str) -> np.ndarray:
    shape = array.shape
    if array.ndim == 3:
        if shape[2] in (1, 3, 4) and shape[1] > 4:
            raise InputError(
                f"{name} has the shape {shape}, which looks like one image. Add a first axis."
            )
        return array[:, None]
    has_one_channel = array.ndim == 5 and 1 in (shape[1], shape[4])
    if has_one_channel:
        array = array[:, 0] if shape[1] == 1 else array[..., 0]
    if array.ndim == 4 and array.shape[3] in (1, 3):
        return np.moveaxis(array, -1, 1)
    if array.ndim == 4 and array.shape[1] in (1, 3):
        return array
    if has_one_channel:
        return array[:, None]

    first_is_short = _is_short(shape[1], shape[2:])
    last_is_short = _is_short(shape[-1], shape[1:-1])
    if array.ndim == 5:
        if first_is_short != last_is_short:
            return array if first_is_short else np.moveaxis(array, -1, 1)
        raise InputError(
            f"{name} has the shape {shape}, and either end could be the channels of its volumes. "
            f"Give `channel_axis='first'` or `channel_axis='last'`."
        )
    if not (first_is_short or last_is_short):
        return array[:, None]
    axis, length = ("first", shape[1]) if first_is_short else ("last", shape[3])
    alpha = " If they are RGBA, drop the alpha." if last_is_short and length == 4 else ""
    raise InputError(
        f"{name} has the shape {shape}, which could be pictures of {length} channels or volumes "
        f"of {length} slices. Give `channel_axis={axis!r}` for pictures, or `channel_axis='none'` "
        f"for volumes.{alpha}"
    )


def _is_short(length: int, others: Sequence[int]) -> bool:
    """Whether an axis is so much shorter than the others that it may hold channels."""
    if length <= 4:
        return length < min(others)
    return length <= _MOST_LIKELY_CHANNELS and 4 * length < min(others)
