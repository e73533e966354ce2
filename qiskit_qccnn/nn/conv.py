"""The quantum counterparts of ``torch.nn.Conv1d``, ``Conv2d`` and ``Conv3d``."""

import math
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor
from torch.nn.functional import pad

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn.base import (
    MAX_DEFAULT_QUBITS,
    QuantumLayer,
    count_filters,
    resolve_circuit,
    round_up,
)
from qiskit_qccnn.simulator.windows import Sliding

Size = int | Sequence[int]

_PAD_MODES = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "replicate",
    "circular": "circular",
}

_SLIDING = "stride", "padding", "dilation", "padding_mode"
"""The settings that can be assigned to a layer, since its circuit and weights do not fix them."""


class _QuantumConvNd(QuantumLayer):
    _dims: ClassVar[int]
    _sizes = "in_channels", "out_channels", "kernel_size", "groups"

    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...] | str
    padding_mode: str
    _sliding: Sliding
    _extent: list[int]
    _margins: list[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
        circuit: FilterCircuit | None = None,
        backend: str | BaseEstimatorV2 = "torch",
        trainable: bool = True,
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.in_channels = check_count("in_channels", in_channels)
        self.out_channels = check_count("out_channels", out_channels)
        self.groups = check_count("groups", groups)
        self.kernel_size = self._per_axis("kernel_size", kernel_size)
        self._set_sliding(
            stride=stride, padding=padding, dilation=dilation, padding_mode=padding_mode
        )
        if in_channels % groups:
            raise InputError(
                f"in_channels must be a multiple of groups={groups}, got {in_channels}."
            )
        window = self.in_channels // self.groups * math.prod(self.kernel_size)
        circuit = resolve_circuit(circuit, window, self._smaller_windows())
        filters = count_filters("out_channels", self.out_channels, circuit, self.groups)
        super().__init__(
            circuit,
            filters,
            backend=backend,
            trainable=trainable,
            bias=bias,
            device=device,
            dtype=dtype,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SLIDING:
            current = {each: getattr(self, each) for each in _SLIDING}
            self._set_sliding(**(current | {name: value}))
        else:
            super().__setattr__(name, value)

    def _set_sliding(
        self, *, stride: Size, padding: Size | str, dilation: Size, padding_mode: str
    ) -> None:
        """Set how the window moves, and what follows from that, or else change nothing."""
        stride, dilation = self._per_axis("stride", stride), self._per_axis("dilation", dilation)
        if not isinstance(padding, str):
            padding = self._per_axis("padding", padding, 0)
        sliding = Sliding(self.kernel_size, stride, dilation, self.groups)
        vars(self).update(
            stride=stride,
            padding=padding,
            dilation=dilation,
            padding_mode=check_name("padding_mode", padding_mode, _PAD_MODES),
            _sliding=sliding,
            _extent=sliding.extent,
            _margins=_find_margins(padding, stride, sliding.extent),
        )

    def extra_repr(self) -> str:
        defaults = {
            "padding": (0,) * self._dims,
            "dilation": (1,) * self._dims,
            "groups": 1,
            "padding_mode": "zeros",
        }
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        names = ["kernel_size", "stride", *changed]
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}, {self._describe()}"

    def _apply_filters(self, input: Tensor, weights: Tensor) -> Tensor:
        dims, name = self._dims, type(self).__name__
        if input.dim() - dims not in (1, 2) or input.shape[-dims - 1] != self.in_channels:
            axes = ", ".join("DHW"[-dims:] if dims > 1 else "L")
            raise InputError(
                f"{name} expects {self.in_channels} input channels, in the shape "
                f"(N, {self.in_channels}, {axes}) or ({self.in_channels}, {axes}); "
                f"got {tuple(input.shape)}."
            )
        if input.dim() == dims + 1:
            return self._apply_filters(input[None], weights)[0]
        if any(self._margins):
            input = pad(input, self._margins, _PAD_MODES[self.padding_mode])
        if any(map(operator.lt, input.shape[2:], self._extent, strict=True)):
            raise InputError(
                f"The image is smaller than the kernel: {name} needs at least "
                f"{tuple(self._extent)} after padding, got {tuple(input.shape[2:])}."
            )
        maps, bias = self.evaluator.convolve(input, weights, self._sliding), self.bias
        return maps if bias is None else maps + bias.view(-1, *[1] * dims)

    def _per_axis(self, name: str, value: Size, minimum: int = 1) -> tuple[int, ...]:
        values = list(value) if isinstance(value, Sequence) else [value] * self._dims
        if len(values) != self._dims:
            raise InputError(f"{name} must be one number or {self._dims}, got {value!r}.")
        return tuple(check_count(name, each, minimum) for each in values)

    def _smaller_windows(self) -> str:
        everything = self.in_channels * math.prod(self.kernel_size)
        for groups in range(1, self.in_channels + 1):
            if self.in_channels % groups == 0 and everything // groups <= MAX_DEFAULT_QUBITS:
                return (
                    f"groups={groups} with out_channels={round_up(self.out_channels, everything)} "
                    f"({everything // groups} qubits a filter)"
                )
        return "a smaller kernel"


def _find_margins(
    padding: Sequence[int] | str, stride: Sequence[int], extent: list[int]
) -> list[int]:
    """The padding at both ends of each axis, last axis first."""
    if not isinstance(padding, str):
        totals = [2 * each for each in padding]
    elif check_name("padding", padding, ["same", "valid"]) == "valid":
        totals = []
    elif max(stride) > 1:
        raise InputError(f"padding='same' needs a stride of 1, got {stride}.")
    else:
        totals = [each - 1 for each in extent]
    return [end for total in reversed(totals) for end in (total // 2, total - total // 2)]


class QuantumConv2d(_QuantumConvNd):
    """Slides quantum filters over images: ``(N, C_in, H, W)`` to ``(N, C_out, H_out, W_out)``.

    The positional arguments and ``padding_mode`` mean what they mean in ``torch.nn.Conv2d``. A
    filter sees all channels of its group, in the order of ``torch.nn.functional.unfold``, and gives
    one channel for each of its observables. So ``out_channels`` sets the number of filters, and
    channels run filter by filter.

    Pixels become rotation angles: scale them to about [-1, 1] first.

    Args:
        circuit: The filter. The default is ``reuploading_circuit`` with a qubit for each pixel.
        backend: A name, the result of ``get_backend``, or any ``BaseEstimatorV2``.
        trainable: ``False`` freezes the weights and the bias. Inputs still get their gradients.
        bias: Add a trained number to each output channel.

    Example:
        >>> layer = QuantumConv2d(1, 4, 2, stride=2)
        >>> layer(torch.rand(8, 1, 28, 28) * 2 - 1).shape, layer.weight.shape
        (torch.Size([8, 4, 14, 14]), torch.Size([1, 4]))
    """

    _dims = 2


class QuantumConv1d(_QuantumConvNd):
    """``QuantumConv2d`` for signals ``(N, C_in, L)``.

    Example:
        >>> QuantumConv1d(1, 3, 3, bias=True)(torch.rand(2, 1, 10)).shape
        torch.Size([2, 3, 8])
    """

    _dims = 1


class QuantumConv3d(_QuantumConvNd):
    """``QuantumConv2d`` for volumes ``(N, C_in, D, H, W)``.

    Example:
        >>> layer = QuantumConv3d(8, 64, 2, stride=2, groups=8)
        >>> layer(torch.rand(2, 8, 7, 7, 3)).shape, layer.weight.shape
        (torch.Size([2, 64, 3, 3, 1]), torch.Size([8, 8]))
    """

    _dims = 3
