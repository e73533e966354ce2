"""Records a small step on the CPU once its shapes recur, since its calls are most of its time."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from qiskit_qccnn.simulator.chunks import Function, first_order, gradients
from qiskit_qccnn.simulator.tapes import Tape

CALLS_BEFORE_RECORDING = 3
MAX_RECORDINGS = 8
"""Each recording holds its own memory, so only the first shapes that recur get one."""

_SMALL_NANOSECONDS = 2e7


class Replayer:
    """Calls a function of two tensors, through a recording once their shapes have recurred."""

    def __init__(self) -> None:
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(
        self,
        function: Function,
        data: Tensor,
        weights: Tensor,
        *,
        nanoseconds: Callable[[Tensor], float],
        variant: Hashable = None,
    ) -> Tensor:
        """``function(data, weights)``.

        Args:
            nanoseconds: Estimates from ``data`` the step's time.
            variant: Whatever besides the tensors decides what ``function`` does.
        """
        if not data.is_cpu or _is_watched():
            return function(data, weights)
        enabled = torch.is_grad_enabled()
        needs = enabled and data.requires_grad, enabled and weights.requires_grad
        key = data.shape, weights.shape, data.dtype, weights.dtype, needs, variant
        if (recording := self._recordings.get(key)) is None:
            values = function(data, weights)
            if len(self._recordings) < MAX_RECORDINGS:
                self._calls[key] += 1
                if (
                    self._calls[key] == CALLS_BEFORE_RECORDING
                    and nanoseconds(data) < _SMALL_NANOSECONDS
                ):
                    with (
                        torch.inference_mode(False),
                        torch.no_grad(),
                        torch.autocast("cpu", enabled=False),
                    ):
                        self._recordings[key] = _Recording(function, (data, weights), needs)
            return values
        if any(needs):
            return _Replay.apply(recording, data, weights)
        return recording.forward((data.detach(), weights.detach()), None)

    def __reduce__(self) -> tuple[type, tuple]:
        return Replayer, ()


def _is_watched() -> bool:
    """Whether a tracer, ``torch.func`` or checkpointing has to see the real calls."""
    return (
        torch.compiler.is_compiling()
        or is_in_torch_dispatch_mode()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
    )


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: "_Recording", data: Tensor, weights: Tensor) -> Tensor:
        ctx.recording, ctx.ticket = recording, object()
        ctx.save_for_backward(data, weights)
        return recording.forward((data, weights), ctx.ticket)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.recording.backward(ctx, slope)


class _Recording:
    """The backward pass reads what the forward one left, and runs it again if that is gone."""

    def __init__(
        self, function: Function, examples: Sequence[Tensor], needs: Sequence[bool]
    ) -> None:
        self._inputs = [t.detach().clone(memory_format=torch.contiguous_format) for t in examples]
        leaves = [t.detach().requires_grad_(n) for t, n in zip(self._inputs, needs, strict=True)]
        tape = Tape()
        with torch.enable_grad(), tape:
            values = function(*leaves)
        self._slope = torch.zeros(values.shape, dtype=values.dtype, device=values.device)
        with tape:
            found = gradients(values, leaves, self._slope) if any(needs) else []
        (self._forward, self._backward), (self._values, *self._found) = tape.finish(
            [values, *found]
        )
        self._lock, self._ticket = threading.RLock(), None

    def forward(self, arguments: Sequence[Tensor], ticket: Any) -> Tensor:
        with self._lock:
            self._ticket = None
            for held, argument in zip(self._inputs, arguments, strict=True):
                held.copy_(argument)
            for call in self._forward:
                call()
            self._ticket = ticket
            return self._values.clone()

    def backward(self, ctx: Any, slope: Tensor) -> list[Tensor | None]:
        with self._lock:
            if self._ticket is not ctx.ticket:
                self.forward(ctx.saved_tensors, None)
            self._ticket = None
            self._slope.copy_(slope)
            for call in self._backward:
                call()
            return [None if tensor is None else tensor.clone() for tensor in self._found]
