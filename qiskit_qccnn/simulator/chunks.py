"""Runs a function on a slice of its windows at a time, so that memory does not follow the batch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Function = Callable[[Tensor, Tensor], Tensor]


def chunked(
    function: Function, sliced: Tensor, shared: Tensor, size: int, *, keep: int = 0, dim: int = 2
) -> Tensor:
    """``function(sliced, shared)``, in slices of about ``size`` along ``dim`` of input and output.

    Up to a length of ``keep``, autograd records the slices as usual. Past it, nothing but the
    arguments is kept, and the backward pass runs each slice again.
    """
    length = sliced.shape[dim]
    if length <= size:
        return function(sliced, shared)
    size = -(-length // -(-length // size))  # as many slices, but of even length
    if length <= keep:
        return torch.cat([function(part, shared) for part in sliced.split(size, dim)], dim)
    return _Chunked.apply(function, sliced, shared, size, dim)


def pull_back(
    function: Function, arguments: Sequence[Tensor], needs: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """Run ``function`` again, and return the gradient of each argument that ``needs`` one."""
    leaves = [a.detach().requires_grad_(need) for a, need in zip(arguments, needs, strict=True)]
    with torch.enable_grad():
        # A scalar, because handing autograd a gradient makes it import sympy, which takes a while.
        total = (function(*leaves) * gradient).sum()
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    found = iter(torch.autograd.grad(total, wanted, materialize_grads=True))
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
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sliced, shared = ctx.saved_tensors
        needs, size, dim = ctx.needs_input_grad[1:3], ctx.size, ctx.dim
        of_sliced = torch.empty_like(sliced) if needs[0] else None
        of_shared = torch.zeros_like(shared) if needs[1] else None
        parts = zip(sliced.split(size, dim), gradient.split(size, dim), strict=True)
        for index, (part, slope) in enumerate(parts):
            own, common = pull_back(ctx.function, (part, shared), needs, slope)
            if of_sliced is not None and own is not None:
                of_sliced.narrow(dim, index * size, part.shape[dim]).copy_(own)
            if of_shared is not None and common is not None:
                of_shared += common
        return None, of_sliced, of_shared, None, None
