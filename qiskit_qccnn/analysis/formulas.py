"""A sum of products of the pixels' functions, which is evaluated from its own printed text."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits.pixel_maps import NEGLIGIBLE

_CANDIDATES = 256
"""The largest terms on some windows are sought among this many with the largest coefficients."""

_TERMS_AT_ONCE = 256

_SHIFTED_WAVE = re.compile(r"(?:cos|sin)\((.+ [+-] [\d.e-]+)\)")

_OPERATORS: dict[type, Callable] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True, eq=False)
class Formula:
    """One channel of a layer, as ``constant + Σ coefficient × factor × factor…``.

    ``str(formula)`` is a Python expression in NumPy's functions and the pixels ``x0``, ``x1``, ….
    Calling it with windows ``(N, pixels)`` gives its ``N`` values.

    Attributes:
        num_pixels: How many pixels a window has.
        constant: What is added to the terms.
        coefficients: ``(T,)``; one for each term, the largest first.
        terms: The factors of each term, as text.
        normalised: Whether the terms are divided by the sum of the squared pixels, as in amplitude
            encoding. A window of zeros then counts as ``[1, 0, …, 0]``.
    """

    num_pixels: int
    constant: float
    coefficients: np.ndarray
    terms: tuple[tuple[str, ...], ...]
    normalised: bool = False

    def __len__(self) -> int:
        return len(self.terms)

    def __call__(self, windows: ArrayLike) -> np.ndarray:
        pixels = self._checked(windows)
        values = np.full(len(pixels), self.constant)
        for part in self._term_values(pixels):
            values += part.sum(0)
        return values

    def __str__(self) -> str:
        terms = self.spelt_terms(9)
        if self.normalised and terms:
            squares = " + ".join(f"x{place}**2" for place in range(self.num_pixels))
            terms = [f"+ ({' '.join(terms).removeprefix('+ ')})/({squares})"]
        if self.constant or not terms:
            terms.insert(0, f"{self.constant:.9g}")
        return " ".join(terms).removeprefix("+ ")

    @property
    def shifted_angles(self) -> set[str]:
        """The arguments of those of its sines and cosines that have a phase."""
        factors = {factor for factors in self.terms for factor in factors}
        return {match[1] for factor in factors if (match := _SHIFTED_WAVE.fullmatch(factor))}

    def spelt_terms(self, digits: int) -> list[str]:
        """Each term with its sign, and its coefficient to this many digits."""
        return [
            f"{'-' if coefficient < 0 else '+'} {abs(coefficient):.{digits}g}*{'*'.join(factors)}"
            for coefficient, factors in zip(self.coefficients, self.terms, strict=True)
        ]

    def largest(self, windows: ArrayLike, count: int = 5) -> tuple[Self, list[float]]:
        """The few terms that explain most on these windows, and the share of the variance so far.

        Each step adds the term that leaves the least variance unexplained. Terms can cancel each
        other, so the share can fall for a step; the list ends where it is highest. The terms keep
        their coefficients, and the mean of the others is added to the constant.
        """
        pixels, count = self._checked(windows), check_count("count", count)
        values = self(pixels)
        candidates = self.only(list(range(min(len(self), _CANDIDATES))))
        centred = np.vstack([np.zeros((0, len(pixels))), *candidates._term_values(pixels)])
        centred -= centred.mean(1, keepdims=True)
        residual, variance = values - values.mean(), values.var()
        sizes = centred.var(1)
        chosen: list[int] = []
        shares: list[float] = []
        while len(chosen) < min(count, len(candidates)) and residual.var() > NEGLIGIBLE**2:
            left = residual.var() + sizes - 2 * centred @ residual / len(pixels)
            left[chosen] = np.inf
            best = int(left.argmin())
            residual = residual - centred[best]
            chosen.append(best)
            shares.append(float(1 - left[best] / variance))
        kept = int(np.argmax([0, *shares]))
        return self.only(chosen[:kept]).with_mean(values.mean(), pixels), shares[:kept]

    def with_mean(self, mean: float, windows: ArrayLike) -> Self:
        """The formula with the constant that gives it this mean on these windows."""
        shift = float(mean - self(windows).mean())
        return replace(self, constant=self.constant + shift) if abs(shift) > NEGLIGIBLE else self

    def only(self, places: list[int]) -> Self:
        """The formula with just the terms at these places."""
        terms = tuple(self.terms[place] for place in places)
        return replace(self, coefficients=self.coefficients[places], terms=terms)

    def _checked(self, windows: ArrayLike) -> np.ndarray:
        pixels = np.array(np.asarray(windows), dtype=float)
        if pixels.ndim != 2 or pixels.shape[1] != self.num_pixels or not len(pixels):
            raise InputError(
                f"windows must have the shape (N, {self.num_pixels}), got {pixels.shape}."
            )
        if self.normalised:
            pixels[abs(pixels).max(1) <= NEGLIGIBLE, 0] = 1
            pixels /= np.linalg.norm(pixels, axis=1, keepdims=True)
        return pixels

    def _term_values(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        """``(terms, windows)``, a few terms at a time."""
        texts = {factor for factors in self.terms for factor in factors}
        table = {text: _evaluate(ast.parse(text, mode="eval").body, pixels) for text in texts}
        for start in range(0, len(self), _TERMS_AT_ONCE):
            part = slice(start, start + _TERMS_AT_ONCE)
            values = np.repeat(self.coefficients[part, None], len(pixels), 1)
            for row, factors in zip(values, self.terms[part], strict=True):
                for factor in factors:
                    row *= table[factor]
            yield values


def _evaluate(node: ast.expr, pixels: np.ndarray) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return pixels[:, int(name.removeprefix("x"))]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, pixels)
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left, pixels), _evaluate(right, pixels))
        case ast.Compare(left=left, ops=[ast.GtE()], comparators=[right]):
            return _evaluate(left, pixels) >= _evaluate(right, pixels)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return getattr(np, name)(*(_evaluate(each, pixels) for each in arguments))
    raise SyntaxError(ast.dump(node))
