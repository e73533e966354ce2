"""Filters that pool all their qubits into one, as in the melanoma study."""

import math

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import RXGate
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn._checks import check_count
from qiskit_qccnn.circuits.encodings import angle_encoding
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.limits import check_gates


def pooling_tree(num_qubits: int) -> list[tuple[int, int]]:
    """The (source, sink) pairs that pool ``num_qubits`` qubits into the last one.

    Neighbours are paired, each onto the later one, and the survivors are paired again. Where their
    number is odd, the first of them waits, and joins at the end.

    Example:
        >>> pooling_tree(5)
        [(1, 2), (3, 4), (2, 4), (0, 4)]
    """
    alive, waiting = list(range(num_qubits)), []
    pairs: list[tuple[int, int]] = []
    while len(alive) > 1:
        if len(alive) % 2:
            waiting.append(alive.pop(0))
        pairs += zip(alive[::2], alive[1::2], strict=True)
        alive = alive[1::2]
    return pairs + [(source, num_qubits - 1) for source in reversed(waiting)]


def simple_pooling_circuit(num_inputs: int, *, scale: float = math.pi) -> FilterCircuit:
    """``RX(scale * x)`` on each qubit, then a tree of CRZ and CRX pairs (after Oh et al. 2020).

    The one output is ⟨Z⟩ of the tree's final target. The default scale suits pixels in [0, 1].

    Example:
        >>> simple_pooling_circuit(4)
        FilterCircuit(qubits=4, inputs=4, weights=6, outputs=1)
    """
    check_gates(check_count("num_inputs", num_inputs, 2))
    inputs = ParameterVector("x", num_inputs)
    weights = ParameterVector("w", 2 * (num_inputs - 1))
    circuit, unused = angle_encoding(inputs, scale, gate=RXGate), iter(weights)
    for source, sink in pooling_tree(num_inputs):
        circuit.crz(next(unused), source, sink)
        circuit.crx(next(unused), source, sink)
    return _read_last_qubit(circuit, inputs, weights)


def pooling_circuit(num_inputs: int, *, scale: float = math.pi / 4) -> FilterCircuit:
    """The full melanoma filter: each pixel turns a pair of qubits, then a tree pools them.

    Pixels go in order to the pairs (0, 1), (2, 3), …, then (1, 2), (3, 4), …, and the last to
    (n - 1, 0). Each turns RX, RY and RZ on both qubits, then RXX, RYY and RZZ, by ``scale * x``.
    A pooling piece has six weights: RX, RY and RZ on the source, then on the sink. A CNOT follows,
    and the sink's three are undone. The one output is ⟨Z⟩ of the last qubit.

    Example:
        >>> pooling_circuit(16)
        FilterCircuit(qubits=16, inputs=16, weights=90, outputs=1)
    """
    check_gates(check_count("num_inputs", num_inputs, 2))
    inputs = ParameterVector("x", num_inputs)
    weights = ParameterVector("w", 6 * (num_inputs - 1))
    circuit = QuantumCircuit(num_inputs)
    rotations = circuit.rx, circuit.ry, circuit.rz
    last = num_inputs - 1
    for x, first in zip(inputs, [*range(0, last, 2), *range(1, last, 2), last], strict=True):
        pair = [first, (first + 1) % num_inputs]
        for rotate in rotations:
            rotate(scale * x, pair)
        for couple in circuit.rxx, circuit.ryy, circuit.rzz:
            couple(scale * x, *pair)
    for piece, (source, sink) in enumerate(pooling_tree(num_inputs)):
        own = weights[6 * piece : 6 * piece + 6]
        turns = list(zip(rotations * 2, own, [source] * 3 + [sink] * 3, strict=True))
        for rotate, weight, qubit in turns:
            rotate(weight, qubit)
        circuit.cx(source, sink)
        for rotate, weight, qubit in reversed(turns[3:]):
            rotate(-weight, qubit)
    return _read_last_qubit(circuit, inputs, weights)


def _read_last_qubit(
    circuit: QuantumCircuit, inputs: ParameterVector, weights: ParameterVector
) -> FilterCircuit:
    last = SparsePauliOp("Z" + "I" * (circuit.num_qubits - 1))
    return FilterCircuit(circuit, inputs, weights, last)
