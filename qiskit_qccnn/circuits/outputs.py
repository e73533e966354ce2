"""Reads what a filter is to give: expectation values of observables, or probabilities."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp

from qiskit_qccnn._checks import InputError, check_count

type Observable = SparsePauliOp | SparseObservable | Pauli | str

MAX_PROBABILITY_QUBITS = 12
"""Probabilities of this many qubits are 4,096 channels for each filter."""


def read_qubits(probabilities: Iterable[int], circuit: QuantumCircuit) -> tuple[int, ...]:
    """The qubits whose probabilities were asked for."""
    if not isinstance(probabilities, Iterable) or isinstance(probabilities, set | frozenset):
        raise InputError(f"probabilities must list qubits, as in [0, 1], got {probabilities!r}.")
    qubits = tuple(check_count("A qubit in probabilities", each, 0) for each in probabilities)
    if not qubits or len(set(qubits)) < len(qubits) or max(qubits) >= circuit.num_qubits:
        raise InputError(
            f"probabilities must list some of the circuit's {circuit.num_qubits} qubits, each "
            f"once, got {list(qubits)}."
        )
    if len(qubits) > MAX_PROBABILITY_QUBITS:
        raise InputError(
            f"probabilities lists {len(qubits)} qubits, and the limit is "
            f"{MAX_PROBABILITY_QUBITS}. List fewer, or give observables."
        )
    return qubits


def z_strings(qubits: Sequence[int], width: int) -> list[SparsePauliOp]:
    """Each product of Z on some of ``qubits``. Bit ``j`` of its index stands for ``qubits[j]``."""
    masks = [0]
    for qubit in qubits:
        masks += [mask | (1 << qubit) for mask in masks]
    letters = str.maketrans("01", "IZ")
    return [SparsePauliOp(f"{mask:0{width}b}".translate(letters)) for mask in masks]


def turned_qubits(observables: Iterable[SparsePauliOp]) -> set[int]:
    """The qubits on which some term has an X or a Y."""
    return {int(q) for each in observables for q in np.flatnonzero(each.paulis.x.any(0))}


def widened(observable: SparsePauliOp, num_qubits: int) -> SparsePauliOp:
    """The same observable, for a circuit that may have had qubits added after its own."""
    if observable.num_qubits == num_qubits:
        return observable
    return observable.apply_layout(None, num_qubits)


def read_observables(
    observables: Iterable[Observable] | Observable | None, circuit: QuantumCircuit
) -> tuple[SparsePauliOp, ...]:
    """The observables as sums of Paulis. The default is Z on each qubit."""
    width = circuit.num_qubits
    if observables is None:
        qubits = range(width) if circuit.layout is None else circuit.layout.final_index_layout()
        return tuple(SparsePauliOp.from_sparse_list([("Z", [q], 1)], width) for q in qubits)
    if isinstance(observables, SparsePauliOp | SparseObservable | Pauli | str):
        observables = [observables]
    # Listing a mapping would drop its coefficients, and a set's order differs between processes.
    if isinstance(observables, Mapping | set | frozenset):
        raise InputError(
            f"observables must be a list with one for each channel, got a "
            f"{type(observables).__name__}. Write a weighted sum as a SparsePauliOp."
        )
    listed = list(observables)
    if not listed:
        raise InputError("observables must hold at least one observable.")
    return tuple(_read_observable(observable, width) for observable in listed)


def _read_observable(observable: Observable, width: int) -> SparsePauliOp:
    try:
        if isinstance(observable, SparseObservable):
            observable = SparsePauliOp.from_sparse_observable(observable)
        operator = SparsePauliOp(observable, copy=True).simplify(atol=0)
    except QiskitError, TypeError:
        raise InputError(
            f"An observable must be a sum of Paulis, got {observable!r}. Give a SparsePauliOp, or "
            f"a label with I, X, Y or Z for each qubit, whose rightmost letter is qubit 0."
        ) from None
    if operator.num_qubits != width:
        raise InputError(
            f"An observable must act on the circuit's {width} qubits, got one on "
            f"{operator.num_qubits}. Write I for each qubit that it leaves alone or, after "
            f"transpiling, use apply_layout(circuit.layout)."
        )
    if operator.coeffs.dtype == object or not np.allclose(operator.coeffs.imag, 0):
        raise InputError(f"An observable must have real coefficients, got {operator.to_list()}.")
    return operator
