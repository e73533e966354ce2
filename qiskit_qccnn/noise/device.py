"""A noisy device: where a circuit goes on it, and what happens to it there."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Delay, Parameter, ParameterVector
from qiskit.providers import BackendV2
from qiskit.transpiler import PassManager, Target, TranspilerError, generate_preset_pass_manager
from qiskit.transpiler.passes import GateDirection
from qiskit.transpiler.preset_passmanagers import generate_translation_passmanager
from qiskit_aer.noise import NoiseModel

from qiskit_qccnn._checks import InputError, check_count, check_switch, is_finite_number
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.filter import check_filter
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise.channels import active_qubits, add_noise, split_native
from qiskit_qccnn.noise.chips import CalibratedChip
from qiskit_qccnn.noise.lookup import Calibration, load_snapshot
from qiskit_qccnn.noise.mitigation import mitigate_readout
from qiskit_qccnn.noise.snapshot import Snapshot
from qiskit_qccnn.noise.user_model import ModelledChip

_TRIALS, _TRIAL_BUDGET = (12, 3), 3000
"""How often a circuit is transpiled, on free and on named qubits, within this many gates in all."""

type OwnPasses = PassManager | Callable[..., PassManager]
"""A pass manager for the whole chip, or a function of ``target`` and ``initial_layout`` that makes
one for a part of it."""


class Device:
    """A device to simulate. Circuits are routed and made native for it, as hardware needs them.

    The noise is gate error, relaxation during gates and while waiting, and asymmetric readout
    error, on just the qubits that a circuit uses.

    Args:
        calibration: A snapshot, anything that ``load_snapshot`` takes, or an Aer ``NoiseModel``.
        qubits: The device's qubit for each of the circuit's. By default they are the best that the
            transpiler finds in a snapshot, and the circuit's own numbers in a ``NoiseModel``.
        mitigation: Whether to correct for the known readout errors.
        strength: Multiplies a snapshot's error rates and rates of relaxation. The qubits stay those
            chosen at a strength of 1.
        idle: Whether a snapshot's qubits relax while they wait for others. In a delay they
            always do.
        fractional_gates: Whether a snapshot's ``rx`` and ``rzz`` may be used.
        pass_manager: Makes circuits native for a snapshot, in place of the built-in search.

    Attributes:
        snapshot: The calibration, unless it is a ``NoiseModel``.
    """

    def __init__(
        self,
        calibration: Calibration | BackendV2 | NoiseModel,
        *,
        qubits: Sequence[int] | None = None,
        mitigation: bool = False,
        strength: float = 1.0,
        idle: bool = True,
        fractional_gates: bool = False,
        pass_manager: OwnPasses | None = None,
    ) -> None:
        check_switch("mitigation", mitigation)
        check_switch("idle", idle)
        check_switch("fractional_gates", fractional_gates)
        if qubits is not None and np.ndim(qubits) != 1:
            raise InputError(f"`qubits` must be a list, as in [0, 1, 2, 3]; got {qubits!r}.")
        self._qubits = None if qubits is None else [check_count("A qubit", q, 0) for q in qubits]
        if self._qubits is not None and len(set(self._qubits)) != max(len(self._qubits), 1):
            raise InputError(f"`qubits` must name each qubit once, got {self._qubits}.")
        if not is_finite_number(strength) or strength < 0:
            raise InputError(f"The noise strength must be 0 or more, got {strength!r}.")
        self.snapshot: Snapshot | None = None
        self._chip: CalibratedChip | ModelledChip
        if isinstance(calibration, NoiseModel):
            if strength != 1:
                raise InputError("The noise strength can be changed only for a snapshot.")
            if fractional_gates or pass_manager:
                raise InputError("fractional_gates and pass_manager need a snapshot.")
            self._chip = ModelledChip(calibration)
        elif not isinstance(calibration, Calibration | BackendV2):
            raise TypeError(
                f"calibration must be a name such as 'ibm_fez' or 'fake_manila', a path, a "
                f"Snapshot, a BackendV2 or a NoiseModel, got {type(calibration).__name__}."
            )
        else:
            self.snapshot = load_snapshot(calibration)
            self._chip = CalibratedChip(self.snapshot, strength, fractional_gates=fractional_gates)
        self._chip.region(self._qubits, 0)  # refuses dead qubits at once
        self._calibration = self.snapshot or calibration
        self._mitigation, self._idle = mitigation, idle
        self._fractional_gates, self._pass_manager = fractional_gates, pass_manager
        self._routed: dict[Hashable, tuple[QuantumCircuit, ParameterVector]] = {}
        self._noisy: dict[Hashable, Measurement] = {}

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("calibration", "mitigation", "strength", "idle", "qubits"):
            raise AttributeError(
                f"A Device's {name} is fixed when it is made. Make a new Device(..., {name}=...)."
            )
        super().__setattr__(name, value)

    def at_strength(self, strength: float) -> Device:
        """The same device with its noise at another strength. Circuits are not routed again."""
        options: dict[str, Any] = {"mitigation": self._mitigation, "idle": self._idle}
        options |= {"fractional_gates": self._fractional_gates, "pass_manager": self._pass_manager}
        other = Device(self._calibration, qubits=self._qubits, strength=strength, **options)
        other._routed = self._routed
        return other

    def transpile(self, circuit: FilterCircuit) -> list[QuantumCircuit]:
        """The native circuit for each measurement basis, on the device's own qubit numbers.

        Their parameters are a vector with an entry for each of the filter's gate angles.
        """
        check_filter(circuit)
        return [self.route(measurement)[0].copy() for measurement in circuit.measurements]

    def qubits(self, circuit: FilterCircuit) -> list[int]:
        """The device's qubits that a filter uses, any that routing adds included."""
        return sorted({q for native in self.transpile(circuit) for q in active_qubits(native)})

    def noise_model(self, circuit: FilterCircuit) -> NoiseModel:
        """Aer's model of those qubits. It has no idle relaxation, which depends on the circuit."""
        return self._chip.noise_model(self.qubits(circuit))

    def target(self) -> tuple[Target, list[int]]:
        """A transpiler target of the usable qubits, and the device's number for each of them."""
        region = self._chip.region(self._qubits, 1)
        return self._chip.target(region), region

    def apply(self, measurement: Measurement) -> Measurement:
        """A measurement as it comes out on this device."""
        native, angles = self.route(measurement)
        if (key := _key(measurement)) not in self._noisy:
            clock = self._chip if self._idle and isinstance(self._chip, CalibratedChip) else None
            self._noisy[key] = add_noise(measurement, native, list(angles), self._chip, clock)
        noisy = replace(
            self._noisy[key],
            strings=measurement.strings,
            coefficients=measurement.coefficients,
            bit_maps=measurement.bit_maps,
        )
        if not self._mitigation:
            return noisy
        return mitigate_readout(noisy, [self._chip.readout(q) for q in split_native(native)[1]])

    def __repr__(self) -> str:
        return f"Device({self.snapshot.name if self.snapshot else 'NoiseModel'})"

    def route(self, measurement: Measurement) -> tuple[QuantumCircuit, ParameterVector]:
        """A measurement's native circuit, which must not be changed, and its vector of angles."""
        if (key := _key(measurement)) not in self._routed:
            angles = ParameterVector("θ", max(measurement.angles, default=-1) + 1)
            gates = measurement.in_z_basis().timed_gates
            logical = to_circuit(gates, measurement.num_qubits, angles)
            logical.add_register(ClassicalRegister(len(measurement.qubits), "bits"))
            logical.barrier()  # so that no qubit is read, and then moved by routing
            logical.measure(measurement.qubits, logical.clbits)
            self._routed[key] = self._place(logical, measurement.wires), angles
        return self._routed[key]

    def _place(self, logical: QuantumCircuit, wires: Sequence[int]) -> QuantumCircuit:
        named = self._qubits
        if named is not None and len(named) <= max(wires):
            raise InputError(
                f"`qubits` names {len(named)} qubits, but the circuit needs {max(wires) + 1}."
            )
        if named is None and self.snapshot is None:
            named = list(range(max(wires) + 1))
        region = self._chip.region(named, len(wires))
        layout = named and [region.index(named[wire]) for wire in wires]
        target, chip = self._chip.target(region), self._chip
        if "delay" in logical.count_ops() and "delay" not in target:
            target.add_instruction(Delay(Parameter("t")))
        try:
            if isinstance(self._pass_manager, PassManager):
                return _checked(self._pass_manager.run(logical), chip)
            if self._pass_manager:
                placed = self._pass_manager(target=target, initial_layout=layout).run(logical)
            elif isinstance(chip, ModelledChip):
                # A user's own model may put noise on any gate, so none is optimised away for it.
                placed = _transpile(logical, target, layout, level=0, seed=0)
            else:
                # The transpiler counts swaps, not errors, and its seeds differ by a third in those.
                trials = min(_TRIAL_BUDGET // len(logical), _TRIALS[bool(layout)]) or 1
                candidates = (_transpile(logical, target, layout, 2, s) for s in range(trials))
                placed = min(candidates, key=lambda each: _total_error(each, target))
        except TranspilerError as error:
            hint = f" {chip.coverage()}" if isinstance(chip, ModelledChip) else ""
            reason = error.message.partition(". ")[0].rstrip(".")
            raise InputError(f"The circuit cannot be run on {self!r}: {reason}.{hint}") from None
        native = QuantumCircuit(max(self._chip.size, region[-1] + 1))
        native.add_register(*logical.cregs)
        native.compose(placed, region[: placed.num_qubits], inplace=True)
        if isinstance(chip, ModelledChip):
            for operation, qubits in split_native(native)[0]:
                chip.check(operation.name, qubits)
        return _checked(native, chip) if self._pass_manager else native


def _checked(native: QuantumCircuit, chip: Any) -> QuantumCircuit:
    """What a user's pass manager gave, if the chip's usable parts can run it."""
    offered = set(chip.operations(chip.snapshot.usable_qubits()))
    gates, measured = split_native(native)
    busy = {*measured, *(q for gate, qubits in gates if gate.name != "delay" for q in qubits)}
    kept = native.copy_empty_like()
    for instruction in native.data:
        name, qubits = instruction.name, tuple(native.find_bit(q).index for q in instruction.qubits)
        if name not in ("barrier", "delay") and (name, qubits) not in offered:
            raise InputError(
                f"The pass manager gave {name} on the qubits {qubits}, which is not among the "
                f"usable gates of {chip.snapshot.name}."
            )
        # A scheduling pass fills the whole chip with delays, which would all have to be simulated.
        if name != "delay" or qubits[0] in busy:
            kept.append(instruction)
    return kept


def _key(measurement: Measurement) -> Hashable:
    """Equal for measurements that run the same circuit."""
    spelt = [
        (g.name, g.qubits, g.operation.params if g.angle is None else g.angle)
        for g in measurement.timed_gates
    ]
    return repr(spelt), measurement.wires, measurement.qubits, measurement.bases


def _transpile(
    circuit: QuantumCircuit, target: Target, layout: list[int] | None, level: int, seed: int
) -> QuantumCircuit:
    if layout and (coupling := target.build_coupling_map()):
        for instruction in filter(lambda each: each.name != "barrier", circuit.data):
            ends = [layout[circuit.find_bit(qubit).index] for qubit in instruction.qubits]
            if len(ends) == 2 and np.isinf(coupling.distance_matrix[*ends]):
                raise TranspilerError("no usable couplings join the qubits that it is put on")
    manager = generate_preset_pass_manager(
        level, target=target, initial_layout=layout, seed_transpiler=seed
    )
    pairs = {name: target[name] for name in ("cx", "cz", "ecr") if target.get(name)}
    if len(pairs) > 1 and not any(None in own for own in pairs.values()):
        # On a chip with several kinds of two-qubit gate, Qiskit's own stage cannot turn one round.
        undirected = Target(num_qubits=target.num_qubits)
        for name, own in target.items():
            both = {order: None for key in own for order in (key, key and key[::-1])}
            undirected.add_instruction(target.operation_from_name(name), both)
        manager.post_routing = generate_translation_passmanager(undirected)
        manager.post_routing.append(GateDirection(target.build_coupling_map()))
    manager.scheduling = None  # it would refuse delays in different units, and has no other use
    return manager.run(circuit)


def _total_error(circuit: QuantumCircuit, target: Target) -> float:
    """The sum of the error rates of a native circuit's gates and readouts."""
    gates, measured = split_native(circuit)
    uses = [(gate.name, qubits) for gate, qubits in gates] + [("measure", (q,)) for q in measured]
    return sum(target[name][qubits].error for name, qubits in uses if name != "delay")
