"""Random Fourier features: the classical layer that a filter has to beat to show an advantage."""

import math

import torch
from torch import Tensor, nn


class _RandomFeatures(nn.Module):
    """Gives cos(w·x + b) for a window x, with fixed random frequencies w and phases b.

    For n pixels, w is normal with variance 2/n. The features then approximate the Gaussian kernel
    that scikit-learn chooses for pixels of variance 1.
    """

    weight: Tensor

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=math.sqrt(2 / self.weight[0].numel()))
        nn.init.uniform_(self.get_parameter("bias"), 0, 2 * math.pi)
        self.requires_grad_(False)

    def forward(self, input: Tensor) -> Tensor:
        return torch.cos(super().forward(input))


class RandomFeatures(_RandomFeatures, nn.Linear):
    """Random Fourier features of the last axis."""


class RandomFeatures2d(_RandomFeatures, nn.Conv2d):
    """Random Fourier features of each window of an image."""


class RandomFeatures3d(_RandomFeatures, nn.Conv3d):
    """Random Fourier features of each window of a volume."""
