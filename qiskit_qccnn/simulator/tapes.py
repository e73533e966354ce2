"""Records the kernels that a step runs on the CPU, so as to run them again with nothing between.

Most of a small step is Python, autograd, views and allocation. A tape has none of these: it is a
flat list of calls that read and write fixed buffers, and a buffer is used again as soon as it is
free, while it is still in cache.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_TAKE_OUT = frozenset(
    "abs add addcmul amax baddbmm bmm cat complex cos div gather index_select mm mul neg "
    "scatter_add sign sin sqrt stack sub sum".split()
)
"""Kernels that can write straight into a buffer. The result of any other is copied there."""

_COMPUTE_NOTHING = frozenset(["_unsafe_view", "empty", "empty_like", "new_empty"])
_PROMOTE_TYPES = torch.ops.aten.promote_types.default


class _Call(NamedTuple):
    kernel: Any
    args: tuple
    kwargs: dict[str, Any]
    result: Tensor

    @property
    def storages(self) -> dict[UntypedStorage, None]:
        """All the memory that the call touches."""
        leaves = tree_leaves(self[1:])
        return dict.fromkeys(t.untyped_storage() for t in leaves if isinstance(t, Tensor))

    def bind(self) -> Callable[[], object]:
        """The call, in the form that costs least to make."""
        kernel, args, kwargs, result = self
        name = kernel.overloadpacket.__name__
        if kernel._schema.is_mutable:
            return partial(getattr(Tensor if name[-1] == "_" else torch, name), *args, **kwargs)
        if name in _TAKE_OUT and kernel != torch.ops.aten.sum.default:
            return partial(getattr(torch, name), *args, **kwargs, out=result)
        if name in ("clone", "_to_copy"):
            return partial(result.copy_, args[0])
        if name in ("new_zeros", "zeros"):
            return result.zero_
        return lambda: result.copy_(kernel(*args, **kwargs))


class Tape(TorchDispatchMode):
    """Notes the kernels run inside its ``with`` blocks. None may hand a value back to Python.

    Tensors made outside the blocks are read where they lie, so these are the tape's inputs.
    """

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[list[_Call]] = []
        self._made: set[UntypedStorage] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping torch's compiler means importing it, which takes a second

    def __enter__(self) -> "Tape":
        self._parts.append([])
        return super().__enter__()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.is_view or torch.Tag.inplace_view in func.tags or func is _PROMOTE_TYPES:
            return result
        # Detached, so that each tensor keeps the shape that it has now.
        call = _Call(func, *tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result)))
        name = func.overloadpacket.__name__
        if not func._schema.is_mutable and name != "_unsafe_view":
            self._made.add(result.untyped_storage())
        if name not in _COMPUTE_NOTHING:
            self._parts[-1].append(call)
        return result

    def finish(self, results: Sequence[Tensor | None]) -> tuple[list[list[Callable]], list[Any]]:
        """The calls of each ``with`` block, and the buffers in which they leave ``results``."""
        # Going backwards, a buffer is taken at a tensor's last use and given back at its first.
        first_use = {
            s: call for part in self._parts[::-1] for call in part[::-1] for s in call.storages
        }
        free: dict[int, list[UntypedStorage]] = defaultdict(list)
        buffers: dict[UntypedStorage, UntypedStorage] = {}

        def place(tensor: Tensor) -> Tensor:
            if (storage := tensor.untyped_storage()) not in self._made:
                return tensor
            if storage not in buffers:
                spare = free[storage.nbytes()]
                buffers[storage] = spare.pop() if spare else UntypedStorage(storage.nbytes())
            where = buffers[storage], tensor.storage_offset(), tensor.shape, tensor.stride()
            return tensor.detach().set_(*where)

        placed = tree_map_only(Tensor, lambda result: place(result.detach()), list(results))
        parts: list[list[Callable]] = []
        for part in reversed(self._parts):
            calls = []
            for call in reversed(part):
                if call.result.untyped_storage() in buffers:  # otherwise nothing reads it
                    calls.append(_Call(call.kernel, *tree_map_only(Tensor, place, call[1:])).bind())
                    for storage in call.storages:
                        if first_use[storage] is call and storage in buffers:
                            free[storage.nbytes()].append(buffers[storage])
            parts.append(calls[::-1])
        return parts[::-1], placed
