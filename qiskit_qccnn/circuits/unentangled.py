"""A filter with its entangling gates removed, as a control."""

from qiskit import QuantumCircuit

from qiskit_qccnn.circuits.filter import FilterCircuit


def without_entanglement(circuit: FilterCircuit) -> FilterCircuit:
    """The same filter without its gates on several qubits, in the encoding too.

    Swaps, permutations and barriers stay.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> dict(without_entanglement(reuploading_circuit(4)).circuit.count_ops())
        {'rx': 8}
    """
    return FilterCircuit(
        _one_qubit_gates(circuit.circuit),
        circuit.input_params,
        circuit.weight_params,
        circuit.observables or None,
        probabilities=circuit.probabilities,
        pixel_map=circuit.pixel_map,
    )


def _one_qubit_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    kept = QuantumCircuit(circuit.qubits)
    for gate in circuit.data:
        if len(gate.qubits) == 1 or gate.name in ("swap", "permutation", "barrier"):
            kept.append(gate)
        elif gate.is_standard_gate() or gate.is_controlled_gate():
            continue
        elif (block := getattr(gate.operation, "definition", None)) is not None:
            kept.compose(_one_qubit_gates(block), gate.qubits, inplace=True)
    return kept
