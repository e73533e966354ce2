"""A filter from one of Qiskit Machine Learning's networks."""

import math
from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.deferral import defer_measurements
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.measurements import Z_TO_PROBABILITIES, map_bits
from qiskit_qccnn.circuits.outputs import read_qubits, z_strings
from qiskit_qccnn.circuits.raw_features import RAW_FEATURES, as_amplitude_encoding


def from_qnn(qnn: EstimatorQNN | SamplerQNN) -> FilterCircuit:
    """The filter with the inputs, weights and outputs of an ``EstimatorQNN`` or a ``SamplerQNN``.

    The network's primitive, shots and gradient are left behind: a layer's back end sets those.
    A ``SamplerQNN``'s ``interpret`` is kept, and an ``output_shape`` of several axes is flattened.

    Example:
        >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
        >>> features, ansatz = zz_feature_map(2), real_amplitudes(2)
        >>> roles = {"input_params": features.parameters, "weight_params": ansatz.parameters}
        >>> from_qnn(SamplerQNN(circuit=features.compose(ansatz), **roles))
        FilterCircuit(qubits=2, inputs=2, weights=8, outputs=4)
    """
    if not isinstance(qnn, EstimatorQNN | SamplerQNN):
        raise TypeError(f"qnn must be an EstimatorQNN or a SamplerQNN, got {type(qnn).__name__}.")
    if isinstance(own := getattr(qnn, "filter", None), FilterCircuit):
        return own
    circuit, inputs, weights = qnn.circuit, qnn.input_params, qnn.weight_params
    if isinstance(qnn, EstimatorQNN):
        return FilterCircuit(circuit, inputs, weights, qnn.observables)
    pixel_map = None
    if RAW_FEATURES in circuit.count_ops():
        circuit, inputs, pixel_map = as_amplitude_encoding(circuit, inputs, None)
    unitary, holders = _sampled_qubits(circuit)
    qubits = read_qubits(dict.fromkeys(q for q in holders if q is not None), unitary)
    places = output_places(qnn, _keys(holders, qubits))
    if places == list(range(2 ** len(qubits))):
        return FilterCircuit(unitary, inputs, weights, probabilities=qubits, pixel_map=pixel_map)
    strings = z_strings(qubits, unitary.num_qubits)
    projectors = [
        _projector(np.equal(places, place), strings) for place in range(math.prod(qnn.output_shape))
    ]
    return FilterCircuit(unitary, inputs, weights, projectors, pixel_map=pixel_map)


def output_places(qnn: SamplerQNN, keys: list[int]) -> list[int]:
    """Where the network's ``interpret`` puts each of these outcomes among its flattened outputs."""
    interpret: Callable = qnn.interpret
    indices = np.array([np.atleast_1d(interpret(key)) for key in keys], dtype=int)
    try:
        return np.ravel_multi_index(tuple(indices.T), qnn.output_shape).tolist()
    except ValueError:
        raise InputError(
            f"The network's interpret must give indices into its output_shape {qnn.output_shape}."
        ) from None


def _sampled_qubits(circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[int | None]]:
    """The circuit as a unitary, and the qubit that holds each bit of an outcome, if any does."""
    unitary, results = defer_measurements(circuit)
    holders: list[int | None] = list(range(circuit.num_qubits))
    if circuit.clbits:
        # SamplerQNN reads the register of measure_all() if there is one, and else all of them.
        registers = [each for each in circuit.cregs if each.name == "meas"] or circuit.cregs
        holders = [results.get(bit) for register in registers for bit in register]
    if circuit.layout is not None and len(holders) == circuit.num_qubits:
        holders = [holders[qubit] for qubit in circuit.layout.final_index_layout()]
    return unitary, holders


def _keys(holders: list[int | None], qubits: tuple[int, ...]) -> list[int]:
    """The number that the network reads for each outcome of ``qubits``."""
    keys = [0]
    for qubit in qubits:
        bits = sum(1 << bit for bit, holder in enumerate(holders) if holder == qubit)
        keys += [key + bits for key in keys]
    return keys


def _projector(chosen: np.ndarray, strings: list[SparsePauliOp]) -> SparsePauliOp:
    """The probability of the ``chosen`` outcomes as an observable, given their ``z_strings``."""
    maps = [Z_TO_PROBABILITIES] * (len(strings) - 1).bit_length()  # symmetric, so good both ways
    coefficients = map_bits(maps, chosen.astype(float))
    terms = np.union1d([0], np.flatnonzero(coefficients))  # the identity, even for no outcome
    return SparsePauliOp.sum([coefficients[term] * strings[term] for term in terms])
