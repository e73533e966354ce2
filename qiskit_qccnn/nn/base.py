"""What all quantum layers share: filters, their weights, and a back end."""

import math
from typing import Any, ClassVar

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, reuploading_circuit
from qiskit_qccnn.circuits.filter import check_filter
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.evaluator import Evaluator
from qiskit_qccnn.nn.qnn import FilterQNN, FilterSamplerQNN

MAX_DEFAULT_QUBITS = 20
"""The widest circuit that a layer builds unasked."""


class QuantumLayer(nn.Module):
    """Applies filters to windows. Subclasses say how an input is cut into windows.

    Attributes:
        weight: ``(filters, weights)``, in the order of the circuit's ``weight_params``.
        bias: A number that is added to each output channel, or ``None``.
        evaluator: The circuit on its back end.
    """

    bias: nn.Parameter | None
    _sizes: ClassVar[tuple[str, ...]] = ()
    """The attributes that the circuit and the weights were made to fit."""

    def __init__(
        self,
        circuit: FilterCircuit,
        filters: int,
        *,
        backend: str | BaseEstimatorV2,
        trainable: bool,
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self._weight_shape = filters, circuit.num_weights
        self.evaluator = Evaluator(circuit, as_estimator(backend))
        weight = torch.empty(self._weight_shape, device=_torch_device(device), dtype=dtype)
        self.weight = nn.Parameter(weight, requires_grad=trainable)
        self.register_parameter("bias", None)
        if bias:
            channels = weight.new_empty(filters * circuit.num_outputs)
            self.bias = nn.Parameter(channels, requires_grad=trainable)
        self.reset_parameters()

    def __setattr__(self, name: str, value: Any) -> None:
        if "evaluator" in vars(self):  # the layer has been made
            self._check_assignment(name, value)
        super().__setattr__(name, value)

    def _check_assignment(self, name: str, value: object) -> None:
        """Refuse an assignment that the layer would not follow."""
        if name in ("circuit", *self._sizes):
            raise AttributeError(
                f"A layer's {name} cannot be changed, because its circuit and its weights must "
                f"fit each other. Make a new {type(self).__name__}."
            )
        if name == "weight" and isinstance(value, Tensor) and value.shape != self._weight_shape:
            raise InputError(
                f"weight must have the shape (filters, weights) = {self._weight_shape}, "
                f"got {tuple(value.shape)}."
            )
        if name == "bias" and isinstance(value, Tensor):
            channels = self._weight_shape[0] * self.circuit.num_outputs
            if value.shape != (channels,):
                raise InputError(
                    f"bias must have the shape ({channels},), got {tuple(value.shape)}."
                )
        # A subclass with a forward pass of its own may have a use for these names.
        is_setting = name in ("shots", "calibration", "gradient", "grid", "mitigation")
        if is_setting and type(self).forward is QuantumLayer.forward and value is not None:
            raise AttributeError(
                f"{name} is a setting of the back end. Assign a new one: "
                f"layer.backend = get_backend(..., {name}=...)."
            )

    @property
    def circuit(self) -> FilterCircuit:
        """The filter."""
        return self.evaluator.circuit

    @property
    def backend(self) -> BaseEstimatorV2:
        """Where the filter runs. Assign a name or a back end to move the layer there."""
        return self.evaluator.backend

    @backend.setter
    def backend(self, backend: str | BaseEstimatorV2) -> None:
        self.evaluator = Evaluator(self.circuit, as_estimator(backend))

    @property
    def trainable(self) -> bool:
        """Whether the weights and the bias get gradients. It can be assigned."""
        return self.weight.requires_grad

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.requires_grad_(trainable)

    def reset_parameters(self) -> None:
        """Draw the weights uniformly from [0, 2π), and the bias as ``Conv2d`` does."""
        nn.init.uniform_(self.weight, 0, 2 * math.pi)
        if self.bias is not None:
            bound = self.circuit.num_inputs**-0.5
            nn.init.uniform_(self.bias, -bound, bound)

    def to_qnn(self) -> FilterQNN | FilterSamplerQNN:
        """The filter on its back end as an ``EstimatorQNN`` or ``SamplerQNN``, without weights."""
        kind = FilterSamplerQNN if self.circuit.probabilities else FilterQNN
        return kind(self.circuit, self.backend)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the filters, in the higher precision of ``input`` and the weights."""
        weight = self.weight
        if not isinstance(input, Tensor):
            raise TypeError(
                f"{type(self).__name__} takes a torch.Tensor, got {type(input).__name__}."
            )
        if not input.is_floating_point():
            raise TypeError(
                f"{type(self).__name__} takes floating-point pixels, got {input.dtype}. Pixels "
                f"become angles, so scale them first: x / 127.5 - 1 maps 0 to 255 onto [-1, 1]."
            )
        if input.device != weight.device:
            raise InputError(
                f"The input is on {input.device}, but the layer is on {weight.device}."
            )
        if weight.shape != self._weight_shape:  # as after functional_call(), or assigning its data
            self._check_assignment("weight", weight)
        if input.dtype == weight.dtype and input.dtype.itemsize >= 4:
            return self._apply_filters(input, weight)
        dtype = torch.promote_types(input.dtype, weight.dtype)
        work = torch.promote_types(dtype, torch.float32)  # phases mean nothing in half precision
        return self._apply_filters(input.to(work), weight.to(work)).to(dtype)

    def _apply_filters(self, input: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def _describe(self) -> str:
        bias = "" if self.bias is None else ", bias=True"
        frozen = "" if self.trainable else ", trainable=False"
        return f"circuit={self.circuit}, backend={self.backend!r}{bias}{frozen}"


def _torch_device(device: torch.device | str | None) -> torch.device | None:
    try:
        return None if device is None else torch.device(device)
    except RuntimeError as error:
        raise InputError(
            f"device is where torch keeps the weights, such as 'cpu' or 'cuda'; got {device!r}. "
            f"A simulator or a quantum device is given as backend=get_backend(...)."
        ) from error


def resolve_circuit(circuit: FilterCircuit | None, num_inputs: int, remedy: str) -> FilterCircuit:
    """The filter for windows of ``num_inputs`` pixels. ``remedy`` says how to make them smaller."""
    if circuit is None:
        if num_inputs > MAX_DEFAULT_QUBITS:
            raise InputError(
                f"A window of {num_inputs} values would need {num_inputs} qubits, and the default "
                f"circuit is limited to {MAX_DEFAULT_QUBITS}. Use {remedy}, or pass circuit="
                f"reuploading_circuit({num_inputs}, encoding='amplitude'), which has "
                f"{(num_inputs - 1).bit_length()} qubits and as many outputs."
            )
        return reuploading_circuit(num_inputs)
    check_filter(circuit)
    if circuit.num_inputs != num_inputs:
        raise InputError(
            f"The circuit takes {circuit.num_inputs} inputs, but a window of this layer has "
            f"{num_inputs} values."
        )
    return circuit


def count_filters(name: str, outputs: int, circuit: FilterCircuit, groups: int = 1) -> int:
    """How many filters give ``outputs`` channels; ``name`` is that argument's name."""
    unit = groups * circuit.num_outputs
    if outputs % unit:
        each = f"{circuit.num_outputs} outputs"
        if groups > 1:
            each += f" for each of {groups} groups"
        raise InputError(
            f"{name} must be a multiple of {unit}, because a filter gives {each}; got {outputs}. "
            f"The next that works is {round_up(outputs, unit)}."
        )
    return outputs // circuit.num_outputs


def round_up(value: int, unit: int) -> int:
    """The smallest multiple of ``unit`` that is at least ``value``."""
    return math.ceil(value / unit) * unit
