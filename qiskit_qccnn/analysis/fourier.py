"""A circuit's outputs as a Fourier series in its inputs."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import scipy
import torch

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.analysis.sampling import (
    ANGLES,
    PIXELS,
    Circuit,
    Seed,
    Values,
    as_filter,
    check_time,
    columns,
    draw,
    generator,
    planned_once,
)
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.expressions import Sum, Term, read_expressions
from qiskit_qccnn.circuits.lowering import lower
from qiskit_qccnn.simulator import Simulator

MAX_COEFFICIENTS = 2**25
"""The most nodes × outputs × samples in an exact spectrum, which is 512 MiB of coefficients."""

NULL = 1e-12
"""A coefficient that never exceeds this in size is zero."""

_NANOSECONDS_AT_ONCE = 3e7

_Summands = list[tuple[tuple[str, ...], float]]
"""A sum of products, each as the names of its factors and a number."""


@dataclass(frozen=True)
class Spectrum:
    """The outputs as ``Σ c · exp(i ω·v)``, with only the frequencies ``ω`` that occur.

    Attributes:
        variables: The names of the ``v``: the pixels, and any products or functions of them that
            turn gates.
        units: ``(V,)``; the slowest rate at which each variable turns a gate, in radians.
        frequencies: ``(M, V)``; the ``ω``, in radians for each unit of a variable.
        coefficients: ``(samples, outputs, M)``; the ``c`` for each draw of the weights.
        weights: ``(samples, P)``; those draws.
    """

    variables: tuple[str, ...]
    units: np.ndarray
    frequencies: np.ndarray
    coefficients: np.ndarray
    weights: np.ndarray

    @property
    def orders(self) -> np.ndarray:
        """``(M, V)``; the frequencies as multiples of ``units``."""
        return (self.frequencies / self.units).round(9)

    @property
    def degrees(self) -> dict[str, float]:
        """The highest order of each variable."""
        return dict(zip(self.variables, self.orders.max(0, initial=0).tolist(), strict=True))


def fourier_coefficients(
    circuit: Circuit,
    *,
    samples: int = 100,
    points: int = 21,
    interval: tuple[float, float] = PIXELS,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> np.ndarray:
    """Coefficients by the procedure of Monnet et al., as ``(samples, outputs, points // 2 + 1)``.

    Every pixel takes the same value, at ``points`` evenly spaced places on ``interval``. The
    outputs go through a real FFT, divided by ``points``. The interval is seldom a period, so most
    of these coefficients are leakage; ``fourier_spectrum`` gives the frequencies that exist.

    Args:
        circuit: A filter.
        samples: The number of draws of the weights.
        points: The number of inputs.
        interval: The first and the last input.
        weights: A range ``(low, high)``, or weights ``(N, P)`` to draw from.
        seed: A seed or a generator.
        max_seconds: Refuse at once if the estimated time is longer.
    """
    circuit = _with_inputs(circuit)
    if np.shape(interval) != (2,) or not -math.inf < interval[0] < interval[1] < math.inf:
        raise InputError(f"interval must be a finite range (low, high), got {interval}.")
    line = np.linspace(*interval, check_count("points", points, 2))
    draws = _draw_weights(circuit, weights, samples, seed)
    windows = np.tile(line[:, None], circuit.num_inputs)
    values = _outputs(circuit, circuit.angles, windows, draws, max_seconds)
    return np.fft.rfft(values, norm="forward")


def fourier_spectrum(
    circuit: Circuit,
    *,
    multivariate: bool = False,
    samples: int = 100,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> Spectrum:
    """The exact Fourier series of the outputs, for random weights.

    A rotation by ``a·v`` adds a frequency of ``-a``, 0 or ``a`` in ``v``. That bounds the series,
    so an FFT over whole periods finds it without leakage. A product of pixels, as in higher-order
    encoding, is periodic in no pixel, and is a variable of its own.

    Args:
        circuit: A filter.
        multivariate: Let each pixel vary separately, instead of all taking one value ``x``.
        samples: The number of draws of the weights.
        weights: A range ``(low, high)``, or weights ``(N, P)`` to draw from.
        seed: A seed or a generator.
        max_seconds: Refuse at once if the estimated time is longer.

    Raises:
        InputError: If the circuit has no fixed frequencies, or more than can be held.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> fourier_spectrum(reuploading_circuit(4, encoding="ry", layers=2)).degrees
        {'x': 8.0}
    """
    circuit = _with_inputs(circuit)
    axes, rates, angles = _plan(circuit, multivariate)
    sizes = [2 * axis.degree + 1 for axis in axes]
    draws = _draw_weights(circuit, weights, samples, seed)
    if (count := math.prod(sizes)) * circuit.num_outputs * samples > MAX_COEFFICIENTS:
        raise InputError(
            f"The series could have about 10^{round(math.log10(count))} terms. For these outputs "
            f"and samples the limit is {MAX_COEFFICIENTS // (circuit.num_outputs * samples):,}."
        )
    steps = np.indices(sizes).reshape(len(sizes), count).T
    values = _outputs(circuit, angles, 2 * np.pi * steps / sizes, draws, max_seconds)
    shaped = values.reshape(*values.shape[:2], *sizes)
    series = scipy.fft.fftn(shaped, axes=range(2, shaped.ndim), norm="forward")
    degrees = np.array([axis.degree for axis in axes])
    # One step along an axis adds its unit to the frequency in its own variable.
    per_step = np.array([[axis.unit if axis.variable == v else 0 for v in rates] for axis in axes])
    frequencies = np.where(steps > degrees, steps - sizes, steps) @ per_step
    frequencies, coefficients = _merge(frequencies, torch.from_numpy(series).flatten(2))
    units = np.array([min(map(abs, own.values())) for own in rates.values()])
    return Spectrum(tuple(rates), units, frequencies, coefficients, draws)


@dataclass
class _Axis:
    """Gates that ``variable`` turns by whole multiples of ``unit``."""

    variable: str
    unit: float
    multiples: dict[int, int]

    @property
    def degree(self) -> int:
        return sum(map(abs, self.multiples.values()))


@planned_once
def _plan(
    circuit: FilterCircuit, multivariate: bool
) -> tuple[list[_Axis], dict[str, dict[int, float]], AngleMap]:
    """The axes, each variable's rates, and the gate angles as a function of the axes' phases."""
    sums, rates = _separate(circuit, multivariate)
    axes = [axis for variable in rates for axis in _axes(variable, rates[variable])]
    for number, axis in enumerate(axes):
        for angle, multiple in axis.multiples.items():
            sums[angle][Term("input", number)] = multiple
    return axes, rates, AngleMap(sums, len(axes), circuit.num_weights)


@planned_once
def _simulator(circuit: FilterCircuit, angles: AngleMap) -> Simulator:
    return Simulator(circuit.measurements, angles)


def _axes(variable: str, rates: dict[int, float]) -> list[_Axis]:
    """Share a variable's gates among axes; a gate joins one if that takes fewer nodes."""
    axes: list[_Axis] = []
    for angle, rate in sorted(rates.items(), key=lambda item: abs(item[1])):
        for axis in axes:
            multiple = round(rate / axis.unit)
            if abs(rate / axis.unit - multiple) < 1e-12 and abs(multiple) <= 2 * axis.degree + 1:
                axis.multiples[angle] = multiple
                break
        else:
            axes.append(_Axis(variable, abs(rate), {angle: round(rate / abs(rate))}))
    return axes


def _separate(
    circuit: FilterCircuit, multivariate: bool
) -> tuple[list[Sum], dict[str, dict[int, float]]]:
    """Each angle without its inputs, and the rate at which each variable turns each angle."""
    if circuit.pixel_map is not None:
        raise InputError("Threshold and amplitude encoding have no finite Fourier series.")
    sums = read_expressions(lower(circuit.circuit)[1], circuit.input_params, circuit.weight_params)
    found: dict[tuple[str, ...], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for angle, terms in enumerate(sums):
        for term in [term for term in terms if term and "input" in term.sources]:
            if "weight" in term.sources:
                raise InputError("A weight scales an input, so the frequencies are not fixed.")
            factor, names = _factors(term, multivariate)
            found[names][angle] += factor * terms.pop(term)
    rates = {}
    # Single pixels come before products, and x2 before x10.
    for names in sorted(found, key=lambda names: (len(names), [(len(n), n) for n in names])):
        if turned := {angle: rate for angle, rate in found[names].items() if abs(rate) > NULL}:
            rates["·".join(names)] = turned
    if not rates:
        raise InputError("No gate angle changes with the inputs.")
    return sums, rates


def _factors(term: Term | None, multivariate: bool) -> tuple[float, tuple[str, ...]]:
    """A term as a number times named factors, so that equal products get equal names."""
    if term is None:
        return 1.0, ()
    if not term.operands:
        return 1.0, (f"x{term.index}" if multivariate else "x",)
    operands = [_summands(operand, multivariate) for operand in term.operands]
    if term.kind != "mul":
        return 1.0, (f"{term.kind}({', '.join(map(_spelt, operands))})",)
    # An operand of one summand gives up its number. A longer one becomes a factor in brackets.
    factors = [own[0] if len(own) == 1 else ((f"({_spelt(own)})",), 1.0) for own in operands]
    names, numbers = zip(*factors, strict=True)
    return math.prod(numbers), tuple(sorted(chain(*names)))


def _summands(operand: Iterable[tuple[Term | None, float]], multivariate: bool) -> _Summands:
    parts = [(number, *_factors(part, multivariate)) for part, number in operand]
    return sorted((names, number * factor) for number, factor, names in parts)


def _spelt(summands: _Summands) -> str:
    return " + ".join("·".join([f"{number:.12g}", *names]) for names, number in summands)


def _merge(frequencies: np.ndarray, series: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Add up the coefficients of equal frequencies, sort them, and drop those that are zero."""
    _, first, places = np.unique(
        frequencies.round(10), axis=0, return_index=True, return_inverse=True
    )
    merged = series.new_zeros(*series.shape[:2], len(first))
    merged.index_add_(2, torch.from_numpy(places), series)
    present = torch.view_as_real(merged).abs().amax((0, 1)).amax(1).numpy() > NULL
    return frequencies[first[present]], merged.numpy()[..., present]


def _with_inputs(circuit: Circuit) -> FilterCircuit:
    circuit = as_filter(circuit)
    if not circuit.num_inputs:
        raise InputError(
            "A Fourier series needs inputs. Say which parameters they are with "
            "FilterCircuit(circuit, input_params, weight_params)."
        )
    return circuit


def _draw_weights(circuit: FilterCircuit, weights: Values, samples: int, seed: Seed) -> np.ndarray:
    rng = generator(seed)
    return draw("weights", weights, check_count("samples", samples), circuit.num_weights, rng)


def _outputs(
    circuit: FilterCircuit,
    angles: AngleMap,
    windows: np.ndarray,
    draws: np.ndarray,
    max_seconds: float | None,
) -> np.ndarray:
    """``(draws, outputs, windows)``; each draw is a filter, and all see the same windows."""
    simulator = _simulator(circuit, angles)
    nanoseconds = simulator.nanoseconds(len(windows), len(draws))
    check_time(nanoseconds, max_seconds)
    pixels, parts = columns(windows), math.ceil(nanoseconds / _NANOSECONDS_AT_ONCE)
    with torch.no_grad():
        values = [simulator(pixels, w) for w in torch.tensor(draws)[..., None].chunk(parts)]
    return torch.cat(values).numpy()
