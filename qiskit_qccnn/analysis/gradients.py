"""Whether a circuit will train: the variance of its gradients, and how that falls with size."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from qiskit.circuit import ParameterVector

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.analysis.sampling import ANGLES, PIXELS, Circuit, Seed, Values, as_filter
from qiskit_qccnn.analysis.slopes import scaled_slopes
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.filter import check_filter

REPEATS = 1, 2, 4, 8
"""How many times over a circuit is run, to make it deeper."""

WINDOW_SIZES = 2, 4, 6, 8, 16, 32
MOST_QUBITS = 8
"""A circuit is built for each of those sizes in turn, until it is this wide."""

SCALING_SAMPLES = 200

_ROUNDING = 1e-22
"""A variance below this is that of a slope which is zero everywhere."""


class ScalingPoint(NamedTuple):
    """The ``typical_variance`` of a circuit of this width, when it is run ``repeats`` times."""

    qubits: int
    repeats: int
    variance: float


def gradient_variance(
    circuit: Circuit,
    *,
    samples: int = 5000,
    inputs: Values = PIXELS,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> np.ndarray:
    """The variance of each output's derivative by each weight, as ``(outputs, weights)``.

    It is taken over random weights, each set with a random window. If it falls exponentially with
    the number of qubits, the circuit has a barren plateau.

    Args:
        circuit: A filter, or a plain circuit, all of whose parameters then count as weights.
        samples: The number of draws.
        inputs: A range ``(low, high)``, or windows ``(N, num_inputs)`` to draw from.
        weights: A range, or weights ``(N, P)``. Exactly ``samples`` of them are used in order.
        seed: A seed or a generator.
        max_seconds: Refuse at once if the estimated time is longer.

    Example:
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.ry(Parameter("w"), 0)
        >>> gradient_variance(circuit).round(1)  # that of -sin(w)
        array([[0.5]])
    """
    circuit, samples = as_filter(circuit), check_count("samples", samples, 2)
    sums = torch.zeros(circuit.num_weights, circuit.num_outputs, dtype=torch.float64)
    squares = torch.zeros_like(sums)
    for _, slopes in scaled_slopes(circuit, samples, 1, inputs, weights, seed, max_seconds):
        sums += slopes.sum((0, 3))
        squares += slopes.square().sum((0, 3))
    variances = (squares - sums.square() / samples).clamp(min=0) / (samples - 1)
    # Those slopes are of outputs that were scaled from their bounds to [-1, 1].
    low, high = circuit.bounds
    return variances.numpy().T * ((high - low)[:, None] / 2) ** 2


def typical_variance(variances: np.ndarray) -> float:
    """The mean of a ``gradient_variance``, over the weights that reach each output."""
    reaching = variances[variances > _ROUNDING]
    return float(reaching.mean()) if reaching.size else 0.0


def gradient_scaling(
    circuit: FilterCircuit,
    build: Callable[[int], FilterCircuit] | None = None,
    *,
    inputs: tuple[float, float] = PIXELS,
    seed: int = 0,
    max_seconds: float | None = 10,
) -> list[ScalingPoint]:
    """The typical gradient variance of a circuit and of its wider and deeper relatives.

    A deeper relative is the whole circuit several times over, with new weights each time.

    Args:
        circuit: A filter.
        build: Makes the same kind of filter for a number of pixels. Without it, only depth varies.
        inputs: The range of the pixels.
        seed: Seeds the draws.
        max_seconds: The estimated time for all. A relative that needs over its share is left out.
    """
    check_filter(circuit)
    family = {each.num_qubits: each for each in _relatives(build)} if build else {}
    family[circuit.num_qubits] = circuit
    share = max_seconds and max_seconds / len(family)
    points = []
    for qubits, member in sorted(family.items()):
        for repeats in REPEATS:
            try:
                variances = gradient_variance(
                    repeated(member, repeats),
                    samples=SCALING_SAMPLES,
                    inputs=inputs,
                    seed=seed,
                    max_seconds=share and share * repeats / sum(REPEATS),
                )
            except InputError:  # It is too slow or too large, and deeper ones are more so.
                break
            if variance := typical_variance(variances):
                points.append(ScalingPoint(qubits, repeats, variance))
    return points


def fall_per_qubit(points: list[ScalingPoint], repeats: int) -> float | None:
    """By what factor each further qubit divides the variance, in a fit to three widths or more."""
    own = [point for point in points if point.repeats == repeats]
    if len(own) < 3:
        return None
    slope, _ = np.polyfit([p.qubits for p in own], np.log([p.variance for p in own]), 1)
    return math.exp(-slope)


def repeated(circuit: FilterCircuit, times: int) -> FilterCircuit:
    """The filter that runs this one's gates several times, with weights of their own each time."""
    if times == 1:
        return circuit
    once = circuit.circuit
    inputs = ParameterVector("repeated_x", len(circuit.input_params))
    weights = ParameterVector("repeated_w", times * circuit.num_weights)
    whole, unused = once.copy_empty_like(), iter(weights)
    whole.global_phase = 0
    for _ in range(times):
        names = dict(zip(circuit.input_params, inputs, strict=True))
        names |= {weight: next(unused) for weight in circuit.weight_params}
        whole.compose(once.assign_parameters(names, strict=False), inplace=True)
    return FilterCircuit(
        whole,
        inputs,
        weights,
        circuit.observables or None,
        probabilities=circuit.probabilities,
        pixel_map=circuit.pixel_map,
    )


def _relatives(build: Callable[[int], FilterCircuit]) -> Iterator[FilterCircuit]:
    for pixels in WINDOW_SIZES:
        try:
            circuit = build(pixels)
        except InputError:  # Not every circuit can be made for every size.
            continue
        yield circuit
        if circuit.num_qubits >= MOST_QUBITS:
            return
