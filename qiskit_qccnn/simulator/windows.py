"""How a batch of images is cut into windows, and how their outputs are put together as maps."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Sliding(NamedTuple):
    """How a window moves over images ``(N, channels, sides…)``, as in ``torch.nn.Conv2d``.

    With no sides at all, each image is a single window.
    """

    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    @property
    def extent(self) -> list[int]:
        """How far a window reaches along each side."""
        return [d * (k - 1) + 1 for k, d in zip(self.kernel_size, self.dilation, strict=True)]

    @property
    def overlaps(self) -> bool:
        """Whether two windows may share a pixel."""
        return any(s < e for s, e in zip(self.stride, self.extent, strict=True))

    def positions(self, sides: tuple[int, ...]) -> list[int]:
        """How many windows fit along each side."""
        return [(n - e) // s + 1 for n, e, s in zip(sides, self.extent, self.stride, strict=True)]

    def windows(self, images: Tensor, filters: int) -> Tensor:
        """``(1 or filters, pixels, windows)``, with the windows counted image by image."""
        dims = len(self.kernel_size)
        for axis, extent in enumerate(self.extent):
            images = images.unfold(2 + axis, extent, self.stride[axis])
            if self.dilation[axis] > 1:
                images = images[..., :: self.dilation[axis]]
        patches = images.permute(1, *range(2 + dims, 2 + 2 * dims), 0, *range(2, 2 + dims))
        windows = patches.flatten(1 + dims).flatten(0, dims).unflatten(0, (self.groups, -1))
        if 1 < self.groups < filters:
            return windows.repeat_interleave(filters // self.groups, dim=0)
        return windows

    def maps(self, values: Tensor, images: Tensor) -> Tensor:
        """The outputs ``(filters, outputs, windows)`` as maps ``(N, channels, positions…)``."""
        shape = images.shape[0], *self.positions(images.shape[2:])
        return values.flatten(0, 1).unflatten(1, shape).transpose(0, 1).contiguous()


@lru_cache(maxsize=32)
def window_places(sliding: Sliding, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Where each window starts in a group of channels, and where each pixel lies from there."""
    channels, *sides = shape
    indices = np.arange(math.prod(sides)).reshape(sides)
    moves = zip(sliding.positions(tuple(sides)), sliding.stride, strict=True)
    starts = indices[tuple(slice(0, count * step, step) for count, step in moves)]
    pixels = indices[
        tuple(map(slice, [0] * len(sides), sliding.extent, sliding.dilation, strict=True))
    ]
    planes = indices.size * np.arange(channels // sliding.groups)
    return np.array(starts).ravel(), np.add.outer(planes, pixels).ravel()
