"""Runs a function on a slice of its windows at a time, so that memory does not follow the batch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from qiskit_qccnn.simulator.modes import is_ordinary, needs_plain_torch

Function = Callable[[Tensor, Tensor], Tensor]


def chunked(
    function: Function, sliced: Tensor, shared: Tensor, size: int, *, keep: int = 0, dim: int = 2
) -> Tensor:
    """``function(sliced, shared)``, in slices of about ``size`` along ``dim`` of input and output.

    For a length of up to ``keep``, autograd records the slices as usual. Of the rest, nothing but
    the arguments is kept, and the backward pass runs each slice again.
    """
    length = sliced.shape[dim]
    # The graph of a compiler or an exporter must hold for every length.
    if not is_ordinary(sliced) or length <= size:
        return function(sliced, shared)
    size = math.ceil(length / math.ceil(length / size))  # as many slices, but of even length
    if needs_plain_torch(sliced, shared):
        keep = length
    again = min(length, max(0, math.ceil((length - keep) / size)) * size)
    first, last = sliced.split([again, length - again], dim)
    # The backward pass goes in reverse, so it frees the kept slices before it runs any again.
    parts = [_Chunked.apply(function, first, shared, size, dim)] if again else []
    parts += [function(part, shared) for part in last.split(size, dim) if part.shape[dim]]
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def recomputed(function: Function, windows: Tensor, weights: Tensor) -> Tensor:
    """``function(windows, weights)``, keeping only the arguments for the backward pass."""
    if not is_ordinary(windows) or needs_plain_torch(windows, weights):
        return function(windows, weights)
    return _Chunked.apply(function, windows, weights, windows.shape[2], 2)


def gradients(
    function: Function, arguments: Sequence[Tensor], needs: Sequence[bool], slope: Tensor
) -> list[Tensor | None]:
    """In a backward pass, run ``function`` again, and pass ``slope`` to the arguments in need.

    Under ``create_graph=True``, the gradients can be differentiated in their turn.
    """
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that autograd stops at them even if one argument was made from the other.
        leaves = [
            each.view_as(each) if create_graph else each.detach().requires_grad_(need)
            for each, need in zip(arguments, needs, strict=True)
        ]
        values = function(*leaves)
        # A hook, because handing autograd a gradient makes it import sympy, which takes a while.
        hook = values.register_hook(lambda _: slope)
        total = values.sum()
    wanted = [leaf for leaf, need in zip(leaves, needs, strict=True) if need]
    with hook:
        found = iter(
            torch.autograd.grad(total, wanted, create_graph=create_graph, materialize_grads=True)
        )
    return [next(found) if need else None for need in needs]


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
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sliced, shared = ctx.saved_tensors
        needs, size, dim = ctx.needs_input_grad[1:3], ctx.size, ctx.dim
        of_sliced = gradient.new_empty(sliced.shape, dtype=sliced.dtype) if needs[0] else None
        of_shared = torch.zeros_like(shared) if needs[1] else None
        parts = zip(sliced.split(size, dim), gradient.split(size, dim), strict=True)
        for index, (part, slope) in enumerate(parts):
            own, common = gradients(ctx.function, (part, shared), needs, slope)
            if of_sliced is not None and own is not None:
                of_sliced.narrow(dim, index * size, part.shape[dim]).copy_(own)
            if of_shared is not None and common is not None:
                of_shared = of_shared + common
        return None, of_sliced, of_shared, None, None
