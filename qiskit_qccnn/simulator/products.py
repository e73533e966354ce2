"""Two ways of contracting small tensors, for the cases in which ``einsum`` is slow."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.simulator.modes import is_ordinary, needs_plain_torch

Labels = tuple[int, ...]

_WORTH_A_CALL = 2**14
"""Below this many results, a sum is done in one call rather than term by term."""


def window_product(left: Tensor, right: Tensor, labels: Sequence[Labels]) -> Tensor:
    """Contracts two tensors that both vary with the window, which is their last axis.

    As a batched matrix product this would be thousands of tiny ones, between transposed copies.
    Adding up elementwise products instead runs along the windows and copies nothing.
    """
    if is_ordinary(left) and left.is_cpu and not needs_plain_torch(left, right):
        return _WindowProduct.apply(left, right, labels)
    left, right, summed = _side_by_side(left, right, *labels)
    return (left * right).sum(list(range(summed))) if summed else left * right


class _WindowProduct(torch.autograd.Function):
    """Adds the products up one at a time, so that they are never all in memory."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, labels: Sequence[Labels]) -> Tensor:
        ctx.labels = labels
        ctx.save_for_backward(left, right)
        return _sum_products(*_side_by_side(left, right, *labels))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (left, right), (a, b, c) = ctx.saved_tensors, ctx.labels
        if gradient.stride(-1) != 1:
            gradient = gradient.contiguous()
        return (
            window_product(gradient, right, (c, b, a)) if ctx.needs_input_grad[0] else None,
            window_product(gradient, left, (c, a, b)) if ctx.needs_input_grad[1] else None,
            None,
        )


def _side_by_side(
    left: Tensor, right: Tensor, a: Labels, b: Labels, result: Labels
) -> tuple[Tensor, Tensor, int]:
    """Views with the same axes, and how many of these, at the front, are to be summed over."""
    summed = [label for label in a if label not in result]
    order = [*summed, *result]
    return align(left, a, order), align(right, b, order), len(summed)


def _sum_products(left: Tensor, right: Tensor, summed: int) -> Tensor:
    shape = [max(pair) for pair in zip(left.shape, right.shape, strict=True)]
    total = left.new_empty(shape[summed:])
    if summed and total.numel() < _WORTH_A_CALL:
        return torch.sum(left * right, list(range(summed)), out=total)
    first, *others = product(*map(range, shape[:summed]))
    torch.mul(left[first], right[first], out=total)
    for index in others:
        total.addcmul_(left[index], right[index])
    return total


def align(tensor: Any, labels: Labels, order: Sequence[int]) -> Any:
    """A view of a tensor or array with an axis for each label of ``order``."""
    axes = [labels.index(label) for label in order if label in labels]
    moved = tensor.permute(axes) if isinstance(tensor, Tensor) else tensor.transpose(axes)
    return moved[tuple(slice(None) if label in labels else None for label in order)]


class Ledger:
    """Carries out many tiny contractions in a few calls.

    All their entries live in one row for each filter, and a tensor is an array of places in that
    row. Contractions of the same depth are then a single gather, product and scatter.

    Args:
        count: How many entries the caller supplies. They take the first places.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._constants = [np.zeros(1)]  # a tensor's zeros all share place ``count``
        self._depths = [0] * (count + 1)
        self._products: dict[int, list[np.ndarray]] = defaultdict(list)

    def constant(self, array: np.ndarray) -> np.ndarray:
        """The places of a constant tensor."""
        places = self._reserve(array != 0, 0)
        self._constants.append(array[array != 0])
        return places

    def contract(self, left: np.ndarray, right: np.ndarray, labels: Sequence[Labels]) -> np.ndarray:
        """The places of the contraction of two tensors."""
        a, b, result = labels
        order = [*(label for label in a if label not in result), *result]
        left, right = np.broadcast_arrays(align(left, a, order), align(right, b, order))
        depth = 1 + max(self._depths[p] for side in (left, right) for p in set(side.flat))
        live = (left != self._count) & (right != self._count)
        places = self._reserve(live.any(tuple(range(len(order) - len(result)))), depth)
        targets = np.broadcast_to(places, live.shape)
        self._products[depth].append(np.array([left[live], right[live], targets[live]]))
        return places

    def finish(self, tensors: Sequence[np.ndarray]) -> None:
        """Name the tensors that a call returns, and put the row in order of depth."""
        depths = np.array(self._depths)
        rank = np.argsort(np.argsort(depths, kind="stable"))
        self._values = Constant(np.concatenate(self._constants)[None])
        self._levels = []
        for depth, products in sorted(self._products.items()):
            left, right, targets = rank[np.hstack(products)]
            sources, places = np.concatenate([left, right]), targets - np.sum(depths < depth)
            self._levels.append((Constant(sources), Constant(places), int(np.sum(depths == depth))))
        self._shapes = [tensor.shape for tensor in tensors]
        self._sizes = [tensor.size for tensor in tensors]
        self._results = Constant(rank[np.concatenate([tensor.ravel() for tensor in tensors])])

    def __call__(self, entries: Tensor) -> list[Tensor]:
        """The finished tensors as (filters, legs…, 1), given the caller's (filters, count)."""
        filters = len(entries)
        row = torch.cat([entries, self._values.like(entries).expand(filters, -1)], 1)
        for sources, targets, size in self._levels:
            left, right = row.gather(1, sources.like(row).expand(filters, -1)).chunk(2, 1)
            places = targets.like(row).expand(filters, -1)
            row = torch.cat(
                [row, row.new_zeros(filters, size).scatter_add(1, places, left * right)], 1
            )
        parts = row.gather(1, self._results.like(row).expand(filters, -1)).split(self._sizes, 1)
        return [p.reshape(filters, *shape, 1) for p, shape in zip(parts, self._shapes, strict=True)]

    def _reserve(self, used: np.ndarray, depth: int) -> np.ndarray:
        places = np.where(
            used, len(self._depths) - 1 + used.cumsum().reshape(used.shape), self._count
        )
        self._depths += [depth] * int(used.sum())
        return places
