"""The count of degrees of freedom in equations 12 and 13 of Monnet et al. (2024)."""

import itertools
from dataclasses import dataclass, replace

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.analysis.sampling import Circuit, as_filter


@dataclass(frozen=True)
class Freedom:
    """Whether general trainable blocks could set every coefficient of a circuit's series.

    The count is of blocks that can be any unitary. A real ansatz has far fewer weights.

    Attributes:
        num_qubits: The paper's ``M``.
        layers: Its ``L``, the number of uploads.
        local_dimension: Its ``d``: 2 if each encoding gate acts on one qubit, 4 if on pairs.

    Example:
        >>> count = Freedom(num_qubits=4, layers=2, local_dimension=2)
        >>> count.parameters, count.coefficients, count.most_layers
        (765, 625, 2)
    """

    num_qubits: int
    layers: int
    local_dimension: int

    @property
    def parameters(self) -> int:
        """Equation 12: ``(d^2M - 1)(L + 1)``."""
        return (self.local_dimension ** (2 * self.num_qubits) - 1) * (self.layers + 1)

    @property
    def coefficients(self) -> int:
        """Equation 13: ``(2D + 1)^M``, for a series of degree ``D = (d - 1) L``."""
        return (2 * (self.local_dimension - 1) * self.layers + 1) ** self.num_qubits

    @property
    def sufficient(self) -> bool:
        """Whether the parameters are at least as many as the coefficients."""
        return self.parameters >= self.coefficients

    @property
    def most_layers(self) -> int | None:
        """The most uploads for which they are; ``None`` on one qubit, where they always are."""
        if self.num_qubits == 1:
            return None
        return next(n for n in itertools.count() if not replace(self, layers=n + 1).sufficient)


def degrees_of_freedom(circuit: Circuit) -> Freedom:
    """The count for a circuit, with ``L`` and ``d`` read from its gates.

    An upload is a run of gates that hold inputs, ended by one that holds a weight. ``d`` is 4 if a
    gate that holds an input acts on two qubits, or on one that a CNOT has just entangled within
    the same upload.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> degrees_of_freedom(reuploading_circuit(4, encoding="higher_order", layers=3))
        Freedom(num_qubits=4, layers=3, local_dimension=4)
    """
    circuit = as_filter(circuit)
    data = set(circuit.angles.depending_on(inputs=True, weights=False))
    trained = set(circuit.angles.depending_on(inputs=False, weights=True))
    if not data:
        raise InputError("No gate angle changes with the inputs, so there is no series to count.")
    # Each qubit counts its stages. An odd stage is an upload, and an even one lies between two.
    stages = [0] * circuit.num_qubits
    coupled, pairwise = set[int](), False
    for gate in circuit.gates:
        stage = max(stages[qubit] for qubit in gate.qubits)
        if gate.angle in data and stage % 2 == 0:
            stage += 1
        if len(gate.qubits) > 1 and stage % 2 == 1:
            coupled.update(gate.qubits)
        if gate.angle in data and coupled.intersection(gate.qubits):
            pairwise = True
        if gate.angle in trained:
            stage += stage % 2  # A weight ends an upload.
            coupled.difference_update(gate.qubits)
        for qubit in gate.qubits:
            stages[qubit] = stage
    return Freedom(circuit.num_qubits, (max(stages) + 1) // 2, 4 if pairwise else 2)
