"""Steps from pixels to a circuit's inputs, for encodings that gate angles cannot express.

A built-in one is a dataclass here, and a line in ``PIXEL_MAPS``.
"""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.constants import Constant

NEGLIGIBLE = 1e-12
"""Amplitude encoding treats a window as all zero when no pixel is larger than this in size."""


@runtime_checkable
class PixelMap(Protocol):
    """A differentiable step from a window's pixels to a circuit's inputs. It has no weights.

    Any object with these members is one. To be saved in a model file, it also has a method
    ``settings()``, which gives the keyword arguments, as JSON values, that make it again.
    """

    @property
    def num_pixels(self) -> int:
        """How many pixels a window has."""

    @property
    def num_values(self) -> int:
        """How many circuit inputs the step produces."""

    def __call__(self, windows: Tensor) -> Tensor:
        """Map windows ``(A, num_pixels, W)`` to ``(A, num_values, W)``, each on its own."""


@dataclass(frozen=True)
class Threshold:
    """Turns each pixel into 0 if it is below ``threshold`` and into 1 otherwise."""

    num_pixels: int
    threshold: float = 0.0

    @property
    def num_values(self) -> int:
        """How many circuit inputs the step produces."""
        return self.num_pixels

    def settings(self) -> dict[str, Any]:
        """The arguments that make the step again."""
        return asdict(self)

    def __call__(self, windows: Tensor) -> Tensor:
        """Map windows ``(..., K, W)`` to bits of the same shape, with a gradient of zero."""
        return ((windows - self.threshold).sign() + 1).sign()


@dataclass(frozen=True)
class Amplitudes:
    """Turns a window into the RY angles, then the RZ angles, of Möttönen's state preparation.

    The window is padded with zeros to a power of two. An all-zero window gives angles of zero,
    which leave the qubits as they are.
    """

    num_pixels: int

    @property
    def num_qubits(self) -> int:
        """How many qubits hold the window."""
        return max(1, (self.num_pixels - 1).bit_length())

    @property
    def num_values(self) -> int:
        """How many circuit inputs the step produces."""
        return 2 * (2**self.num_qubits - 1)

    def settings(self) -> dict[str, Any]:
        """The arguments that make the step again."""
        return asdict(self)

    def __call__(self, windows: Tensor) -> Tensor:
        """Map windows ``(A, K, W)`` to angles ``(A, num_values, W)``."""
        singles, sums, to_ry, to_rz = self._matrices
        pixels = windows.detach()
        # The angles do not depend on the window's scale, so dividing by a constant is exact.
        peak = pixels.abs().amax(1, keepdim=True)
        inverse = (peak > NEGLIGIBLE) / peak.clamp(min=NEGLIGIBLE)
        negative = (pixels * inverse).sign().clamp(max=0)
        sizes = windows * (inverse * (1 + 2 * negative))  # abs, but with a slope at zero
        precision = torch.finfo(windows.dtype)
        norms = singles.times(sizes) + (sums.times(sizes * sizes) + precision.tiny).sqrt()
        lower, upper = norms.chunk(2, dim=1)
        lower = lower + ((lower + upper).detach() < precision.eps)  # no turn for an empty branch
        turns = (upper / (lower + (lower * lower + upper * upper).sqrt())).atan()  # half of atan2
        return torch.cat([to_ry.times(turns), to_rz.times(negative)], dim=1)

    def state(self, windows: Tensor) -> Tensor:
        """The amplitudes ``(A, 2**num_qubits, W)`` that those angles prepare from |0…0⟩."""
        peak = windows.detach().abs().amax(1, keepdim=True)
        used = (peak > NEGLIGIBLE).to(windows.dtype)
        amplitudes = self._to_qubit_order.times(windows * (used / peak.clamp(min=NEGLIGIBLE)))
        amplitudes = torch.cat([amplitudes[:, :1] + (1 - used), amplitudes[:, 1:]], dim=1)
        return amplitudes / (amplitudes * amplitudes).sum(1, keepdim=True).sqrt()

    @cached_property
    def _to_qubit_order(self) -> Constant:
        """Pads a window, and makes qubit 0 the least significant bit of an index."""
        indices = np.arange(2**self.num_qubits).reshape([2] * self.num_qubits).T.ravel()
        return Constant(1.0 * (indices[:, None] == np.arange(self.num_pixels)))

    @cached_property
    def _matrices(self) -> tuple[Constant, Constant, Constant, Constant]:
        """The halves of the index tree's branches, and the maps from branches to gate angles.

        Halves of one pixel and halves of several are picked out by separate matrices.
        """
        size = 2**self.num_qubits
        lower, upper = np.zeros((2, size - 1, size))
        to_gates = np.zeros((size - 1, size - 1))
        for qubit in range(self.num_qubits):
            branch = np.arange(2**qubit)[:, None]
            rows = slice(2**qubit - 1, 2 ** (qubit + 1) - 1)
            half = np.arange(size) >> (self.num_qubits - 1 - qubit)
            lower[rows], upper[rows] = half == 2 * branch, half == 2 * branch + 1
            gray = branch ^ (branch >> 1)
            to_gates[rows, rows] = (-1.0) ** np.bitwise_count(gray & branch.T) / 2**qubit
        halves = np.vstack([lower, upper])
        single = halves.sum(1, keepdims=True) == 1
        mean_difference = (upper - lower) / lower.sum(1, keepdims=True)
        pixels = slice(self.num_pixels)
        return (
            Constant((halves * single)[:, pixels]),
            Constant((halves * ~single)[:, pixels]),
            Constant(4 * to_gates),
            Constant(-math.pi * (to_gates @ mean_difference)[:, pixels]),
        )


