"""Metrics of the states that a circuit prepares (Sim et al. 2019)."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from qiskit.circuit.library import UGate
from torch import Tensor

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.analysis.sampling import (
    ANGLES,
    PIXELS,
    Circuit,
    Estimate,
    Seed,
    Values,
    as_filter,
    check_time,
    columns,
    draw,
    generator,
    joint_terms,
    per_window_angles,
    planned_once,
)
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.lowering import Gate
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator.compiled import Compiled
from qiskit_qccnn.simulator.costs import MAX_QUBITS
from qiskit_qccnn.simulator.launch import NANOSECONDS_AN_OPERATION
from qiskit_qccnn.simulator.plan import Plan
from qiskit_qccnn.simulator.translation import Translation
from qiskit_qccnn.simulator.windows import Sliding

_CACHED_AMPLITUDES = 2**17
_FEWEST_AT_ONCE = 16


def expressibility(
    circuit: Circuit,
    *,
    samples: int = 5000,
    bins: int = 75,
    inputs: Values = PIXELS,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> Estimate:
    """How far the circuit's states are from uniformly random ones. Lower is more expressive.

    This is ``KL(P ‖ P_Haar)``, where ``P`` is the histogram of fidelities ``|⟨ψ|φ⟩|²`` between
    pairs of states with independent inputs and weights, and ``P_Haar(F) = (N - 1)(1 - F)^(N - 2)``
    for ``N`` amplitudes. Values compare only at equal ``samples``, ``bins`` and width.

    Args:
        circuit: A filter, or a plain circuit, all of whose parameters then count as weights.
        samples: The number of pairs.
        bins: The number of equal bins on [0, 1].
        inputs: A range ``(low, high)``, or windows ``(N, num_inputs)`` to draw from. A single
            window leaves only the weights to vary.
        weights: Likewise for the weights.
        seed: A seed or a generator.
        max_seconds: Refuse at once if the estimated time is longer.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> print(expressibility(QuantumCircuit(1)))  # an idle qubit gives ln 75
        4.317 ± 0.000
    """
    samples, bins = check_count("samples", samples, 2), check_count("bins", bins, 2)
    states = _States(as_filter(circuit))
    check_time(states.nanoseconds(2 * samples), max_seconds)
    fidelities = torch.cat(
        [
            (part[:, ::2].conj() * part[:, 1::2]).sum(0).abs().square()
            for part in states.draw(2 * samples, inputs, weights, seed)
        ]
    )
    # Rounded, so that a fidelity which lies on the edge of a bin always falls on the same side.
    counts = np.bincount(
        (fidelities.double().numpy() * bins).round(3).astype(int).clip(max=bins - 1)
    )
    filled = np.flatnonzero(counts)
    shares = counts[filled] / samples
    surprises = np.log(shares) - _log_haar(states.num_qubits, bins)[filled]
    divergence = shares @ surprises
    # The second term is what remains of the scatter when the histogram is Haar's own.
    variance = shares @ (surprises - divergence) ** 2 + (len(filled) - 1) / (2 * samples)
    return Estimate(divergence, math.sqrt(variance / samples))


def entangling_capability(
    circuit: Circuit,
    *,
    samples: int = 5000,
    inputs: Values = PIXELS,
    weights: Values = ANGLES,
    seed: Seed = 0,
    max_seconds: float | None = None,
) -> Estimate:
    """The mean Meyer-Wallach measure: 0 for product states, 1 if every qubit is fully entangled.

    For a state it is ``2 (1 - mean of Tr ρ_q²)`` over the reduced states ``ρ_q`` of the qubits.
    The arguments are those of ``expressibility``, with ``samples`` counting single states.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> bell = QuantumCircuit(2)
        >>> _ = bell.h(0), bell.cx(0, 1)
        >>> round(entangling_capability(bell), 9)
        1.0
    """
    samples = check_count("samples", samples, 2)
    states = _States(as_filter(circuit))
    check_time(states.nanoseconds(samples), max_seconds)
    measures = torch.cat([_meyer_wallach(s) for s in states.draw(samples, inputs, weights, seed)])
    measures = measures.double().numpy().round(5).clip(0, 1) + 0.0  # Adding 0 turns -0 into 0.
    return Estimate(measures.mean(), measures.std(ddof=1) / math.sqrt(samples))


@planned_once
class _States:
    """A circuit's final states, up to a fixed change of basis on each qubit.

    Neither fidelity nor entanglement depends on that basis. The simulator drops the gates that
    its measurement cannot see, so every qubit is measured along a skew axis, which sees them all.
    They are in single precision, whose error is far below that of sampling.
    """

    def __init__(self, circuit: FilterCircuit) -> None:
        self._circuit, layout = circuit, circuit.circuit.layout
        own = range(circuit.num_qubits) if layout is None else layout.final_index_layout()
        used = sorted({*own, *(qubit for gate in circuit.gates for qubit in gate.qubits)})
        self.num_qubits = width = len(used)
        gates = [g._replace(qubits=tuple(map(used.index, g.qubits))) for g in circuit.gates]
        gates += [Gate(UGate(1.1234, 0.5678, 0.9123), (qubit,)) for qubit in range(width)]
        everything = Measurement(
            wires=tuple(used),
            gates=tuple(gates),
            qubits=tuple(range(width)),
            bases="Z" * width,
            strings=np.zeros((0, width), bool),
            coefficients=np.zeros((0, 0)),
        )
        if width >= MAX_QUBITS:  # The amplitudes are held twice: as the state, and as outputs.
            raise InputError(f"A state of {width} qubits is too large to simulate.")
        self._angles = per_window_angles(circuit)
        self._plan = Plan(everything, self._angles.affine)

    def nanoseconds(self, count: int) -> float:
        return count * self._plan.operations * 2 * NANOSECONDS_AN_OPERATION

    def draw(self, count: int, inputs: Values, weights: Values, seed: Seed) -> Iterator[Tensor]:
        """Random states as (amplitudes, states), an even number at a time."""
        circuit, rng = self._circuit, generator(seed)
        windows = columns(draw("inputs", inputs, count, circuit.num_inputs, rng))
        angles = columns(draw("weights", weights, count, circuit.num_weights, rng))
        fewest = _FEWEST_AT_ONCE if self.num_qubits <= 18 else 2
        size = max(fewest, _CACHED_AMPLITUDES >> self.num_qubits)
        for parts in zip(windows.split(size, 2), angles.split(size, 2), strict=True):
            terms = joint_terms(circuit, *parts).float()
            flat = self._compiled.forward(
                terms, terms.new_zeros(1, 0), Sliding((1,), (1,), (1,), 1)
            )
            yield torch.complex(flat[0, ::2], flat[0, 1::2])

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(Translation(self._angles).of_final_state(self._plan))


def _log_haar(num_qubits: int, bins: int) -> np.ndarray:
    """The logarithm of each bin's share of Haar fidelities, which itself would underflow."""
    above = (2**num_qubits - 1) * np.log1p(-np.arange(bins) / bins)
    return above + np.log(-np.expm1(np.append(np.diff(above), -np.inf)))


def _meyer_wallach(states: Tensor) -> Tensor:
    """The mean over qubits of ``4 det ρ_q``, which equals ``2 (1 - Tr ρ_q²)``."""
    width = len(states).bit_length() - 1
    populations, conjugates = torch.view_as_real(states).square(), states.conj().resolve_conj()
    populations = populations[..., 0] + populations[..., 1]
    total = torch.zeros_like(populations[0])
    for qubit in reversed(range(width)):
        zero = conjugates.unflatten(0, (-1, 2, 1 << qubit))[:, 0]
        one = states.unflatten(0, (-1, 2, 1 << qubit))[:, 1]
        coherence = (zero * one).sum((0, 1))
        low, high = populations.chunk(2)
        total += low.sum(0) * high.sum(0) - coherence.real.square() - coherence.imag.square()
        populations = low + high
    return 4 * total / width
