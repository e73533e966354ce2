"""Records a small step once its shapes recur, since making its calls is most of its time.

On a GPU the recording is a CUDA graph, and on the CPU a tape of kernels.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from qiskit_qccnn.simulator.chunks import Function, first_order, gradients, pull_back
from qiskit_qccnn.simulator.tapes import Tape

CALLS_BEFORE_RECORDING = 3
MAX_RECORDINGS = 8
"""Each recording holds its own memory, so only the first shapes that recur get one."""

_SMALL_NANOSECONDS = {"cpu": 2e7, "cuda": 1e8}
"""A step is small on a device if it would take a CPU less than this."""


class Replayer:
    """Calls a function of two tensors, through a recording once their shapes have recurred."""

    def __init__(self) -> None:
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Taped | _Graphed] = {}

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
            nanoseconds: Estimates from ``data`` the step's time on a CPU.
            variant: Whatever besides the tensors decides what ``function`` does.
        """
        if _is_watched(data):
            return function(data, weights)
        enabled, device = torch.is_grad_enabled(), data.device
        needs = enabled and data.requires_grad, enabled and weights.requires_grad
        key = data.shape, weights.shape, data.dtype, weights.dtype, device, needs, variant
        if (recording := self._recordings.get(key)) is None:
            values = function(data, weights)
            if len(self._recordings) < MAX_RECORDINGS:
                self._calls[key] += 1
                limit = _SMALL_NANOSECONDS.get(device.type, 0)
                if self._calls[key] == CALLS_BEFORE_RECORDING and nanoseconds(data) < limit:
                    self._recordings[key] = _record(function, (data, weights), needs)
            return values
        if any(needs):
            return _Replay.apply(recording, data, weights)
        return recording.forward((data.detach(), weights.detach()), None)

    def __reduce__(self) -> tuple[type, tuple]:
        return Replayer, ()


def _is_watched(data: Tensor) -> bool:
    """Whether a tracer, ``torch.func`` or checkpointing has to see the real calls."""
    return (
        torch.compiler.is_compiling()
        or is_in_torch_dispatch_mode()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
        or (data.is_cuda and torch.cuda.is_current_stream_capturing())
    )


def _record(
    function: Function, examples: Sequence[Tensor], needs: Sequence[bool]
) -> "_Taped | _Graphed":
    kind = examples[0].device.type
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(kind, enabled=False):
        return (_Taped if kind == "cpu" else _Graphed)(function, examples, needs)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: "_Taped | _Graphed", data: Tensor, weights: Tensor) -> Tensor:
        ctx.recording, ctx.ticket = recording, object()
        ctx.save_for_backward(data, weights)
        return recording.forward((data, weights), ctx.ticket)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.recording.backward(ctx, slope)


class _Taped:
    """The backward pass reads what the forward one left, and runs it again if that is gone."""

    def __init__(
        self, function: Function, examples: Sequence[Tensor], needs: Sequence[bool]
    ) -> None:
        self._inputs = [_buffer(example) for example in examples]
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
            return _copies(self._found)


class _Graphed:
    """The backward graph runs the function again, so any number of passes may come before it."""

    def __init__(
        self, function: Function, examples: Sequence[Tensor], needs: Sequence[bool]
    ) -> None:
        self._forward = _Graph(lambda *given: [function(*given)], examples)
        if any(needs):
            back = partial(pull_back, function, needs)
            self._backward = _Graph(back, [*examples, *self._forward(*examples)])

    def forward(self, arguments: Sequence[Tensor], ticket: Any) -> Tensor:
        return self._forward(*arguments)[0]

    def backward(self, ctx: Any, slope: Tensor) -> list[Tensor | None]:
        return self._backward(*ctx.saved_tensors, slope)


class _Graph:
    def __init__(
        self, function: Callable[..., Sequence[Tensor | None]], examples: Sequence[Tensor]
    ) -> None:
        with torch.cuda.device(examples[0].device):
            self._inputs = [_buffer(example) for example in examples]
            self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function(*self._inputs)  # whatever is set up on first use must not be recorded
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._outputs = function(*self._inputs)

    def __call__(self, *arguments: Tensor) -> list[Any]:
        for held, argument in zip(self._inputs, arguments, strict=True):
            held.copy_(argument.detach())
        self._graph.replay()
        return _copies(self._outputs)


def _buffer(example: Tensor) -> Tensor:
    return example.detach().clone(memory_format=torch.contiguous_format)


def _copies(tensors: Sequence[Tensor | None]) -> list[Any]:
    return [None if tensor is None else tensor.clone() for tensor in tensors]
