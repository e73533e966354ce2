"""Splits a circuit's observables into measurements, one for each basis that they need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from qiskit.circuit import Barrier
from qiskit.circuit.library import HGate, SXGate
from qiskit.quantum_info import PauliList, SparsePauliOp

from qiskit_qccnn.circuits.lowering import CHANNEL, Gate, without_idle_barriers

MAX_TABLE_ENTRIES = 2**23
"""A larger table of outcomes is made in parts, and is not kept."""

Z_TO_PROBABILITIES = np.array([[0.5, 0.5], [0.5, -0.5]])
"""From 1 and ⟨Z⟩ to the probabilities of 0 and 1."""

_BASES = {(False, False): "Z", (False, True): "Z", (True, False): "X", (True, True): "Y"}
"""The basis in which to measure a qubit, by whether its Pauli has an X part and a Z part."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """The part of a circuit that one measurement basis can see, and what to make of its bits.

    Qubits outside the light cone of the measured ones are left out, and the rest are renumbered.

    Attributes:
        wires: The number that each qubit of the light cone has in the circuit, or on a device.
        gates: The gates in the light cone.
        qubits: The measured qubits. Bit ``j`` of an outcome belongs to ``qubits[j]``.
        bases: The Pauli that each of those qubits is measured in.
        strings: ``(T, len(qubits))``; which bits each Pauli term multiplies.
        coefficients: ``(observables, T)``; the share of each term in each observable.
        pauses: The barriers and delays on its qubits, each with the number of gates before it.
        bit_maps: Only where the outputs are the outcomes' probabilities. ``table`` is then the
            Kronecker product of these matrices ``(len(qubits), 2, 2)``, and is applied bit by bit.
            They are identities unless readout errors are mitigated.
    """

    wires: tuple[int, ...]
    gates: tuple[Gate, ...]
    qubits: tuple[int, ...]
    bases: str
    strings: np.ndarray
    coefficients: np.ndarray
    pauses: tuple[tuple[int, Gate], ...] = ()
    bit_maps: np.ndarray | None = None

    @property
    def timed_gates(self) -> list[Gate]:
        """The gates with the pauses in their places, as a device is to run them."""
        gates = list(self.gates)
        for place, pause in reversed(self.pauses):
            gates.insert(place, pause)
        return gates

    @property
    def num_qubits(self) -> int:
        """The width of the light cone."""
        return len(self.wires)

    @property
    def noisy(self) -> bool:
        """Whether it takes a density matrix rather than a state vector."""
        return any(gate.operation.name == CHANNEL for gate in self.gates)

    @cached_property
    def table(self) -> np.ndarray:
        """``(observables, outcomes)``; what each outcome contributes to each observable."""
        if self.bit_maps is not None:
            return reduce(np.kron, self.bit_maps[::-1])
        return self.coefficients @ parity_signs(self._masks, len(self.qubits))

    @cached_property
    def is_distribution(self) -> bool:
        """Whether the outputs are just the probabilities of the outcomes."""
        return self.bit_maps is not None and bool((self.bit_maps == np.eye(2)).all())

    @cached_property
    def used_outputs(self) -> np.ndarray:
        """For each of the filter's outputs, whether this measurement has a share in it."""
        return np.asarray(self.coefficients.any(1))

    def mean_by_bits(self, shares: np.ndarray, power: int = 1) -> np.ndarray:
        """``shares @ (table**power).T`` where there are ``bit_maps``, without making the table."""
        assert self.bit_maps is not None
        if self.is_distribution:
            return shares
        return map_bits(self.bit_maps**power, shares)

    def with_bit_maps(self, bit_maps: np.ndarray) -> Measurement:
        """The measurement whose outputs are the outcomes' probabilities, after these maps."""
        bits = np.arange(len(self.qubits))
        strings = (np.arange(2 ** len(bits))[:, None] >> bits) & 1
        coefficients = reduce(np.kron, bit_maps[::-1] @ Z_TO_PROBABILITIES)
        return replace(self, strings=strings == 1, coefficients=coefficients, bit_maps=bit_maps)

    def table_parts(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of outcomes and their columns of ``table``, in bounded memory."""
        columns = max(1, MAX_TABLE_ENTRIES // max(self.coefficients.shape))
        low_bits = columns.bit_length() - 1
        if len(self.qubits) <= low_bits:
            yield slice(None), self.table
            return
        # A term's sign is the product of its signs on an outcome's low bits and on its high bits.
        low_signs = parity_signs(self._masks, low_bits)
        for start in range(0, 2 ** len(self.qubits), 2**low_bits):
            high_signs = 1.0 - 2.0 * (np.bitwise_count(self._masks & start) & 1)
            yield slice(start, start + 2**low_bits), (self.coefficients * high_signs) @ low_signs

    @cached_property
    def _masks(self) -> np.ndarray:
        return self.strings @ (1 << np.arange(len(self.qubits)))

    @cached_property
    def angles(self) -> list[int]:
        """The angles that the light cone uses, in increasing order."""
        return sorted(gate.angle for gate in self.gates if gate.angle is not None)

    def in_z_basis(self) -> Measurement:
        """The same measurement, with its changes of basis written as gates."""
        changes = {"X": HGate(), "Y": SXGate()}
        pairs = zip(self.qubits, self.bases, strict=True)
        gates = [Gate(changes[basis], (qubit,)) for qubit, basis in pairs if basis != "Z"]
        return replace(self, gates=(*self.gates, *gates), bases="Z" * len(self.bases))


def map_bits(maps: Iterable[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply a 2×2 matrix to each bit, lowest first, of the index of ``values``' last axis."""
    columns = values.T  # so that each product is with long rows
    for bit, matrix in enumerate(maps):
        pairs = columns.reshape(len(columns) // 2 ** (bit + 1), 2, -1)
        columns = (matrix @ pairs).reshape(columns.shape)
    return columns.T


def parity_signs(masks: Sequence[int] | np.ndarray, num_bits: int) -> np.ndarray:
    """``(masks, 2**num_bits)``; the diagonal of each string of Z operators."""
    overlaps = np.asarray(masks, dtype=np.int64)[:, None] & np.arange(2**num_bits)
    return 1.0 - 2.0 * (np.bitwise_count(overlaps) & 1)


def split_measurements(
    gates: Sequence[Gate], observables: Sequence[SparsePauliOp]
) -> list[Measurement]:
    """Group the terms of ``observables`` so that each group is read from the same shots.

    The ``gates`` may hold pauses.
    """
    coefficients: dict[str, np.ndarray] = {}
    for row, observable in enumerate(observables):
        for label, coefficient in observable.to_list():
            coefficients.setdefault(label, np.zeros(len(observables)))[row] += coefficient.real
    measurements = []
    for group in PauliList(sorted(coefficients)).group_qubit_wise_commuting():
        strings = group.x | group.z
        measured = np.flatnonzero(strings.any(0)).tolist() or [0]
        x, z = group.x.any(0), group.z.any(0)
        bases = "".join(_BASES[x[q], z[q]] for q in measured)
        shares = np.stack([coefficients[label] for label in group.to_labels()], 1)
        measurements.append(_measure(gates, measured, bases, strings[:, measured], shares))
    return measurements


def distribution_of(gates: Sequence[Gate], qubits: Sequence[int]) -> Measurement:
    """The measurement whose outputs are the probabilities of these qubits' outcomes."""
    no_terms = np.zeros((0, 0))
    measurement = _measure(gates, qubits, "Z" * len(qubits), no_terms, no_terms)
    return measurement.with_bit_maps(np.tile(np.eye(2), (len(qubits), 1, 1)))


def _measure(
    gates: Sequence[Gate],
    measured: Sequence[int],
    bases: str,
    strings: np.ndarray,
    coefficients: np.ndarray,
) -> Measurement:
    cone, wire = _light_cone(gates, measured)
    places = [place for place, gate in enumerate(cone) if gate.is_pause]
    return Measurement(
        wires=tuple(wire),
        gates=tuple(gate for gate in cone if not gate.is_pause),
        qubits=tuple(wire[qubit] for qubit in measured),
        bases=bases,
        strings=strings,
        coefficients=coefficients,
        pauses=tuple((place - earlier, cone[place]) for earlier, place in enumerate(places)),
    )


def _light_cone(
    gates: Sequence[Gate], measured: Sequence[int]
) -> tuple[list[Gate], dict[int, int]]:
    """The gates that can affect ``measured``, renumbered, and the new number of each qubit.

    A pause draws no qubit into the cone, and is kept on those that are in it.
    """
    reached, needed = set(measured), []
    for gate in reversed(gates):
        if gate.is_pause:
            needed.append(gate)
        elif reached.intersection(gate.qubits):
            reached.update(gate.qubits)
            needed.append(gate)
    wire = {qubit: number for number, qubit in enumerate(sorted(reached))}
    cone = []
    for operation, qubits, angle in reversed(needed):
        own = tuple(wire[qubit] for qubit in qubits if qubit in wire)
        if own and operation.name == "barrier":
            cone.append(Gate(Barrier(len(own)), own))
        elif own:
            cone.append(Gate(operation, own, angle))
    return without_idle_barriers(cone), wire
