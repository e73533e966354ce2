"""The filters near a given one. On real images their outputs span few dimensions.

A noisy filter is a mixture of circuits with stray turns, so it lies close to that span too.
"""

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.simulator import Simulator

_BASIS_RADIANS, _TRIAL_RADIANS = 0.12, 0.04
"""The standard deviation of each stray turn in the neighbours that make the basis, and in those
that stand in for the device when a basis is tried."""

_TRIAL_VALUES = 16

_EMPHASIS = 10
"""The constant and the ideal outputs are scaled up by this, so that no basis leaves them out."""


class Neighbours:
    """A circuit with a stray turn in each rotation, and wherever a qubit starts or ends a stage.

    All its numbers are ideal and in double precision. A plan then follows from the windows and the
    weights alone, and a repeat asks for the same rows whatever the calibration or the machine.
    """

    def __init__(self, circuit: FilterCircuit) -> None:
        self.circuit = circuit
        strayed = _with_strays(circuit)
        self._num_strays = strayed.num_weights - circuit.num_weights
        self._strayed = Simulator(strayed.measurements, strayed.angles)
        self.simulator = Simulator(circuit.measurements, circuit.angles)

    def ideal(self, windows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """``(windows, outputs)``; the filter itself, for ``(windows, pixels)``."""
        return _simulate(self.simulator, windows, weights[None])

    def family(self, windows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """``(windows, columns)``: 1, the ideal outputs, and how ``count`` neighbours differ."""
        ideal = self.ideal(windows, weights)
        nearby = self._nearby(windows, weights, count, _BASIS_RADIANS, seed=0)
        emphasised = _EMPHASIS * np.column_stack([np.ones(len(ideal)), ideal])
        return np.hstack([emphasised, nearby - np.tile(ideal, count)])

    def trials(self, windows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """``(windows, trials, outputs)``; neighbours that no family holds."""
        count = -(-_TRIAL_VALUES // self.circuit.num_outputs)
        values = self._nearby(windows, weights, count, _TRIAL_RADIANS, seed=1)
        return values.reshape(len(windows), count, -1)

    def shot_variance(self, values: np.ndarray) -> np.ndarray:
        """About the variance of one shot of each output whose means are ``(…, outputs)``.

        It is exact for a probability or a single Pauli, but for a floor that stands for noise.
        """
        low, high = self.circuit.bounds
        radius = (high - low) / 2
        at_centre = radius**2
        if not self.circuit.probabilities:
            terms = [m.coefficients[:, m.strings.any(1)] for m in self.circuit.measurements]
            at_centre = np.square(np.hstack(terms)).sum(1)
        offset = (values - low - radius) / np.where(radius > 0, radius, 1)
        return at_centre * (1 - 0.98 * offset**2)

    def _nearby(
        self, windows: np.ndarray, weights: np.ndarray, count: int, radians: float, seed: int
    ) -> np.ndarray:
        strays = radians * np.random.default_rng(seed).normal(size=(count, self._num_strays))
        return _simulate(self._strayed, windows, np.hstack([np.tile(weights, (count, 1)), strays]))


def _simulate(simulator: Simulator, windows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``(windows, filters × outputs)``, for a row of ``weights`` for each filter."""
    inputs = torch.from_numpy(np.ascontiguousarray(windows.T))[None]
    return simulator(inputs, torch.from_numpy(weights)[..., None]).flatten(0, 1).T.numpy()


def _with_strays(circuit: FilterCircuit) -> FilterCircuit:
    """The filter with the stray turns as further weights."""
    strayed, strays = QuantumCircuit(circuit.num_qubits), list[Parameter]()

    def stray() -> Parameter:
        strays.append(Parameter(f"a stray turn, number {len(strays)}"))
        return strays[-1]

    def shake(qubit: int) -> None:
        strayed.rx(stray(), qubit)
        strayed.rz(stray(), qubit)
        strayed.ry(stray(), qubit)

    moving = set(circuit.angles.depending_on(inputs=True, weights=False))
    # A stage is a run of gates on one qubit that all depend on the pixels, or all do not.
    stages: dict[int, bool] = {}
    for operation, qubits, angle in circuit.gates:
        for qubit in qubits:
            if stages.get(qubit) != (angle in moving):
                shake(qubit)
            stages[qubit] = angle in moving
        if angle is None:
            strayed.append(operation, qubits)
        else:
            strayed.append(type(operation)(circuit.expressions[angle] + stray()), qubits)
    for qubit in range(circuit.num_qubits):
        shake(qubit)
    return FilterCircuit(
        strayed,
        circuit.input_params,
        [*circuit.weight_params, *strays],
        circuit.observables or None,
        probabilities=circuit.probabilities,
        pixel_map=circuit.pixel_map,
    )
