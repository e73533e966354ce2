"""A chip as the transpiler and the simulators need it, from a snapshot or a ``NoiseModel``."""

from collections.abc import Sequence

import numpy as np
import rustworkx
from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import RZGate, get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors

from qiskit_qccnn.noise.snapshot import Snapshot

VIRTUAL_GATES = "rz", "p", "u1"
"""Hardware does these by changing a phase in software, so they take no time and add no error."""

_GATES = get_standard_gate_name_mapping()


class CalibratedChip:
    """The usable parts of a snapshot.

    Args:
        snapshot: The calibration.
        strength: Multiplies every error rate and every rate of relaxation.
    """

    def __init__(self, snapshot: Snapshot, strength: float = 1.0) -> None:
        self.snapshot, self._strength = snapshot, strength
        self._qubits = {
            number: snapshot.qubits[number].model_dump() for number in snapshot.usable_qubits()
        }
        self._couplings = snapshot.usable_couplings()
        self.size = len(snapshot.qubits)

    def region(self, named: Sequence[int] | None, width: int) -> list[int]:
        """The qubits that a circuit of ``width`` may be routed over."""
        name = self.snapshot.name
        for number in named or []:
            if number >= self.size:
                raise ValueError(f"{name} has qubits 0 to {self.size - 1}, so not qubit {number}.")
            if fault := self.snapshot.qubits[number].fault:
                raise ValueError(f"Qubit {number} of {name} cannot be used: {fault}.")
        if named and len(self._components(named)) == 1:
            return sorted(named)
        components = self._components(list(self._qubits))
        if named:
            return sorted(set().union(*(each for each in components if each & set(named))))
        largest = max(components, key=len, default=set())
        if len(largest) < width:
            raise ValueError(
                f"The circuit needs {width} connected qubits, but once the dead qubits and "
                f"couplings of {name} are set aside, at most {len(largest)} are connected."
            )
        return sorted(self._qubits if width == 1 else largest)

    def target(self, qubits: Sequence[int], strength: float = 1.0) -> Target:
        """A transpiler target whose qubit ``k`` is the chip's ``qubits[k]``."""
        own, place = (
            [self._qubits[number] for number in qubits],
            {q: k for k, q in enumerate(qubits)},
        )
        lifetimes = [QubitProperties(*self._lifetimes(number, strength)) for number in qubits]
        target = Target(num_qubits=len(qubits), qubit_properties=lifetimes)

        def properties(length: float | None, error: float) -> InstructionProperties:
            return InstructionProperties(length, min(strength * error, 1))

        target.add_instruction(
            RZGate(Parameter("θ")), {(k,): properties(0, 0) for k in place.values()}
        )
        for name in "sx", "x":
            rows = {
                (k,): properties(q["gate_length"], q[f"{name}_error"]) for k, q in enumerate(own)
            }
            target.add_instruction(_GATES[name], rows)
        inside = [each for each in self._couplings if place.keys() >= set(each.qubits)]
        for name in sorted({each.gate for each in inside}):
            pairs = {
                tuple(place[q] for q in each.qubits): properties(each.length, each.error or 0)
                for each in inside
                if each.gate == name
            }
            target.add_instruction(_GATES[name], pairs)
        flips = [self.snapshot.qubits[number].readout_error for number in qubits]
        rows = {(k,): properties(q["readout_length"], flips[k]) for k, q in enumerate(own)}
        target.add_instruction(Measure(), rows)
        return target

    def noise_model(self, qubits: Sequence[int]) -> NoiseModel:
        """Gate and readout errors for ``qubits``, under their numbers on the chip.

        As in Aer's own device models, a gate relaxes for its length and then depolarises enough to
        reach its reported error.
        """
        target = self.target(qubits, self._strength)
        model = NoiseModel([name for name in target.operation_names if name != "measure"])
        for name, places, error in basic_device_gate_errors(target=target):
            model.add_quantum_error(error, name, [qubits[place] for place in places])
        for number in qubits:
            flips = [
                self._qubits[number][f"prob_{kind}"] for kind in ("meas1_prep0", "meas0_prep1")
            ]
            # At most as strong as it takes to make the readout pure chance.
            up, down = np.multiply(flips, min(self._strength, 1 / max(sum(flips), 1e-12)))
            model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [number])
        return model

    def length(self, name: str, qubits: tuple[int, ...]) -> float:
        """How many seconds a gate takes."""
        if len(qubits) == 2:
            return next(
                c.length or 0 for c in self._couplings if (c.gate, c.qubits) == (name, qubits)
            )
        return 0 if name in VIRTUAL_GATES else self._qubits[qubits[0]]["gate_length"]

    def relaxation(self, qubit: int, seconds: float) -> SuperOp:
        """What waiting does to a qubit."""
        return SuperOp(thermal_relaxation_error(*self._lifetimes(qubit, self._strength), seconds))

    def _lifetimes(self, qubit: int, strength: float) -> tuple[float, float]:
        t1, t2 = self._qubits[qubit]["t1"], self._qubits[qubit]["t2"]
        return (t1 / strength, min(t2, 2 * t1) / strength) if strength else (np.inf, np.inf)

    def _components(self, qubits: Sequence[int]) -> list[set[int]]:
        graph = rustworkx.PyGraph()
        node = dict(zip(qubits, graph.add_nodes_from(qubits), strict=True))
        pairs = [each.qubits for each in self._couplings if node.keys() >= set(each.qubits)]
        graph.add_edges_from_no_data([(node[a], node[b]) for a, b in pairs])
        return [{qubits[k] for k in each} for each in rustworkx.connected_components(graph)]