PIXEL_MAPS: dict[str, type] = {"threshold": Threshold, "amplitudes": Amplitudes}
"""The built-in steps, by the names that model files have for them."""


def built_in_name(pixel_map: PixelMap | None) -> str | None:
    """The step's name in ``PIXEL_MAPS``. A subclass has none, as it may give other values."""
    return next((name for name, kind in PIXEL_MAPS.items() if type(pixel_map) is kind), None)


def sample_values(pixel_map: PixelMap) -> np.ndarray:
    """What the step makes of 32 fixed windows, faint to bright. They tell its code from others."""
    return pixel_map(_sample_windows(pixel_map.num_pixels)).numpy(force=True)


def _sample_windows(num_pixels: int) -> Tensor:
    pattern = torch.arange(1.0, 32 * num_pixels + 1, dtype=torch.float64, device="cpu")
    return (pattern**2).sin().view(1, -1, 32) * (1.0 + pattern[:32]) / 11


def check_pixel_map(pixel_map: PixelMap, num_params: int) -> None:
    """Refuse what is no pixel map, or does not feed this many parameters."""
    if not isinstance(pixel_map, PixelMap):
        raise TypeError(
            f"pixel_map must be a callable object with num_pixels and num_values, such as "
            f"Threshold(4); got {pixel_map!r}."
        )
    if pixel_map.num_values != num_params:
        raise InputError(
            f"{pixel_map} feeds {pixel_map.num_values} parameters, "
            f"but input_params lists {num_params}."
        )
    if not built_in_name(pixel_map):
        _check_values(pixel_map)


def _check_values(pixel_map: PixelMap) -> None:
    """Try a user's step on a few windows."""
    name, windows = type(pixel_map).__name__, _sample_windows(pixel_map.num_pixels)
    values, expected = pixel_map(windows.clone()), (1, pixel_map.num_values, 32)
    if not isinstance(values, Tensor) or not values.is_floating_point():
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise InputError(
            f"{name} must give a torch tensor of its windows' dtype, but gave {found}."
        )
    if values.shape != expected:
        raise InputError(
            f"{name} must turn windows {tuple(windows.shape)} into {expected}, but gave "
            f"{tuple(values.shape)}."
        )

    def regrouped(tensor: Tensor) -> Tensor:
        """Some of the windows, as two groups in place of one."""
        return torch.cat([tensor[:, :, 4:8], tensor[:, :, 20:24]])

    again = pixel_map(regrouped(windows))
    same_shape = again.shape == regrouped(values).shape
    if not same_shape or not again.allclose(regrouped(values), atol=1e-6, equal_nan=True):
        raise InputError(
            f"{name} gives a window other values beside other windows, so an image's result would "
            f"depend on its batch. A window's pixels lie along axis 1: work along that axis alone."
        )
