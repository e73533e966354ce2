"""The quantum counterparts of ``torch.nn.Conv2d`` and ``Conv3d``."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import product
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
from qiskit_qccnn.nn.evaluator import Evaluator
from qiskit_qccnn.simulator.chunks import chunked, first_order

Size = int | Sequence[int]

MAX_WINDOW_VALUES = 2**25
"""Overlapping windows are a larger copy of the input. Past this, it is made in slices."""

_PAD_MODES = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "replicate",
    "circular": "circular",
}

_SLIDING = "stride", "padding", "dilation", "padding_mode"
"""The settings that can be assigned to a layer, since its circuit and weights do not fix them."""


class _Patches(torch.autograd.Function):
    """Copies out a view of images' patches. Going back is several times faster than ``unfold``."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.shape, ctx.view = images.shape, view
        return view(images).clone(memory_format=torch.contiguous_format)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        gradient = slope.new_zeros(ctx.shape)
        patches = ctx.view(gradient)
        # Patches may overlap, but their pixels at any one place in the kernel are distinct.
        for place in product(*map(range, patches.shape[1 : len(ctx.shape) - 1])):
            index: tuple[slice | int, ...] = slice(None), *place
            patches[index].add_(slope[index])
        return gradient, None


class _QuantumConvNd(QuantumLayer):
    _dims: ClassVar[int]
    _sizes = "in_channels", "out_channels", "kernel_size", "groups"

    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...] | str
    padding_mode: str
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
        extent = [d * (k - 1) + 1 for k, d in zip(self.kernel_size, dilation, strict=True)]
        vars(self).update(
            stride=stride,
            padding=padding,
            dilation=dilation,
            padding_mode=check_name("padding_mode", padding_mode, _PAD_MODES),
            _extent=extent,
            _margins=_find_margins(padding, stride, extent),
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
            axes = ", ".join("DHW"[-dims:])
            raise InputError(
                f"{name} expects {self.in_channels} input channels, in the shape "
                f"(N, {self.in_channels}, {axes}) or ({self.in_channels}, {axes}); "
                f"got {tuple(input.shape)}."
            )
        if input.dim() == dims + 1:
            return self._apply_filters(input[None], weights)[0]
        if any(self._margins):
            input = pad(input, self._margins, _PAD_MODES[self.padding_mode])
        if any(size < extent for size, extent in zip(input.shape[2:], self._extent, strict=True)):
            raise InputError(
                f"The image is smaller than the kernel: {name} needs at least "
                f"{tuple(self._extent)} after padding, got {tuple(input.shape[2:])}."
            )
        # The backward pass needs these settings as they are now, whatever is assigned meanwhile.
        view = partial(_view_patches, self._extent, self.stride, self.dilation)
        convolve = partial(self._convolve, view, self.evaluator)
        if self.evaluator.connector is not None:  # running a slice again would send its rows twice
            return convolve(input, weights)
        values = math.prod(input.shape[1:] + self.kernel_size) // math.prod(self.stride) + 1
        if self.groups > 1:  # each filter is then given a copy of its group's windows
            values *= len(weights) // self.groups
        return chunked(convolve, input, weights, max(1, MAX_WINDOW_VALUES // values), dim=0)

    def _convolve(
        self,
        view: Callable[[Tensor], Tensor],
        evaluator: Evaluator,
        images: Tensor,
        weights: Tensor,
    ) -> Tensor:
        groups, patches = self.groups, _Patches.apply(images, view)
        positions = patches.shape[1 + self._dims :]
        windows = patches.view(groups, self.circuit.num_inputs, math.prod(positions))
        if 1 < groups < weights.shape[0]:
            windows = windows.repeat_interleave(weights.shape[0] // groups, dim=0)
        values = evaluator(windows, weights)
        return values.reshape(self.out_channels, *positions).transpose(0, 1).contiguous()

    def _count_windows(self, input: Tensor) -> int:
        margin, sides = max(self._margins, default=0), input.shape[-self._dims :]
        count = math.prod(input.shape[: -self._dims - 1])
        return count * math.prod(side + 2 * margin for side in sides) // math.prod(self.stride)

    def _settings(self) -> Hashable:
        return self.stride, self.padding, self.dilation, self.padding_mode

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


def _view_patches(
    extent: Sequence[int], stride: Sequence[int], dilation: Sequence[int], images: Tensor
) -> Tensor:
    """A view of ``images`` with the axes (channels, kernel…, images, positions…)."""
    dims = len(extent)
    for axis in range(dims):
        images = images.unfold(2 + axis, extent[axis], stride[axis])
        if dilation[axis] > 1:
            images = images[..., :: dilation[axis]]
    return images.permute(1, *range(2 + dims, 2 + 2 * dims), 0, *range(2, 2 + dims))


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
        trainable: ``False`` freezes the weights. Inputs still get their gradients.
        bias: Only ``False``, as there is none.

    Example:
        >>> layer = QuantumConv2d(1, 4, 2, stride=2)
        >>> layer(torch.rand(8, 1, 28, 28) * 2 - 1).shape, layer.weight.shape
        (torch.Size([8, 4, 14, 14]), torch.Size([1, 4]))
    """

    _dims = 2


class QuantumConv3d(_QuantumConvNd):
    """``QuantumConv2d`` for volumes ``(N, C_in, D, H, W)``.

    Example:
        >>> layer = QuantumConv3d(8, 64, 2, stride=2, groups=8)
        >>> layer(torch.rand(2, 8, 7, 7, 3)).shape, layer.weight.shape
        (torch.Size([2, 64, 3, 3, 1]), torch.Size([8, 8]))
    """

    _dims = 3
