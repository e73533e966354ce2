"""Random changes to training images that leave their labels true."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

TURN = math.radians(10)
"""The largest turn in each plane."""

SHIFT = 0.08
"""The largest shift along each axis, as a share of the side."""

ZOOM = 0.1
LIGHT = 0.2
"""The largest relative change in size and in contrast. Brightness moves by as much of half the
image's range."""

RANGES = {
    "turn_degrees": round(math.degrees(TURN), 6),
    "shift": SHIFT,
    "zoom": ZOOM,
    "light": LIGHT,
}
"""The same, as a run's record has them."""


def augmented(images: Tensor, flips: bool) -> Tensor:
    """Each image or volume of a batch, turned, shifted, zoomed and relit in a way of its own.

    With ``flips``, an image is also mirrored left to right half of the time, and a volume along
    each axis. The values come from torch's generator. What moves into view repeats the edge.
    """
    count, _, *sides = images.shape
    dims = len(sides)

    def uniform(limit: float, *shape: int) -> Tensor:
        return images.new_empty(count, *shape).uniform_(-limit, limit)

    angles = uniform(TURN, dims, dims).triu(1)
    linear = torch.linalg.matrix_exp(angles - angles.mT) * (1 + uniform(ZOOM, 1, 1))
    if flips:
        mirrored_axes = dims if dims == 3 else 1
        linear[:, :, :mirrored_axes] *= torch.where(uniform(1, 1, mirrored_axes) < 0, -1, 1)
    # The grid runs from -1 to 1 along every side, which would shear an oblong image as it turns.
    lengths = images.new_tensor(sides[::-1])
    linear *= lengths / lengths[:, None]
    matrices = torch.cat([linear, uniform(2 * SHIFT, dims, 1)], dim=2)
    grid = affine_grid(matrices, list(images.shape), align_corners=False)
    moved = grid_sample(images, grid, padding_mode="border", align_corners=False).flatten(1)

    lowest, highest = moved.aminmax(dim=1, keepdim=True)
    middle, half_range = (highest + lowest) / 2, (highest - lowest) / 2
    contrast, brightness = 1 + uniform(LIGHT, 1), half_range * uniform(LIGHT, 1)
    return ((moved - middle) * contrast + middle + brightness).view_as(images)
