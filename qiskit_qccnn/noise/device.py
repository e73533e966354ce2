"""A noisy device: where a circuit goes on it, and what happens to it there."""

import math
from collections.abc import Hashable, Sequence
from pathlib import Path

from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel

from qiskit_qccnn._checks import check_count
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise.channels import active_qubits, add_noise, mitigate_readout, split_native
from qiskit_qccnn.noise.chips import CalibratedChip, ModelledChip, readout_matrix
from qiskit_qccnn.noise.lookup import load_snapshot
from qiskit_qccnn.noise.snapshot import Snapshot

Calibration = str | Path | Snapshot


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
        idle: Whether a snapshot's qubits relax while they wait for others.

    Attributes:
        snapshot: The calibration, unless it is a ``NoiseModel``.
    """

    def __init__(
        self,
        calibration: Calibration | NoiseModel,
        *,
        qubits: Sequence[int] | None = None,
        mitigation: bool = False,
        strength: float = 1.0,
        idle: bool = True,
    ) -> None:
        self._qubits = None if qubits is None else [check_count("A qubit", q, 0) for q in qubits]
        if self._qubits is not None and len(set(self._qubits)) != max(len(self._qubits), 1):
            raise ValueError(f"qubits must name each qubit once, got {self._qubits}.")
        if not (math.isfinite(strength) and strength >= 0):
            raise ValueError(f"The noise strength must be 0 or more, got {strength}.")
        self.snapshot: Snapshot | None = None
        self._chip: CalibratedChip | ModelledChip
        if isinstance(calibration, NoiseModel):
            if strength != 1:
                raise ValueError("The noise strength can be changed only for a snapshot.")
            self._chip = ModelledChip(calibration)
        else:
            self.snapshot = (
                calibration if isinstance(calibration, Snapshot) else load_snapshot(calibration)
            )
            self._chip = CalibratedChip(self.snapshot, strength)
        self._chip.region(self._qubits, 0)  # refuses dead qubits at once
        self._mitigation, self._idle = mitigation, idle
        self._routed: dict[Hashable, tuple[QuantumCircuit, ParameterVector]] = {}

    def transpile(self, circuit: FilterCircuit) -> list[QuantumCircuit]:
        """The native circuit for each measurement basis, on the device's own qubit numbers.

        Their parameters are a vector with an entry for each of the filter's gate angles.
        """
        return [self._route(measurement)[0].copy() for measurement in circuit.measurements]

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
        native, angles = self._route(measurement)
        model = self._chip.noise_model(active_qubits(native))
        clock = self._chip if self._idle and isinstance(self._chip, CalibratedChip) else None
        noisy = add_noise(measurement, native, list(angles), model, clock)
        if not self._mitigation:
            return noisy
        return mitigate_readout(noisy, [readout_matrix(model, q) for q in split_native(native)[1]])

    def __repr__(self) -> str:
        return f"Device({self.snapshot.name if self.snapshot else 'NoiseModel'})"

    def _route(self, measurement: Measurement) -> tuple[QuantumCircuit, ParameterVector]:
        gates = measurement.in_z_basis().gates
        spelt = [
            (g.operation.name, g.qubits, g.operation.params if g.angle is None else g.angle)
            for g in gates
        ]
        key = repr(spelt), measurement.wires, measurement.qubits
        if key not in self._routed:
            angles = ParameterVector("θ", max(measurement.angles, default=-1) + 1)
            logical = to_circuit(gates, measurement.num_qubits, angles)
            logical.add_register(ClassicalRegister(len(measurement.qubits), "bits"))
            logical.barrier()  # so that no qubit is read, and then moved by routing
            logical.measure(measurement.qubits, logical.clbits)
            self._routed[key] = self._place(logical, measurement.wires), angles
        return self._routed[key]

    def _place(self, logical: QuantumCircuit, wires: Sequence[int]) -> QuantumCircuit:
        named = self._qubits
        if named is not None and len(named) <= max(wires):
            raise ValueError(
                f"qubits names {len(named)} qubits, but the circuit needs {max(wires) + 1}."
            )
        if named is None and self.snapshot is None:
            named = list(range(max(wires) + 1))
        region = self._chip.region(named, len(wires))
        layout = named and [region.index(named[wire]) for wire in wires]
        try:
            # A user's own model may put noise on any gate, so none is optimised away for it.
            level, target = 2 if self.snapshot else 0, self._chip.target(region)
            manager = generate_preset_pass_manager(
                level, target=target, initial_layout=layout, seed_transpiler=0
            )
            placed = manager.run(logical)
        except TranspilerError as error:
            raise ValueError(f"The circuit cannot be run on {self!r}: {error.message}") from None
        native = QuantumCircuit(max(self._chip.size, region[-1] + 1))
        native.add_register(*logical.cregs)
        return native.compose(placed, region[: placed.num_qubits])
