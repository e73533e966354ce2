"""Runs a function on a slice of its windows at a time, so that memory does not follow the batch."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor

Function = Callable[[Tensor, Tensor], Tensor]


def chunked(
    function: Function, sliced: Tensor, shared: Tensor, size: int, *, keep: int = 0, dim: int = 2
) -> Tensor:
    """``function(sliced, shared)``, in slices of about ``size`` along ``dim`` of input and output.

    For a length of up to ``keep``, autograd records the slices as usual. Of the rest, nothing but
    the arguments is kept, and the backward pass runs each slice again.
    """
    length = sliced.shape[dim]
    if length <= size:
        return function(sliced, shared)
    size = -(-length // -(-length // size))  # as many slices, but of even length
    again = min(length, max(0, -((keep - length) // size)) * size)
    first, last = sliced.split([again, length - again], dim)
    # The backward pass goes in reverse, so it frees the kept slices before it runs any again.
    parts = [_Chunked.apply(function, first, shared, size, dim)] if again else []
    parts += [function(part, shared) for part in last.split(size, dim) if part.shape[dim]]
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def recomputed(function: Function, windows: Tensor, weights: Tensor) -> Tensor:
    """``function(windows, weights)``, keeping only the arguments for the backward pass."""
    return _Chunked.apply(function, windows, weights, windows.shape[2], 2)


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Make a hand-written backward pass refuse to be differentiated.

    Under torch's ``once_differentiable``, a second derivative can silently lose terms.
    """

    @wraps(backward)
    def checked(ctx: Any, *slopes: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "Quantum layers have no second derivatives: create_graph=True is not supported."
            )
        return backward(ctx, *slopes)

    return checked


def gradients(values: Tensor, leaves: Sequence[Tensor], slope: Tensor) -> list[Tensor | None]:
    """The gradient of each leaf that requires one, given the gradient ``slope`` of ``values``."""
    with torch.enable_grad():
        # A hook, because handing autograd a gradient makes it import sympy, which takes a while.
        values.register_hook(lambda _: slope)
        total = values.sum()
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    found = iter(torch.autograd.grad(total, wanted, materialize_grads=True))
    return [next(found) if leaf.requires_grad else None for leaf in leaves]


class _Chunked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, function: Function, sliced: Tensor, shared: Tensor, size: int, dim: int
    ) -> Tensor:
        ctx.function, ctx.size, ctx.dim = function, size, dim
        ctx.save_for_backward(sliced, shared)
        for index, part in enumerate(sliced.split(size, dim)):
            values = function(part, shared)
            if not index:
                shape = list(values.shape)
                shape[dim] = sliced.shape[dim]
                output = values.new_empty(shape)
            output.narrow(dim, index * size, part.shape[dim]).copy_(values)
        return output

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sliced, shared = ctx.saved_tensors
        needs, size, dim = ctx.needs_input_grad[1:3], ctx.size, ctx.dim
        of_sliced = torch.empty_like(sliced) if needs[0] else None
        of_shared = torch.zeros_like(shared) if needs[1] else None
        parts = zip(sliced.split(size, dim), gradient.split(size, dim), strict=True)
        for index, (part, slope) in enumerate(parts):
            leaves = (
                part.detach().requires_grad_(needs[0]),
                shared.detach().requires_grad_(needs[1]),
            )
            with torch.enable_grad():
                own, common = gradients(ctx.function(*leaves), leaves, slope)
            if of_sliced is not None and own is not None:
                of_sliced.narrow(dim, index * size, part.shape[dim]).copy_(own)
            if of_shared is not None and common is not None:
                of_shared += common
        return None, of_sliced, of_shared, None, None
