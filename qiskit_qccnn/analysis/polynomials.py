"""Polynomials in a window's pixels, fitted to what a quantum layer gave for real windows."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn.analysis.responses import Response
from qiskit_qccnn.circuits import Amplitudes, PixelMap, Threshold

MAX_TERMS = 256
"""The most terms in the polynomial of one channel."""

_MOST_MONOMIALS, _HIGHEST_DEGREE = 1100, 10
"""The degree is the highest that gives no more monomials than this to choose from."""
_MOST_QUADRATICS = 2200
"""But it is at least 2 up to this many, which admits an 8×8 image."""

_FITTED_WINDOWS = 8000
_VALUES_AT_ONCE = 2**20

_DEPENDENT = 1e-6
"""A monomial with less than this share of its variance left adds nothing to those chosen."""
_NO_GAIN = 1e-9
"""A smaller fall in the sum of squared errors is float32's rounding."""


class Variables(nn.Module):
    """From windows ``(groups, pixels, W)`` to a row of ones and the polynomials' variables.

    Those are the pixels, standardised. Threshold encoding sees only the side that a pixel is on,
    and amplitude encoding only a window's direction, so there the variables keep no more than that.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, step: PixelMap | None, windows: Tensor) -> None:
        super().__init__()
        self.step = step
        spread, centre = torch.std_mean(self._seen(windows), 2, correction=0, keepdim=True)
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread.where(spread > 1e-6, 1))

    def forward(self, windows: Tensor) -> Tensor:
        standard = (self._seen(windows) - self.centre) / self.spread
        return nn.functional.pad(standard, (0, 0, 1, 0), value=1)

    def _seen(self, windows: Tensor) -> Tensor:
        if isinstance(self.step, Amplitudes):
            return nn.functional.normalize(windows, dim=1)
        return self.step(windows) if isinstance(self.step, Threshold) else windows


class Polynomials(nn.Module):
    """A polynomial for each channel, from windows ``(groups, pixels, W)`` to ``(channels, W)``.

    Attributes:
        monomials: ``(T, degree)``; the rows of ``variables`` that each monomial multiplies.
        coefficients: ``(groups, channels of a group, T)``.
    """

    monomials: Tensor
    coefficients: Tensor

    def __init__(self, variables: Variables, monomials: Tensor, coefficients: Tensor) -> None:
        super().__init__()
        used = coefficients.any(0).any(0)
        used[0] = True  # so that there is a term even where all outputs are zero
        self.variables = variables
        self.register_buffer("monomials", monomials[used])
        self.register_buffer("coefficients", coefficients[..., used].to(variables.centre))

    @property
    def size(self) -> int:
        """How many coefficients are not zero."""
        return int(self.coefficients.count_nonzero())

    @property
    def degree(self) -> int:
        """The highest degree of any term."""
        return int(self.monomials.count_nonzero(1).max())

    def forward(self, windows: Tensor) -> Tensor:
        size = math.ceil(_VALUES_AT_ONCE / (len(windows) * len(self.monomials)))
        parts = self.variables(windows).split(size, 2)
        values = [self.coefficients @ _products(part, self.monomials) for part in parts]
        return torch.cat(values, 2).flatten(0, 1)


class PolynomialFits:
    """The least-squares polynomials of each size, for one layer's ``Response``."""

    def __init__(self, response: Response, step: PixelMap | None) -> None:
        sample = response.sample(_FITTED_WINDOWS)
        windows = sample.windows[:, :, 0].mT
        self._variables, self._plain = Variables(step, windows), Variables(None, windows)
        self._windows, self._monomials = windows, _monomials(windows.shape[1])
        self._targets = sample.outputs[..., 0].double().unflatten(0, (len(windows), -1))
        rows = self._variables(windows).double()
        self._selections = [
            _Selection(_products(own[None], self._monomials)[0].numpy(), targets.numpy())
            for own, targets in zip(rows, self._targets, strict=True)
        ]

    def linear(self) -> Polynomials:
        """A weight for each pixel and a bias, which is an ordinary convolution or dense layer."""
        rows = self._plain(self._windows).double()
        fit = torch.linalg.lstsq(rows.mT, self._targets.mT, rcond=1e-7, driver="gelsd")
        return Polynomials(self._plain, torch.arange(rows.shape[1])[:, None], fit.solution.mT)

    def sparse(self, terms: int) -> Polynomials:
        """A constant and at most this many other terms for each channel."""
        chosen = [selection.coefficients(terms) for selection in self._selections]
        return Polynomials(self._variables, self._monomials, torch.tensor(np.array(chosen)))


def _monomials(pixels: int) -> Tensor:
    """``(T, degree)``; all up to some degree, the constant first. Variable 0 is the number 1."""
    degree = 2 if math.comb(pixels + 2, 2) <= _MOST_QUADRATICS else 1
    while degree < _HIGHEST_DEGREE and math.comb(pixels + degree + 1, pixels) <= _MOST_MONOMIALS:
        degree += 1
    return torch.tensor(list(itertools.combinations_with_replacement(range(pixels + 1), degree)))


def _products(variables: Tensor, monomials: Tensor) -> Tensor:
    """``(groups, T, W)``; the value of each monomial. Those that start alike share that work."""
    count = variables.shape[1]
    values, places = variables, monomials[:, 0]
    for rows in monomials.T[1:]:
        pairs, places = torch.unique(count * places + rows, return_inverse=True)
        values = values.index_select(1, pairs // count) * variables.index_select(1, pairs % count)
    return values.index_select(1, places)


class _Selection:
    """Least squares on a growing set of features. Each added one lowers the error most."""

    def __init__(self, features: np.ndarray, targets: np.ndarray) -> None:
        self._means, self._target_means = features.mean(1), targets.mean(1)
        centred = features - self._means[:, None]
        self._norms = np.linalg.norm(centred, axis=1)
        self._norms[self._norms < 1e-9] = np.inf  # what never varies is left to the constant
        centred /= self._norms[:, None]
        self._gram, self._overlaps = centred @ centred.T, targets @ centred.T
        # With nearly as many terms as windows, a fit would only repeat them.
        most = min(MAX_TERMS, features.shape[1] // 2)
        self._orders = [self._order(overlaps, most) for overlaps in self._overlaps]

    def coefficients(self, terms: int) -> np.ndarray:
        """``(targets, features)``, with this many besides the first, which is the constant."""
        found = np.zeros_like(self._overlaps)
        for row, order, overlaps in zip(found, self._orders, self._overlaps, strict=True):
            chosen = order[:terms]
            row[chosen] = np.linalg.solve(self._gram[np.ix_(chosen, chosen)], overlaps[chosen])
        found /= self._norms
        found[:, 0] = self._target_means - found @ self._means
        return found

    def _order(self, overlaps: np.ndarray, most: int) -> list[int]:
        """Gram-Schmidt, which takes each chosen feature out of the others and of the target."""
        order, directions = list[int](), np.zeros((most, len(overlaps)))
        squared_lengths = self._gram.diagonal()
        for step in range(most):
            is_new = squared_lengths > _DEPENDENT
            gains = np.where(is_new, overlaps**2 / squared_lengths.clip(_DEPENDENT), 0)
            best = int(gains.argmax())
            if gains[best] < _NO_GAIN:
                break
            length = math.sqrt(squared_lengths[best])
            directions[step] = (self._gram[best] - directions[:, best] @ directions) / length
            overlaps = overlaps - directions[step] * overlaps[best] / length
            squared_lengths = squared_lengths - directions[step] ** 2
            order.append(best)
        return order
