"""Runs rows of gate angles on Aer."""

import math

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.circuits.measurements import Measurement

MAX_QUBITS = 25
"""The widest light cone that is sent to Aer: a state vector of 512 MiB."""

_MAX_BOUND_ANGLES = 2**23
"""Aer takes angles as Python numbers, so more than these are handed over in parts."""

_MAX_REPEATS = 32
_MAX_REPEATED_QUBITS = 10

_WORK_A_LANE = 2**21
"""Gates times amplitudes that take Aer 10 to 20 ms, which repays another core."""

_SHARED_QUBITS = 14
"""From this width on, Aer itself shares one state among the cores."""


class AerProgram:
    """One measurement as an Aer job that gives the exact distribution of its outcomes.

    For a small circuit, Aer spends far longer on setting up and reporting an experiment than on
    simulating it. So one experiment holds the circuit several times over, each copy starting from
    |0…0⟩ with angles of its own.
    """

    def __init__(self, measurement: Measurement) -> None:
        self._width = measurement.num_qubits * (1 + measurement.noisy)  # of the state, in bits
        if self._width > MAX_QUBITS:
            limit = f"{MAX_QUBITS // 2} for a density matrix" if measurement.noisy else MAX_QUBITS
            raise InputError(
                f"The circuit is too wide for Aer: its outputs depend on {measurement.num_qubits} "
                f"qubits, and the limit is {limit}. Use fewer qubits (a smaller kernel, more "
                f"groups, or amplitude encoding), or the 'torch' backend if the circuit is shallow."
            )
        self._measurement = measurement.in_z_basis()
        self._circuits: dict[int, tuple[QuantumCircuit, ParameterVector]] = {}
        method = "density_matrix" if measurement.noisy else "statevector"
        self._simulator = AerSimulator(method=method, runtime_parameter_bind_enable=True)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The probability of each outcome for each row."""
        size = max(1, _MAX_BOUND_ANGLES // max(1, rows.shape[1]))
        if len(rows) > size:
            return np.concatenate([self(rows[k : k + size]) for k in range(0, len(rows), size)])
        lanes = self._count_lanes(len(rows))
        # Each copy costs Python time in every job, and each experiment saved repays some of it.
        repeats = min(2 ** int(math.log(max(len(rows) / lanes / 4, 1), 4)), _MAX_REPEATS)
        if self._width > _MAX_REPEATED_QUBITS:
            repeats = 1
        if repeats not in self._circuits:
            self._circuits[repeats] = self._repeat(repeats)
        circuit, angles = self._circuits[repeats]
        experiments = -(-len(rows) // (lanes * repeats))
        parts = np.resize(rows, (lanes, experiments, len(angles)))
        binds = [dict(zip(angles, part.T.tolist(), strict=True)) for part in parts]
        result = self._simulator.run(
            [circuit] * lanes,
            parameter_binds=binds if len(angles) else None,
            shots=1,
            max_parallel_experiments=lanes,
        ).result()
        if not result.success:
            raise RuntimeError(f"Aer failed to simulate the circuit: {result.status}")
        saved = [getattr(e.data, f"p{copy}") for e in result.results for copy in range(repeats)]
        return np.array(saved[: len(rows)])

    def _count_lanes(self, rows: int) -> int:
        """Aer runs a circuit's bindings on one core, so a large job lists it once for each."""
        if self._width >= _SHARED_QUBITS:
            return 1
        work = rows * len(self._measurement.gates) * (64 + 2**self._width)
        return max(1, min(torch.get_num_threads(), rows, work // _WORK_A_LANE))

    def _repeat(self, repeats: int) -> tuple[QuantumCircuit, ParameterVector]:
        measurement = self._measurement
        width, count = measurement.num_qubits, len(measurement.angles)
        angles = ParameterVector("θ", repeats * count)
        circuit = QuantumCircuit(width)
        for copy in range(repeats):
            if copy:
                restart = (
                    circuit.set_density_matrix if measurement.noisy else circuit.set_statevector
                )
                restart(np.eye(1, 2**width)[0])
            own = dict(zip(measurement.angles, angles[copy * count :], strict=False))
            circuit.compose(to_circuit(measurement.gates, width, own), inplace=True, copy=False)
            circuit.save_probabilities(measurement.qubits, label=f"p{copy}")
        return circuit, angles
