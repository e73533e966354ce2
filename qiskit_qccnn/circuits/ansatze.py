"""Trainable layers of gates."""

from collections.abc import Iterator
from dataclasses import dataclass

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import RXGate, RYGate, RZGate


@dataclass(frozen=True)
class Ansatz:
    """Rotations on each qubit, then a ring of CNOTs.

    Attributes:
        rotations: The gates on each qubit, in order.
        widening: Whether the CNOTs of layer ``l`` reach ``l mod (n - 1) + 1`` qubits ahead, instead
            of always to the next one.
    """

    rotations: tuple[type, ...]
    widening: bool

    def append_layer(
        self, circuit: QuantumCircuit, weights: Iterator[Parameter], layer: int
    ) -> None:
        """Append layer number ``layer`` to ``circuit``, taking weights qubit by qubit."""
        width = circuit.num_qubits
        for qubit in range(width):
            for gate in self.rotations:
                circuit.append(gate(next(weights)), [qubit])
        if width == 1:
            return
        reach = layer % (width - 1) + 1 if self.widening else 1
        for control in range(1 if width == 2 and not self.widening else width):
            circuit.cx(control, (control + reach) % width)


ANSATZE = {
    "basic": Ansatz((RXGate,), widening=False),
    "strongly": Ansatz((RXGate, RYGate, RZGate), widening=True),
}
