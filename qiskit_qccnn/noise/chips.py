"""A chip as the transpiler and the simulators need it, from a snapshot."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
import rustworkx
from qiskit.circuit import Delay, Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.quantum_info import Kraus, SuperOp
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel, QuantumError

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.noise.delays import delay_seconds
from qiskit_qccnn.noise.snapshot import Coupling, Snapshot

VIRTUAL_GATES = "rz", "p", "u1"
"""Hardware does these by changing a phase in software, so they take no time and add no error."""

GATES = get_standard_gate_name_mapping()


class CalibratedChip:
    """The usable parts of a snapshot.

    Args:
        snapshot: The calibration.
        strength: Multiplies every error rate and every rate of relaxation.
        fractional_gates: Add ``rx`` and ``rzz``, with the errors and lengths of ``sx`` and ``cz``.
    """

    def __init__(
        self, snapshot: Snapshot, strength: float = 1.0, *, fractional_gates: bool = False
    ) -> None:
        self.snapshot, self._strength = snapshot, strength
        self._qubits = {n: vars(snapshot.qubits[n]) for n in snapshot.usable_qubits()}
        self._couplings: dict[tuple[str, tuple[int, ...]], Coupling] = {
            (c.gate, c.qubits): c for c in snapshot.usable_couplings()
        }
        self.size, self._singles = len(snapshot.qubits), ["rz", "sx", "x", "measure"]
        if fractional_gates:
            if any(each.gate != "cz" for each in snapshot.couplings):
                raise InputError(f"{snapshot.device} has no fractional gates.")
            self._singles.append("rx")
            self._couplings |= {("rzz", c.qubits): c for c in snapshot.usable_couplings()}

    def region(self, named: Sequence[int] | None, width: int) -> list[int]:
        """The qubits that a circuit of ``width`` may be routed over."""
        name = self.snapshot.name
        for number in named or []:
            if number >= self.size:
                raise InputError(f"{name} has qubits 0 to {self.size - 1}, so not qubit {number}.")
            if fault := self.snapshot.qubits[number].fault:
                raise InputError(f"Qubit {number} of {name} cannot be used: {fault}.")
        if named and len(self._components(named)) == 1:
            return sorted(named)
        components = self._components(list(self._qubits))
        if named:
            return sorted(set().union(*(each for each in components if each & set(named))))
        largest = max(components, key=len, default=set())
        if len(largest) < width:
            raise InputError(
                f"The circuit needs {width} connected qubits, but once the dead qubits and "
                f"couplings of {name} are set aside, at most {len(largest)} are connected."
            )
        return sorted(self._qubits if width == 1 else largest)

    def target(self, qubits: Sequence[int]) -> Target:
        """A transpiler target whose qubit ``k`` is the chip's ``qubits[k]``, at a strength of 1."""
        place = {number: k for k, number in enumerate(qubits)}
        lifetimes = [QubitProperties(*self._lifetimes(number)) for number in qubits]
        target = Target(num_qubits=len(qubits), qubit_properties=lifetimes)
        rows: dict[str, dict] = defaultdict(dict)
        for name, own in self.operations(qubits):
            properties = InstructionProperties(self.length(name, own), self.reported(name, own))
            rows[name][tuple(map(place.get, own))] = properties
        for name, table in rows.items():
            target.add_instruction(GATES[name], table)
        return target

    def noise_model(self, qubits: Sequence[int]) -> NoiseModel:
        """Gate and readout errors for ``qubits``, under their numbers on the chip."""
        operations = self.operations(qubits)
        model = NoiseModel(sorted({name for name, _ in operations} - {"measure"}))
        for name, own in operations:
            if name == "measure":
                model.add_readout_error(self.readout(own[0]), own)
            elif (error := self.error(name, own)) is not None:
                model.add_quantum_error(QuantumError(Kraus(error)), name, own)
        return model

    def error(self, name: str, qubits: tuple[int, ...]) -> SuperOp | None:
        """The channel after a gate.

        As in Aer's own device models, a gate relaxes for its length, and depolarises enough to
        reach its reported error. No strength takes that beyond leaving nothing of the state.
        """
        if name in (*VIRTUAL_GATES, "measure"):
            return None
        seconds = self.length(name, qubits)
        relaxation = reduce(SuperOp.expand, [self.relaxation(q, seconds) for q in qubits])
        error = self._strength * self.reported(name, qubits)
        return _depolarised(relaxation, min(error, 1 - 0.5 ** len(qubits)))

    def readout(self, qubit: int) -> np.ndarray:
        """``[true, read]``; the probability of each reading of a qubit, at worst pure chance."""
        flips = [self._qubits[qubit][f"prob_{kind}"] for kind in ("meas1_prep0", "meas0_prep1")]
        up, down = np.multiply(flips, min(self._strength, 1 / max(sum(flips), 1e-12)))
        return np.array([[1 - up, up], [down, 1 - down]]).clip(0, 1)

    def length(self, name: str, qubits: tuple[int, ...]) -> float:
        """How many seconds a gate or a measurement takes; 0 if the latter is not known."""
        if len(qubits) == 2:
            return self._couplings[name, qubits].length or 0
        field = "readout_length" if name == "measure" else "gate_length"
        return 0 if name in VIRTUAL_GATES else self._qubits[qubits[0]][field] or 0

    def duration(self, operation: Instruction, qubits: tuple[int, ...]) -> float:
        """How many seconds a gate, a delay or a barrier takes."""
        if operation.name == "delay":
            return delay_seconds(operation, self.snapshot.device)
        return 0 if operation.name == "barrier" else self.length(operation.name, qubits)

    def delay_error(self, delay: Delay, qubit: int) -> SuperOp:
        """What a delay does to a qubit."""
        return self.wait(qubit, self.duration(delay, (qubit,)))

    def wait(self, qubit: int, seconds: float) -> SuperOp:
        """What a time without gates does to a qubit."""
        return self.relaxation(qubit, seconds)

    def relaxation(self, qubit: int, seconds: float) -> SuperOp:
        """What T1 and T2 do to a qubit in this time."""
        alive, coherent = np.exp(-self._strength * seconds / np.array(self._lifetimes(qubit)))
        matrix = np.diag([1, coherent, coherent, alive])
        matrix[0, 3] = 1 - alive
        return SuperOp(matrix)

    def operations(self, qubits: Sequence[int]) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the qubits of each gate and measurement among these qubits."""
        inside = set(qubits)
        singles = [(name, (q,)) for name in self._singles for q in qubits]
        return [*singles, *(key for key in self._couplings if inside.issuperset(key[1]))]

    def reported(self, name: str, qubits: tuple[int, ...]) -> float:
        """The error rate of a gate or a measurement, at a strength of 1."""
        if len(qubits) == 2:
            return self._couplings[name, qubits].error or 0
        if name == "measure":
            return self.snapshot.qubits[qubits[0]].readout_error
        field = "x_error" if name == "x" else "sx_error"
        return 0 if name in VIRTUAL_GATES else self._qubits[qubits[0]][field]

    def _lifetimes(self, qubit: int) -> tuple[float, float]:
        t1, t2 = self._qubits[qubit]["t1"], self._qubits[qubit]["t2"]
        return t1, min(t2, 2 * t1)

    def _components(self, qubits: Sequence[int]) -> list[set[int]]:
        graph = rustworkx.PyGraph()
        node = dict(zip(qubits, graph.add_nodes_from(qubits), strict=True))
        pairs = [pair for _, pair in self._couplings if node.keys() >= set(pair)]
        graph.add_edges_from_no_data([(node[a], node[b]) for a, b in pairs])
        return [{qubits[k] for k in each} for each in rustworkx.connected_components(graph)]


def _depolarised(relaxation: SuperOp, error: float) -> SuperOp:
    """``relaxation`` after as much depolarising as brings its average infidelity to ``error``."""
    size = 2**relaxation.num_qubits
    fidelity = (relaxation.data.trace().real / size + 1) / (size + 1)
    if error <= 1 - fidelity or fidelity <= 1 / size:
        return relaxation
    share = (error - (1 - fidelity)) / (fidelity - 1 / size)
    identity = np.eye(size).ravel()
    mixing = (1 - share) * np.eye(size**2) + share * np.outer(identity, identity) / size
    return SuperOp(relaxation.data @ mixing)
