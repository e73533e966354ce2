"""The quantum counterpart of ``torch.nn.Linear``."""

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn.base import QuantumLayer, count_filters, resolve_circuit
from qiskit_qccnn.simulator.windows import Sliding

_WHOLE = Sliding(kernel_size=(), stride=(), dilation=(), groups=1)


class QuantumLinear(QuantumLayer):
    """Applies quantum filters to the last axis: ``(*, in_features)`` to ``(*, out_features)``.

    The arguments after the first two are those of ``QuantumConv2d``. Each filter gives one feature
    for each observable, so ``out_features`` sets the number of filters.

    Example:
        >>> QuantumLinear(3, 6)(torch.rand(5, 3)).shape
        torch.Size([5, 6])
    """

    _sizes = "in_features", "out_features"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        circuit: FilterCircuit | None = None,
        backend: str | BaseEstimatorV2 = "torch",
        trainable: bool = True,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.in_features = check_count("in_features", in_features)
        self.out_features = check_count("out_features", out_features)
        circuit = resolve_circuit(circuit, self.in_features, "a Linear layer first, to narrow it")
        filters = count_filters("out_features", self.out_features, circuit)
        super().__init__(
            circuit,
            filters,
            backend=backend,
            trainable=trainable,
            bias=bias,
            device=device,
            dtype=dtype,
        )

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self._describe()}"

    def _apply_filters(self, input: Tensor, weights: Tensor) -> Tensor:
        if input.shape[-1:] != (self.in_features,):
            raise InputError(
                f"QuantumLinear expects {self.in_features} features on the last axis, "
                f"got an input of shape {tuple(input.shape)}."
            )
        values = self.evaluator.convolve(input.reshape(-1, self.in_features), weights, _WHOLE)
        values = values.reshape(*input.shape[:-1], self.out_features)
        return values if self.bias is None else values + self.bias
