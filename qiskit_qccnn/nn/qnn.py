"""A filter as an ``EstimatorQNN``, for Qiskit Machine Learning's own tools."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit.primitives import BaseEstimatorV2
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.evaluator import Evaluator


class FilterQNN(EstimatorQNN):
    """An ``EstimatorQNN`` from windows and weights to a filter's outputs, on any back end.

    It works with the stock ``TorchConnector``. Input gradients are given only for input of up to
    two dimensions, since that class adds up those of more along the wrong axis.

    Args:
        circuit: The filter.
        backend: A name, the result of ``get_backend``, or any ``BaseEstimatorV2``.
        input_gradients: Whether ``backward`` gives them. Without them, layers before this one do
            not learn, so unlike in ``EstimatorQNN`` they are on by default.

    Example:
        >>> from qiskit_machine_learning.connectors import TorchConnector
        >>> from qiskit_qccnn import reuploading_circuit
        >>> TorchConnector(FilterQNN(reuploading_circuit(3)))(torch.rand(5, 3)).shape
        torch.Size([5, 3])
    """

    def __init__(
        self,
        circuit: FilterCircuit,
        backend: str | BaseEstimatorV2 = "torch",
        *,
        input_gradients: bool = True,
    ) -> None:
        self._evaluator = Evaluator(circuit, as_estimator(backend))
        # The base class insists that every listed parameter is in the circuit.
        complete = circuit.circuit
        for parameter in {*circuit.input_params, *circuit.weight_params} - {*complete.parameters}:
            complete.global_phase += parameter
        super().__init__(
            circuit=complete,
            estimator=self._evaluator.backend,
            observables=circuit.observables,
            input_params=circuit.input_params,
            weight_params=circuit.weight_params,
            input_gradients=input_gradients,
            default_precision=0.0,
        )
        self._num_inputs = circuit.num_inputs  # pixels, which a pixel map turns into parameters

    @contextmanager
    def on_backend(self, backend: str | BaseEstimatorV2) -> Iterator[None]:
        """Run the filter on another back end, for the block alone."""
        own = self._evaluator
        self._evaluator = Evaluator(own.circuit, as_estimator(backend))
        try:
            yield
        finally:
            self._evaluator = own

    def backward(
        self, input_data: ArrayLike | None, weights: ArrayLike | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The derivatives of each output by the inputs and by the weights."""
        if self.input_gradients and input_data is not None and np.ndim(input_data) > 2:
            raise InputError(
                f"Input gradients need a row for each window, got the shape "
                f"{np.shape(input_data)}. Use x.reshape(-1, {self.num_inputs}), or QuantumLinear."
            )
        return super().backward(input_data, weights)

    def _forward(self, input_data: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
        windows, row = self._tensors(input_data, weights)
        return self._evaluator(windows.T[None], row[None, :, None])[0].T.numpy()

    def _backward(
        self, input_data: np.ndarray | None, weights: np.ndarray | None
    ) -> tuple[np.ndarray | None, np.ndarray]:
        windows, row = self._tensors(input_data, weights)
        # Each sample is a filter of its own, so that one backward pass serves an output for all.
        leaves = [row.repeat(len(windows), 1).requires_grad_()]
        if self.input_gradients:
            leaves.append(windows.requires_grad_())
        with torch.enable_grad():
            outputs = self._evaluator.linearised(windows[..., None], leaves[0][..., None])
            slopes = [
                torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
                for total in outputs.sum((0, 2))
            ]
        by_leaf = [torch.stack(own, 1).numpy() for own in zip(*slopes, strict=True)]
        return (by_leaf[1] if self.input_gradients else None), by_leaf[0]

    def _tensors(
        self, input_data: np.ndarray | None, weights: np.ndarray | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        windows = np.zeros((1, 0)) if input_data is None else input_data
        row = np.zeros(0) if weights is None else weights
        if (windows.shape[1], len(row)) != (self.num_inputs, self.num_weights):
            raise InputError(
                f"The filter takes {self.num_inputs} inputs and {self.num_weights} weights, "
                f"got {windows.shape[1]} and {len(row)}."
            )
        return torch.tensor(windows), torch.tensor(row)