class ModelledChip:
    """The chip that a user's ``NoiseModel`` implies.

    Circuits are rewritten in the gates that the model has errors for, and routed over the pairs
    that it has errors for, so that no gate escapes its noise by having another name.
    """

    def __init__(self, model: NoiseModel) -> None:
        self._model = model
        noisy = [name for name in model.noise_instructions if name in _GATES and name != "measure"]
        self._basis = {*model.basis_gates, "rz"} & _GATES.keys()
        for width, enough in (
            (1, {"sx", "rx", "ry", "r", "u", "u2", "u3"}),
            (2, {"cx", "cz", "ecr"}),
        ):
            if enough.intersection(noisy):
                same = {name for name in self._basis if _GATES[name].num_qubits == width}
                self._basis -= same - {*noisy, "rz"}
        local = [qubits for errors in model._local_quantum_errors.values() for qubits in errors]
        everywhere = {"cx", "cz", "ecr"} & model._default_quantum_errors.keys()
        self._pairs = [] if everywhere else sorted({pair for pair in local if len(pair) == 2})
        self.size = max(model.noise_qubits, default=-1) + 1

    def region(self, named: Sequence[int] | None, width: int) -> list[int]:
        """The qubits that a circuit may be routed over."""
        return list(range(max(self.size if self._pairs else 0, max(named or [0]) + 1)))

    def target(self, qubits: Sequence[int]) -> Target:
        """A transpiler target for the model's first qubits."""
        coupling = CouplingMap(self._pairs) if self._pairs else None
        basis = sorted(name for name in self._basis if 0 < _GATES[name].num_qubits <= 2)
        return Target.from_configuration(sorted({*basis, "measure"}), len(qubits), coupling)

    def noise_model(self, qubits: Sequence[int]) -> NoiseModel:
        """The model itself."""
        return self._model


def gate_error(model: NoiseModel, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
    """The error that Aer would apply after a gate. ``NoiseModel`` has no public way to ask."""
    local = model._local_quantum_errors.get(name, {})
    return local.get(qubits, model._default_quantum_errors.get(name))


def readout_matrix(model: NoiseModel, qubit: int) -> np.ndarray:
    """``[true, read]``; the probability of each reading of a qubit."""
    if any(len(qubits) > 1 for qubits in model._local_readout_errors):
        raise ValueError("Readout errors that are correlated between qubits are not supported.")
    error = model._local_readout_errors.get((qubit,), model._default_readout_error)
    return np.eye(2) if error is None else error.probabilities
