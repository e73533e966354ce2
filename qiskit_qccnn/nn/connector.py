"""The bridge from torch to a Qiskit estimator: an ``EstimatorQNN`` and its ``TorchConnector``.

The network's inputs are the gate angles of the lowered circuit. The shift rule is exact for each of
them, and autograd supplies the chain rule back to pixels and weights.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from qiskit.circuit import ParameterVector
from qiskit.primitives import BaseEstimatorV2
from qiskit.primitives.containers import ObservablesArray
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN
from torch import Tensor

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.circuits.measurements import Z_TO_PROBABILITIES, map_bits
from qiskit_qccnn.circuits.outputs import z_strings
from qiskit_qccnn.scheduler import PatchScheduler

MAX_PUB_ANGLES = 2**24
"""A backward pass is split into PUBs of no more angles than this, to bound its memory."""

SPSA_LENGTH = 0.5
"""The length of SPSA's step, in radians, over all the angles that it shifts."""

NO_SECOND_DERIVATIVES = (
    "The shift rule gives no second derivatives, so create_graph=True needs a back end with "
    "gradient='backprop'."
)


class AngleQNN(EstimatorQNN):
    """A filter as a function of its gate angles, sending each pass as one broadcast PUB."""

    def __init__(self, circuit: FilterCircuit, estimator: BaseEstimatorV2) -> None:
        angles = ParameterVector("θ", len(circuit.angles))
        self._qubits = circuit.probabilities
        observables = circuit.observables or z_strings(self._qubits or (), circuit.num_qubits)
        super().__init__(
            circuit=to_circuit(circuit.timed_gates, circuit.num_qubits, angles),
            estimator=estimator,
            observables=observables,
            input_params=angles,
            input_gradients=True,
        )

    @cached_property
    def _broadcast_observables(self) -> ObservablesArray:
        return ObservablesArray(list(self.observables))

    def jacobian(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """``(rows, outputs, columns)``; the derivatives by the angles listed in ``columns``."""
        jacobian = np.zeros((len(rows), len(columns), *self.output_shape))
        if not jacobian.size:
            return jacobian.swapaxes(1, 2)
        if getattr(self.estimator, "gradient", None) == "spsa":
            return self._perturbed(rows, list(columns))
        # The shifts of all angles at once would take memory for the square of their number.
        width = max(1, MAX_PUB_ANGLES // (2 * self.num_inputs))
        for first in range(0, len(columns), width):
            part = slice(first, first + width)
            jacobian[:, part] = self._shifted(rows, columns[part])
        return jacobian.swapaxes(1, 2)

    def _shifted(self, rows: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """``(rows, columns, outputs)``; the shift rule."""
        shifts = np.zeros((2, len(columns), self.num_inputs))
        shifts[:, np.arange(len(columns)), list(columns)] = [[np.pi / 2], [-np.pi / 2]]
        size, slopes = max(1, MAX_PUB_ANGLES // shifts.size), []
        for start in range(0, len(rows), size):
            values = self._forward(rows[start : start + size, None, None] + shifts, None)
            slopes.append((values[:, 0] - values[:, 1]) / 2)
        return np.concatenate(slopes)

    def _perturbed(self, rows: np.ndarray, columns: list[int]) -> np.ndarray:
        """SPSA. Each row has a direction of its own, so the errors average out over windows.

        On average, a term of the output that holds ``m`` of the angles gets its derivative times
        ``cos(step) ** (m - 1)``, which this step keeps above 0.88.
        """
        step = SPSA_LENGTH / len(columns) ** 0.5
        signs = self.estimator.rng.choice([-1.0, 1.0], (len(rows), 1, len(columns)))
        shifts = np.zeros((len(rows), 2, self.num_inputs))
        shifts[..., columns] = signs * [[step], [-step]]
        values = self._forward(rows[:, None] + shifts, None)
        return (values[:, 0] - values[:, 1])[..., None] * signs / (2 * np.sin(step))

    def _forward(self, input_data: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        shape = input_data.shape[:-1] + self.output_shape
        if self._qubits and isinstance(self.estimator, PatchScheduler):
            rows = input_data.reshape(math.prod(shape[:-1]), self.num_inputs)
            return self.estimator.probabilities(self._circuit, self._qubits, rows).reshape(shape)
        pub = self._circuit, self._broadcast_observables, input_data[..., None, :]
        values = np.broadcast_to(self.estimator.run([pub]).result()[0].data.evs, shape)
        if self._qubits:  # another estimator can give only the means of the strings of Z
            return map_bits([Z_TO_PROBABILITIES] * len(self._qubits), values)
        return values

    def _backward(
        self, input_data: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, None]:
        return self.jacobian(input_data, range(self.num_inputs)), None


class AngleConnector(TorchConnector):
    """A ``TorchConnector`` that keeps its input's precision and shifts only the angles it must."""

    def __init__(self, circuit: FilterCircuit, estimator: BaseEstimatorV2) -> None:
        super().__init__(AngleQNN(circuit, estimator))

    def forward(self, input_data: Tensor, columns: Sequence[int] = ()) -> Tensor:
        """Outputs for rows of angles, differentiable by the angles listed in ``columns``."""
        return _ShiftRule.apply(input_data, self.neural_network, list(columns))


class _ShiftRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, qnn: AngleQNN, columns: list[int]) -> Tensor:
        ctx.qnn, ctx.columns = qnn, columns
        ctx.save_for_backward(rows)
        return rows.new_tensor(qnn.forward(rows.numpy(force=True), None))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError(NO_SECOND_DERIVATIVES)
        (rows,) = ctx.saved_tensors
        jacobian = rows.new_tensor(ctx.qnn.jacobian(rows.numpy(force=True), ctx.columns))
        slopes = torch.zeros_like(rows)
        slopes[:, ctx.columns] = (gradient[:, :, None] * jacobian).sum(1)
        return slopes, None, None
