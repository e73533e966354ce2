"""What a layer computes, as an exact formula in the pixels of a window."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.analysis.formulas import Formula
from qiskit_qccnn.analysis.fourier import NULL, fourier_spectrum
from qiskit_qccnn.analysis.sampling import check_time, columns
from qiskit_qccnn.circuits import Amplitudes, FilterCircuit, Threshold
from qiskit_qccnn.circuits.measurements import Z_TO_PROBABILITIES, map_bits
from qiskit_qccnn.circuits.patterns import Patterns
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.simulator import Simulator

MAX_TERMS = 2**16
"""The most terms in the formula of one channel."""

_NEGLIGIBLE_TERM = 1e-11


def closed_form(layer: QuantumLayer, *, max_seconds: float | None = None) -> list[Formula]:
    """A formula for each of the layer's channels, at its present weights and without noise.

    With angle encoding it is a sum of products of sines and cosines. With threshold encoding it is
    a polynomial in the pixels' signs, and with amplitude encoding a ratio of two quadratics.

    Args:
        layer: Any quantum layer.
        max_seconds: Refuse at once if the estimated time is longer.

    Raises:
        InputError: If the filter has no such formula, or one with too many terms.

    Example:
        >>> from qiskit_qccnn import QuantumLinear
        >>> layer = QuantumLinear(1, 1, dtype=torch.float64)
        >>> _ = torch.nn.init.constant_(layer.weight, 0.5)
        >>> print(*closed_form(layer)[0].spelt_terms(3))
        + 1*cos(0.785398163*x0 + 0.5)
    """
    if not isinstance(layer, QuantumLayer):
        raise TypeError(f"layer must be a quantum layer, got {type(layer).__name__}.")
    circuit, weights = layer.circuit, layer.weight.detach().double().cpu().numpy()
    step = circuit.pixel_map
    if step is None:
        formulas = list(_in_waves(circuit, weights, max_seconds))
    elif type(step) is Threshold:
        formulas = list(_in_signs(circuit, step, weights, max_seconds))
    elif type(step) is Amplitudes:
        formulas = list(_in_products(circuit, weights, max_seconds))
    else:
        raise InputError(f"No formula is known for the pixel map {type(step).__name__}.")
    if layer.bias is None:
        return formulas
    pairs = zip(formulas, layer.bias.tolist(), strict=True)
    return [replace(formula, constant=formula.constant + own) for formula, own in pairs]


def _in_waves(
    circuit: FilterCircuit, weights: np.ndarray, max_seconds: float | None
) -> Iterator[Formula]:
    share = max_seconds and max_seconds / len(weights)
    for row in weights:
        spectrum = fourier_spectrum(
            circuit, multivariate=True, samples=1, weights=row[None], max_seconds=share
        )
        variables = [
            name.replace("·", "*").replace("div(", "divide(") for name in spectrum.variables
        ]
        for coefficients in spectrum.coefficients[0]:
            present = abs(coefficients) > NULL
            yield _as_products(
                circuit.num_inputs, variables, spectrum.frequencies[present], coefficients[present]
            )


def _as_products(
    num_pixels: int, variables: list[str], frequencies: np.ndarray, coefficients: np.ndarray
) -> Formula:
    """``Σ c exp(i ω·v)`` as a sum of products, with a cosine or a sine for each variable."""
    rates = [np.union1d([0], abs(column).round(10)) for column in frequencies.T]
    # Each axis runs from its most negative rate, through zero, to its most positive.
    axes = [np.concatenate([-own[:0:-1], own]) for own in rates]
    places = tuple(map(np.searchsorted, axes, frequencies.T.round(10), strict=True))
    series = np.zeros([len(axis) for axis in axes], complex)
    series[places] = coefficients
    for axis, own in enumerate(rates):
        # The axis becomes: the constant, the cosine of each rate, and the sine of each rate.
        falling, constant, rising = np.split(series, [len(own) - 1, len(own)], axis)
        falling = np.flip(falling, axis)
        series = np.concatenate([constant, rising + falling, 1j * (rising - falling)], axis)
    table, names = series.real.copy(), []
    for axis, (variable, own) in enumerate(zip(variables, rates, strict=True)):
        waves = np.moveaxis(table, axis, 0)[1:]
        cosines, sines = np.split(waves, 2)
        angles = []
        for place, rate in enumerate(own[1:]):
            pairs = cosines[place] - 1j * sines[place]
            phase = _best_phase(pairs)
            shifted = pairs * np.exp(-1j * phase)
            cosines[place], sines[place] = shifted.real, -shifted.imag
            angles.append(f"{rate:.9g}*{variable}{_plus(phase)}")
        names.append(["", *(f"{wave}({angle})" for wave in ("cos", "sin") for angle in angles)])
    return _formula(num_pixels, table, names)


def _best_phase(pairs: np.ndarray) -> float:
    """The shift that puts as much as possible into one wave of a pair, which saves most terms."""
    doubled = np.sum(pairs**2)
    if abs(doubled.imag) <= _NEGLIGIBLE_TERM * np.sum(abs(pairs) ** 2):
        return 0.0  # a plain cosine or sine does as well
    return float(np.angle(doubled)) / 2


def _plus(phase: float) -> str:
    if not phase:
        return ""
    return f" {'-' if phase < 0 else '+'} {abs(phase):.9g}"


def _in_signs(
    circuit: FilterCircuit, step: Threshold, weights: np.ndarray, max_seconds: float | None
) -> Iterator[Formula]:
    count = step.num_pixels
    _check_terms(2**count)
    values = _outputs(circuit, Patterns(step).nodes.array[0].T, weights, max_seconds)
    # From the values at a bit of 0 and of 1, to their mean and half of the first minus the second.
    coefficients = map_bits([Z_TO_PROBABILITIES] * count, values)
    names = [["", f"where(x{place} >= {step.threshold!r}, -1, 1)"] for place in range(count)]
    for own in coefficients:
        yield _formula(count, own.reshape([2] * count).T, names)


def _in_products(
    circuit: FilterCircuit, weights: np.ndarray, max_seconds: float | None
) -> Iterator[Formula]:
    """A state that is linear in the window gives outputs that are quadratic in it."""
    count, pixels = circuit.num_inputs, np.eye(circuit.num_inputs)
    pairs = list(itertools.combinations(range(count), 2))
    _check_terms(count + len(pairs))
    trials = np.random.default_rng(0).normal(size=(4, count))
    windows = np.vstack([pixels, *(pixels[i] + pixels[j] for i, j in pairs), trials])
    terms = (*((f"x{i}**2",) for i in range(count)), *((f"x{i}", f"x{j}") for i, j in pairs))
    for values in _outputs(circuit, windows, weights, max_seconds):
        squares, sums, expected = np.split(values, [count, len(terms)])
        products = [
            2 * own - squares[i] - squares[j] for own, (i, j) in zip(sums, pairs, strict=True)
        ]
        # The squares add up to 1, so what they have in common is a constant.
        common = float(statistics.median_low(squares))
        formula = _sorted(
            Formula(count, common, np.append(squares - common, products), terms, True)
        )
        if not np.allclose(formula(trials), expected, rtol=0, atol=1e-7):
            raise InputError("Amplitude encoding has a formula only if it uploads a window once.")
        yield formula


def _outputs(
    circuit: FilterCircuit, windows: np.ndarray, weights: np.ndarray, max_seconds: float | None
) -> np.ndarray:
    """``(channels, windows)``."""
    simulator = Simulator(circuit.measurements, circuit.angles)
    check_time(simulator.nanoseconds(len(weights) * len(windows)), max_seconds)
    with torch.no_grad():
        return simulator(columns(windows), torch.tensor(weights)[..., None]).flatten(0, 1).numpy()


def _formula(num_pixels: int, table: np.ndarray, names: Sequence[Sequence[str]]) -> Formula:
    """The sum of a ``table``'s entries, each times the factors that its indices name."""
    present = abs(table) > _NEGLIGIBLE_TERM
    origin = (0,) * table.ndim
    constant = float(table[origin]) if present[origin] else 0.0
    present[origin] = False
    _check_terms(int(present.sum()))
    terms = tuple(
        tuple(own[place] for own, place in zip(names, index, strict=True) if place)
        for index in np.argwhere(present).tolist()
    )
    return _sorted(Formula(num_pixels, constant, table[present], terms))


def _sorted(formula: Formula) -> Formula:
    """The formula with its largest coefficients first, and without those that are zero."""
    sizes = abs(formula.coefficients)
    order = np.argsort(-sizes.round(9), kind="stable")
    return formula.only(order[sizes[order] > _NEGLIGIBLE_TERM].tolist())


def _check_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"A channel's formula would have about 10^{round(math.log10(count))} terms, and the "
            f"limit is {MAX_TERMS:,}."
        )
