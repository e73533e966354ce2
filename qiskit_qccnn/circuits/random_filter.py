"""A filter of randomly chosen gates, after Henderson et al. 2020."""

import itertools
import math

import numpy as np
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.encodings import Encoding, encode
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.limits import check_angle_table, check_gates

_GATES = get_standard_gate_name_mapping()
_SINGLES = "rx", "ry", "rz", "u", "p", "t", "h"
_PAIRS = "cx", "swap", "crx", "cry"


def random_circuit(
    num_inputs: int,
    *,
    encoding: str | Encoding = "threshold",
    scale: float = math.pi / 4,
    threshold: float = 0.0,
    connection: float = 0.2,
    seed: int | np.random.Generator | None = None,
) -> FilterCircuit:
    """An encoding, then random gates in random order, whose angles are the weights.

    The one output is the mean of ⟨Z⟩ over the qubits. Filters of one layer share the gates and
    differ in their angles. Give the layer ``trainable=False`` to keep those random.

    Args:
        num_inputs: The pixels in a window.
        encoding: As in ``reuploading_circuit``.
        scale: As in ``reuploading_circuit``.
        threshold: As in ``reuploading_circuit``.
        connection: The chance that a pair of qubits gets a two-qubit gate.
        seed: Chooses the gates.

    Example:
        >>> random_circuit(9, seed=0).num_outputs
        1
    """
    if not 0 <= connection <= 1:
        raise InputError(f"connection is a chance from 0 to 1, got {connection}.")
    circuit, inputs, pixel_map = encode(encoding, num_inputs, scale, threshold)
    rng, width = np.random.default_rng(seed), circuit.num_qubits
    check_gates(round(connection * math.comb(width, 2)))
    pairs = [pair for pair in itertools.combinations(range(width), 2) if rng.random() < connection]
    gates = [(_GATES[rng.choice(_PAIRS)], rng.permutation(pair)) for pair in pairs]
    num_singles = int(rng.integers(width, 2 * width**2 + 1))
    check_gates(len(gates) + num_singles)
    singles = rng.integers(width, size=(num_singles, 1))
    gates += [(_GATES[rng.choice(_SINGLES)], qubit) for qubit in singles]
    count = sum(len(kind.params) for kind, _ in gates)
    check_angle_table(count, count)
    weights = ParameterVector("w", count)
    unused = iter(weights)
    for index in rng.permutation(len(gates)):
        kind, qubits = gates[index]
        circuit.append(
            kind.base_class(*itertools.islice(unused, len(kind.params))), qubits.tolist()
        )
    mean = SparsePauliOp.from_sparse_list([("Z", [q], 1 / width) for q in range(width)], width)
    return FilterCircuit(circuit, inputs, weights, mean, pixel_map=pixel_map)
