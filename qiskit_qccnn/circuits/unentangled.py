"""A filter with its entangling gates removed, as a control."""

from qiskit import QuantumCircuit

from qiskit_qccnn.circuits.filter import FilterCircuit, check_filter


def without_entanglement(circuit: FilterCircuit) -> FilterCircuit:
    """The same filter without its gates on several qubits, in the encoding too.

    Swaps, permutations and barriers stay, as do measurements, resets and conditions.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> dict(without_entanglement(reuploading_circuit(4)).circuit.count_ops())
        {'rx': 8}
    """
    check_filter(circuit)
    return circuit.rewritten(_one_qubit_gates)


def _one_qubit_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    kept = QuantumCircuit(circuit.qubits, circuit.clbits, *circuit.cregs)
    for gate in circuit.data:
        if len(gate.qubits) == 1 or gate.name in ("swap", "permutation", "barrier"):
            kept.append(gate)
        elif gate.is_control_flow():
            blocks = [_one_qubit_gates(block) for block in gate.operation.blocks]
            kept.append(gate.replace(operation=gate.operation.replace_blocks(blocks)))
        elif gate.is_standard_gate() or gate.is_controlled_gate():
            continue
        elif (block := getattr(gate.operation, "definition", None)) is not None:
            kept.compose(_one_qubit_gates(block), gate.qubits, gate.clbits, inplace=True)
    return kept
