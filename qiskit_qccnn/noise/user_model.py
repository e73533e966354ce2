"""The chip that a user's own Aer ``NoiseModel`` implies.

``NoiseModel`` has no public way to ask for a gate's error, so its private tables are read here.
"""

import textwrap
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, QuantumError
from qiskit_aer.noise.noiseerror import NoiseError

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.noise.chips import GATES, VIRTUAL_GATES

_UNIVERSAL = {1: {"sx", "rx", "ry", "r", "u", "u2", "u3"}, 2: {"cx", "cz", "ecr"}}
"""With RZ, one gate of each width is enough to write any circuit."""


class ModelledChip:
    """A chip with the same methods as ``CalibratedChip``, apart from those about time.

    Circuits are rewritten in the gates that the model has errors for, and routed over the pairs
    that it has errors for, so that no gate escapes its noise by having another name.
    """

    def __init__(self, model: NoiseModel) -> None:
        self._model = model
        if labels := sorted(set(model.noise_instructions) - GATES.keys()):
            raise InputError(
                f"The noise model has errors for '{labels[0]}', which is not a standard gate. "
                f"Circuits are rewritten in standard gates, so attach the errors to those."
            )
        if any(len(qubits) > 1 for qubits in model._local_readout_errors):
            raise InputError("Readout errors that are correlated between qubits are not supported.")
        self._noisy = sorted(set(model.noise_instructions) - {"measure", "reset", "delay", "id"})
        self._basis = {*model.basis_gates, "rz"} & GATES.keys() - {"measure"}
        for width, enough in _UNIVERSAL.items():
            if enough.intersection(self._noisy):
                same = {name for name in self._basis if GATES[name].num_qubits == width}
                self._basis -= same - {*model.noise_instructions, "rz"}
        self._pairs = {
            name: sorted(errors)
            for name, errors in model._local_quantum_errors.items()
            if GATES[name].num_qubits == 2 and name not in model._default_quantum_errors
        }
        self.size = max(model.noise_qubits, default=-1) + 1

    def region(self, named: Sequence[int] | None, width: int) -> list[int]:
        """The qubits that a circuit may be routed over."""
        return list(range(max(self.size if self._pairs else 0, max(named or [0]) + 1)))

    def target(self, qubits: Sequence[int]) -> Target:
        """A transpiler target for the model's first qubits."""
        target = Target(num_qubits=len(qubits))
        for name in sorted({*self._basis, "measure"}):
            width = GATES[name].num_qubits
            if width == 1 or (width == 2 and not self._pairs):
                target.add_instruction(GATES[name])
            elif width == 2:
                pairs = self._pairs.get(name) or permutations(qubits, 2)
                target.add_instruction(GATES[name], dict.fromkeys(pairs))
        return target

    def check(self, name: str, qubits: tuple[int, ...]) -> None:
        """Refuse a gate that has no error where the model gives others of its width one."""
        widths = {GATES[noisy].num_qubits for noisy in self._noisy}
        if name in (*VIRTUAL_GATES, "id", "delay") or len(qubits) not in widths:
            return
        if self._error(name, qubits) is None:
            raise InputError(
                f"The circuit needs '{name}' on qubits {list(qubits)}, which would run without "
                f"noise. {self.coverage()}"
            )

    def coverage(self) -> str:
        """What the model knows, and what to do if that is not enough."""
        known = f"The noise model has errors for: {', '.join(self._noisy) or 'no gate'}"
        if self._model._default_quantum_errors.keys() >= set(self._noisy):
            return f"{known}. Add the missing error."
        numbers = textwrap.shorten(str(self._model.noise_qubits), 80, placeholder=" …]")
        return (
            f"{known}, on qubits {numbers}. Add the missing error, or choose others with qubits=."
        )

    def noise_model(self, qubits: Sequence[int]) -> NoiseModel:
        """The model itself."""
        return self._model

    def error(self, name: str, qubits: tuple[int, ...]) -> SuperOp | None:
        """The channel that Aer would apply after a gate, or before a measurement."""
        error = self._error(name, qubits)
        return None if error is None else SuperOp(error)

    def delay_error(self, delay: Delay, qubit: int) -> SuperOp:
        """What Aer would do in a delay: the relaxation of a device's model, and any set error."""
        circuit, channel = QuantumCircuit(qubit + 1), SuperOp(np.eye(4))
        circuit.append(delay, [qubit])
        if passes := self._model._pass_manager():
            try:
                circuit = passes.run(circuit)
            except NoiseError as error:
                raise InputError(f"The noise model cannot time a delay: {error.message}") from None
        for instruction in circuit.data:
            if instruction.name != "delay":
                channel = channel.compose(SuperOp(instruction.operation))
        fixed = self.error("delay", (qubit,))
        return channel if fixed is None else channel.compose(fixed)

    def readout(self, qubit: int) -> np.ndarray:
        """``[true, read]``; the probability of each reading of a qubit."""
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return np.eye(2) if error is None else error.probabilities

    def _error(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        local = self._model._local_quantum_errors.get(name, {})
        return local.get(qubits, self._model._default_quantum_errors.get(name))
