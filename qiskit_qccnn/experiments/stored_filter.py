"""A filter as a model file holds it: its circuit as QPY, and the rest as JSON."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Delay, Parameter
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.definitions import written_definition
from qiskit_qccnn.circuits.lowering import Gate, lower_timed, to_circuit
from qiskit_qccnn.experiments.sources import read_qpy
from qiskit_qccnn.experiments.stored_pixel_map import PixelMapCode, StoredPixelMap


class StoredFilter(Schema):
    """All of a filter that QPY does not hold. That includes the unit of each delay."""

    input_params: list[str]
    weight_params: list[str]
    observables: list[list[tuple[str, float]]]
    probabilities: tuple[int, ...] | None = Field(None, exclude_if=lambda qubits: qubits is None)
    pixel_map: StoredPixelMap | None
    delays: tuple[tuple[NonNegativeFloat, Literal["dt", "s", "ms", "us", "ns", "ps"]], ...] = ()

    @classmethod
    def of(cls, circuit: FilterCircuit) -> StoredFilter:
        """Describe ``circuit``."""
        return StoredFilter(
            input_params=[parameter.name for parameter in circuit.input_params],
            weight_params=[parameter.name for parameter in circuit.weight_params],
            observables=[[(p, c.real) for p, c in each.to_list()] for each in circuit.observables],
            probabilities=circuit.probabilities,
            pixel_map=None if circuit.pixel_map is None else StoredPixelMap.of(circuit.pixel_map),
            delays=tuple(
                (gate.operation.duration, gate.operation.unit)
                for gate in circuit.timed_gates
                if _is_delay(gate)
            ),
        )

    def build(self, circuit: QuantumCircuit, code: PixelMapCode | None = None) -> FilterCircuit:
        """The filter around ``circuit``, which is what ``circuit_bytes`` held."""
        circuit = circuit.copy()
        places = [
            place for place, each in enumerate(circuit.data) if isinstance(each.operation, Delay)
        ]
        for place, (duration, unit) in zip(places, self.delays, strict=True):
            circuit.data[place] = circuit.data[place].replace(operation=Delay(duration, unit))
        inputs, weights = (
            [circuit.get_parameter(name, Parameter(name)) for name in names]
            for names in (self.input_params, self.weight_params)
        )
        observables = [SparsePauliOp.from_list(terms) for terms in self.observables]
        pixel_map = self.pixel_map.build(code) if self.pixel_map else None
        return FilterCircuit(
            circuit,
            inputs,
            weights,
            observables or None,
            probabilities=self.probabilities,
            pixel_map=pixel_map,
        )


def circuit_bytes(circuit: FilterCircuit) -> bytes:
    """The circuit as QPY: as it was written if that comes back the same, and else lowered.

    QPY cannot hold some ways to synthesise a gate, and silently forgets settings of others.
    """
    written = circuit.circuit
    if all(instruction.is_standard_gate() for instruction in written.data):
        return _dump(written)
    if not any(map(_is_delay, circuit.timed_gates)):
        with suppress(Exception):  # QPY refuses a gate with many different exceptions
            content = _dump(written)
            reread, _ = lower_timed(read_qpy(content, Path()))
            if _outline(reread) == _outline(circuit.timed_gates):
                return content
    gates = [
        gate._replace(operation=Delay(0)) if _is_delay(gate) else gate
        for gate in circuit.timed_gates
    ]
    return _dump(to_circuit(gates, circuit.num_qubits, dict(enumerate(circuit.expressions))))


def as_format_1_ran_it(circuit: QuantumCircuit) -> QuantumCircuit:
    """The circuit that a model of format 1 was trained with.

    Definitions counted as Qiskit wrote them, exact or not. Delays were left out, and the file does
    not say what unit they were in.
    """
    gates, angles = lower_timed(circuit, written_definition)
    kept = [gate for gate in gates if not _is_delay(gate)]
    with suppress(InputError):
        if _outline(lower_timed(circuit)[0]) == _outline(kept):
            return circuit
    return to_circuit(kept, circuit.num_qubits, dict(enumerate(angles)))


def _is_delay(gate: Gate) -> bool:
    return gate.operation.name == "delay"


def _dump(circuit: QuantumCircuit) -> bytes:
    bare, buffer = circuit.copy(name="filter"), io.BytesIO()
    bare.metadata = {}
    qpy.dump(bare, buffer)
    return buffer.getvalue()


def _outline(gates: list[Gate]) -> list[tuple]:
    return [(gate.name, gate.qubits, gate.operation.params) for gate in gates]
