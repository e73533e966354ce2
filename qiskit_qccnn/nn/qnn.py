"""A filter as an ``EstimatorQNN`` or a ``SamplerQNN``, for Qiskit Machine Learning's own tools."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.primitives import BaseEstimatorV2
from qiskit_machine_learning.neural_networks import EstimatorQNN, NeuralNetwork, SamplerQNN

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.filter import check_filter
from qiskit_qccnn.circuits.stock_qnn import output_places
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.evaluator import Evaluator


class FilterNetwork(NeuralNetwork):
    """The passes that ``FilterQNN`` and ``FilterSamplerQNN`` share."""

    _evaluator: Evaluator

    @property
    def filter(self) -> FilterCircuit:
        """The filter."""
        return self._evaluator.circuit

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
        values = self._interpreted(self._evaluator(windows.T[None], row[None, :, None]))
        return values[0].T.reshape(-1, *self.output_shape).numpy()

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
                for total in self._interpreted(outputs).sum((0, 2))
            ]
        by_leaf = [
            torch.stack(own, 1).unflatten(1, self.output_shape).numpy()
            for own in zip(*slopes, strict=True)
        ]
        return (by_leaf[1] if self.input_gradients else None), by_leaf[0]

    def _interpreted(self, outputs: torch.Tensor) -> torch.Tensor:
        """The network's outputs from the filter's, which both lie along the second axis."""
        return outputs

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


class FilterQNN(FilterNetwork, EstimatorQNN):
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
        check_filter(circuit)
        if circuit.probabilities:
            raise InputError("This filter gives probabilities. Use FilterSamplerQNN for it.")
        self._evaluator = Evaluator(circuit, as_estimator(backend))
        super().__init__(
            estimator=self._evaluator.backend,
            observables=circuit.observables,
            input_gradients=input_gradients,
            default_precision=0.0,
            **_stock_arguments(circuit, circuit.circuit),
        )
        self._num_inputs = circuit.num_inputs  # pixels, which a pixel map turns into parameters


class FilterSamplerQNN(FilterNetwork, SamplerQNN):
    """A ``SamplerQNN`` for a filter that was made with ``probabilities``, on any back end.

    ``interpret`` and ``output_shape`` are those of ``SamplerQNN``, and the other arguments those
    of ``FilterQNN``. The back end sets the shots, and without any the probabilities are exact.

    Example:
        >>> from qiskit.circuit.library import zz_feature_map
        >>> circuit = zz_feature_map(2)
        >>> both = FilterCircuit(circuit, circuit.parameters, [], probabilities=[0, 1])
        >>> parity = FilterSamplerQNN(both, interpret=lambda k: k.bit_count() % 2, output_shape=2)
        >>> parity.forward([[0.1, 0.2]], []).shape
        (1, 2)
    """

    def __init__(
        self,
        circuit: FilterCircuit,
        backend: str | BaseEstimatorV2 = "torch",
        *,
        interpret: Callable[[int], int | tuple[int, ...]] | None = None,
        output_shape: int | tuple[int, ...] | None = None,
        input_gradients: bool = True,
    ) -> None:
        check_filter(circuit)
        if not circuit.probabilities:
            raise InputError("This filter gives expectation values. Use FilterQNN for it.")
        self._evaluator = Evaluator(circuit, as_estimator(backend))
        measured, bits = circuit.circuit, ClassicalRegister(len(circuit.probabilities))
        measured.add_register(bits)
        measured.measure(circuit.probabilities, bits)
        super().__init__(
            interpret=interpret,
            output_shape=output_shape,
            input_gradients=input_gradients,
            **_stock_arguments(circuit, measured),
        )
        self._num_inputs = circuit.num_inputs

    def set_interpret(
        self,
        interpret: Callable[[int], int | tuple[int, ...]] | None = None,
        output_shape: int | tuple[int, ...] | None = None,
    ) -> None:
        """Change ``interpret`` and ``output_shape``. Without them, each outcome is an output."""
        if interpret is None:
            interpret, output_shape = int, self.filter.num_outputs
        super().set_interpret(interpret, output_shape)
        self._places = torch.tensor(output_places(self, list(range(self.filter.num_outputs))))

    def _interpreted(self, outputs: torch.Tensor) -> torch.Tensor:
        totals = outputs.new_zeros(len(outputs), math.prod(self.output_shape), outputs.shape[2])
        return totals.index_add(1, self._places, outputs)


def _stock_arguments(circuit: FilterCircuit, own: QuantumCircuit) -> dict:
    """The stock classes insist that every listed parameter is in the circuit ``own``."""
    for parameter in {*circuit.input_params, *circuit.weight_params} - {*own.parameters}:
        own.global_phase += parameter
    return {
        "circuit": own,
        "input_params": circuit.input_params,
        "weight_params": circuit.weight_params,
    }
