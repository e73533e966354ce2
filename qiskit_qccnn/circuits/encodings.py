"""Circuits that write a window into qubits."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from numpy import pi
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import RXGate, RYGate, RZGate

from qiskit_qccnn.circuits.limits import check_angle_table


def angle_encoding(inputs: Sequence[Parameter], scale: float, *, gate: type) -> QuantumCircuit:
    """Turn qubit ``i`` by ``scale * inputs[i]`` with the one-qubit rotation ``gate``."""
    circuit = QuantumCircuit(len(inputs))
    for qubit, x in enumerate(inputs):
        circuit.append(gate(scale * x), [qubit])
    return circuit


def higher_order_encoding(inputs: Sequence[Parameter], scale: float) -> QuantumCircuit:
    """H and ``RZ(scale * x_i)`` on each qubit, then ``RZZ(scale * x_i * x_j)`` on each pair."""
    terms = len(inputs) * (len(inputs) + 1) // 2  # the pixels, and the product of each pair
    check_angle_table(terms, terms)
    circuit = QuantumCircuit(len(inputs))
    circuit.h(circuit.qubits)
    circuit.compose(angle_encoding(inputs, scale, gate=RZGate), inplace=True)
    for i, j in itertools.combinations(range(len(inputs)), 2):
        circuit.rzz(scale * inputs[i] * inputs[j], i, j)
    return circuit


def threshold_encoding(bits: Sequence[Parameter], scale: float) -> QuantumCircuit:
    """Flip each qubit whose bit is 1. ``scale`` has no effect."""
    return angle_encoding(bits, pi, gate=RXGate)


def amplitude_encoding(angles: Sequence[Parameter], scale: float) -> QuantumCircuit:
    """The gates of Möttönen's state preparation, for the angles that ``Amplitudes`` computes.

    Qubit 0 holds the most significant bit of a pixel's index. ``scale`` has no effect, because the
    window is normalised.
    """
    circuit = QuantumCircuit((len(angles) // 2).bit_length())
    remaining = iter(angles)
    for gate, target in itertools.product([RYGate, RZGate], range(circuit.num_qubits)):
        for step in range(1, 2**target + 1):
            circuit.append(gate(next(remaining)), [target])
            if target:
                # The control is the bit that changes at this step of a cyclic Gray code.
                circuit.cx(max(target - (step & -step).bit_length(), 0), target)
    return circuit


ENCODINGS: dict[str, Callable[[Sequence[Parameter], float], QuantumCircuit]] = {
    "rx": partial(angle_encoding, gate=RXGate),
    "ry": partial(angle_encoding, gate=RYGate),
    "higher_order": higher_order_encoding,
    "amplitude": amplitude_encoding,
    "threshold": threshold_encoding,
}
