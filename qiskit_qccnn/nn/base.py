"""What all quantum layers share: filters, their weights, and a back end."""

import math
from collections.abc import Hashable
from typing import Any, ClassVar

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, reuploading_circuit
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.evaluator import Evaluator
from qiskit_qccnn.nn.qnn import FilterQNN, FilterSamplerQNN

MAX_DEFAULT_QUBITS = 20
"""The widest circuit that a layer builds unasked."""

_NO_BIAS = "A quantum layer has no bias. Leave it to the layer that follows."


class QuantumLayer(nn.Module):
    """Applies filters to windows. Subclasses say how an input is cut into windows.

    Attributes:
        weight: ``(filters, weights)``, in the order of the circuit's ``weight_params``.
        evaluator: The circuit on its back end.
    """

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
        if bias:
            raise InputError(_NO_BIAS)
        self._weight_shape = filters, circuit.num_weights
        self.evaluator = Evaluator(circuit, as_estimator(backend))
        weight = torch.empty(self._weight_shape, device=device, dtype=dtype)
        self.weight = nn.Parameter(weight, requires_grad=trainable)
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
        # A subclass with a forward pass of its own may have a use for these names.
        if type(self).forward is QuantumLayer.forward and value is not None:
            if name == "bias":
                raise AttributeError(_NO_BIAS)
            if name in ("shots", "calibration", "gradient", "grid", "mitigation"):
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
        """Whether the weights get gradients. It can be assigned."""
        return self.weight.requires_grad

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.weight.requires_grad_(trainable)

    def reset_parameters(self) -> None:
        """Draw the weights uniformly from [0, 2π)."""
        nn.init.uniform_(self.weight, 0, 2 * math.pi)

    def to_qnn(self) -> FilterQNN | FilterSamplerQNN:
        """The filter on its back end as an ``EstimatorQNN`` or ``SamplerQNN``, without weights."""
        kind = FilterSamplerQNN if self.circuit.probabilities else FilterQNN
        return kind(self.circuit, self.backend)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the filters, in the higher precision of ``input`` and the weights."""
        weight, evaluator = self.weight, self.evaluator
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
        if unpack_dual(input).tangent is not None or unpack_dual(weight).tangent is not None:
            raise NotImplementedError(
                "Quantum layers have no forward-mode derivatives. Use backward(), or "
                "torch.autograd.grad()."
            )
        # On a GPU this check would stall the step, so there NaN passes through, as in Conv2d.
        if input.is_cpu and not math.isfinite(input.detach().sum()) and not input.isfinite().all():
            raise InputError(f"The input of {type(self).__name__} holds NaN or infinite values.")
        if evaluator.connector is not None:
            return self._evaluate(input, weight)
        return evaluator.replayer(
            self._evaluate, input, weight, nanoseconds=self._nanoseconds, variant=self._settings()
        )

    def _evaluate(self, input: Tensor, weight: Tensor) -> Tensor:
        dtype = torch.promote_types(input.dtype, weight.dtype)
        kind = input.device.type
        if dtype.itemsize >= 4 and not (
            torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        ):
            return self._apply_filters(input.to(dtype), weight.to(dtype).unsqueeze(2))
        # Phases lose all meaning in half precision.
        work = torch.promote_types(dtype, torch.float32)
        with torch.autocast(kind, enabled=False):
            return self._apply_filters(input.to(work), weight.to(work).unsqueeze(2)).to(dtype)

    def _apply_filters(self, input: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def _count_windows(self, input: Tensor) -> int:
        """Roughly how many windows each filter sees."""
        raise NotImplementedError

    def _settings(self) -> Hashable:
        """The attributes that change what the layer does with an input."""
        return None

    def _nanoseconds(self, input: Tensor) -> float:
        return self.evaluator.nanoseconds(len(self.weight) * self._count_windows(input))

    def _describe(self) -> str:
        frozen = "" if self.trainable else ", trainable=False"
        return f"circuit={self.circuit}, backend={self.backend!r}{frozen}"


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
    if not isinstance(circuit, FilterCircuit):
        raise TypeError(
            f"circuit must be a FilterCircuit, got {type(circuit).__name__}. Wrap a QuantumCircuit "
            f"as FilterCircuit(circuit, input_params, weight_params)."
        )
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
