"""The kernel as a torch operator, ``qiskit_qccnn::convolve``, and its place in autograd."""

from typing import Any

import torch
from torch import Tensor

from qiskit_qccnn.simulator.chunks import gradients
from qiskit_qccnn.simulator.compiled import Compiled
from qiskit_qccnn.simulator.modes import Named, is_ordinary
from qiskit_qccnn.simulator.windows import Sliding

SLIDING_SCHEMA = "int[] kernel_size, int[] stride, int[] dilation, int groups"
"""A ``Sliding``, as the last arguments of an operator."""

_FORWARD, _BACKWARD = "qiskit_qccnn::convolve", "qiskit_qccnn::convolve_backward"


def convolve(compiled: Compiled, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
    """``compiled.forward``, with gradients."""
    if _can_call_directly(images, weights):
        return _Direct.apply(images, weights, compiled, sliding)
    return torch.ops.qiskit_qccnn.convolve(images, weights, compiled.name, *sliding)


def as_sliding(
    kernel_size: list[int], stride: list[int], dilation: list[int], groups: int
) -> Sliding:
    """The ``Sliding`` that an operator was given."""
    return Sliding(tuple(kernel_size), tuple(stride), tuple(dilation), groups)


def _can_call_directly(first: Tensor, second: Tensor) -> bool:
    """Whether nothing watches torch's operators. A small step spends half its time in them."""
    is_watched = torch.overrides.has_torch_function((first, second))
    return is_ordinary(first) and is_ordinary(second) and not is_watched


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, weights: Tensor, compiled: Compiled, sliding: Sliding
    ) -> Tensor:
        ctx.compiled, ctx.sliding = compiled, sliding
        ctx.save_for_backward(images, weights)
        return compiled.forward(images, weights, sliding)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (images, weights), compiled, sliding = ctx.saved_tensors, ctx.compiled, ctx.sliding
        needs = ctx.needs_input_grad
        if torch.is_grad_enabled() or not _has_memory(slope):
            # The gradient is to be differentiated or mapped over, which the kernel cannot do.
            def plain(images: Tensor, weights: Tensor) -> Tensor:
                windows = sliding.windows(images, weights.shape[0])
                return sliding.maps(compiled.plain(windows, weights.unsqueeze(2)), images)

            of_images, of_weights = gradients(plain, (images, weights), needs[:2], slope)
        elif _can_call_directly(images, slope):
            of_images, of_weights = compiled.backward(images, weights, slope, sliding, needs[0])
        else:
            of_images, of_weights = torch.ops.qiskit_qccnn.convolve_backward(
                images, weights, slope, needs[0], compiled.name, *sliding
            )
        return of_images if needs[0] else None, of_weights, *[None] * (len(needs) - 2)


def _has_memory(slope: Tensor) -> bool:
    """Under ``vmap``, a slope looks like an ordinary tensor, and has no numbers of its own."""
    try:
        slope.untyped_storage()
    except NotImplementedError:
        return False
    return True


def _remember(ctx: Any, inputs: tuple, output: Tensor) -> None:
    images, weights, name, *sliding = inputs
    ctx.compiled, ctx.sliding = Named.everything[name], as_sliding(*sliding)
    ctx.save_for_backward(images, weights)


torch.library.define(
    _FORWARD, f"(Tensor images, Tensor weights, str program, {SLIDING_SCHEMA}) -> Tensor"
)
torch.library.define(
    _BACKWARD,
    f"(Tensor images, Tensor weights, Tensor slope, bool to_images, str program, {SLIDING_SCHEMA})"
    f" -> (Tensor, Tensor)",
)
torch.library.register_autograd(_FORWARD, _Direct.backward, setup_context=_remember)


@torch.library.impl(_FORWARD, "cpu")
def _forward(images: Tensor, weights: Tensor, name: str, *sliding: Any) -> Tensor:
    return Named.everything[name].forward(images, weights, as_sliding(*sliding))


@torch.library.register_fake(_FORWARD)
def _forward_shape(images: Tensor, weights: Tensor, name: str, *sliding: Any) -> Tensor:
    return images.new_empty(
        Named.everything[name].maps_shape(images, weights, as_sliding(*sliding))
    )


@torch.library.impl(_BACKWARD, "cpu")
def _backward(
    images: Tensor, weights: Tensor, slope: Tensor, to_images: bool, name: str, *sliding: Any
) -> tuple[Tensor, Tensor]:
    compiled = Named.everything[name]
    of_images, of_weights = compiled.backward(
        images, weights, slope, as_sliding(*sliding), to_images
    )
    return of_images if to_images else images.new_empty(0), of_weights


@torch.library.register_fake(_BACKWARD)
def _backward_shapes(
    images: Tensor, weights: Tensor, slope: Tensor, to_images: bool, *_: Any
) -> tuple[Tensor, Tensor]:
    return images.new_empty(images.shape if to_images else 0), weights.new_empty(weights.shape)
