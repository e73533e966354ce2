"""Trainable layers of gates. A built-in ansatz is a function here, and a line in ``ANSATZE``."""

from collections.abc import Callable

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

type Ansatz = Callable[[int, int], QuantumCircuit]
"""From the number of qubits and a layer's index to that layer. Its parameters are its weights."""


def basic_layer(num_qubits: int, index: int) -> QuantumCircuit:
    """RX on each qubit, then a ring of CNOTs."""
    layer = QuantumCircuit(num_qubits)
    for qubit, weight in enumerate(ParameterVector("θ", num_qubits)):
        layer.rx(weight, qubit)
    for control in range(num_qubits - 1):
        layer.cx(control, control + 1)
    if num_qubits > 2:  # two qubits are joined already
        layer.cx(num_qubits - 1, 0)
    return layer


def strongly_entangling_layer(num_qubits: int, index: int) -> QuantumCircuit:
    """RX, RY and RZ on each qubit, then a ring of CNOTs that reaches further in each layer."""
    layer, weights = QuantumCircuit(num_qubits), iter(ParameterVector("θ", 3 * num_qubits))
    for qubit in range(num_qubits):
        for rotate in layer.rx, layer.ry, layer.rz:
            rotate(next(weights), qubit)
    if num_qubits > 1:
        reach = index % (num_qubits - 1) + 1
        for control in range(num_qubits):
            layer.cx(control, (control + reach) % num_qubits)
    return layer


ANSATZE: dict[str, Ansatz] = {"basic": basic_layer, "strongly": strongly_entangling_layer}
