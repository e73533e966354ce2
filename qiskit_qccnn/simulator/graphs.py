"""Replays a small step on a GPU as a CUDA graph, since launching kernels is most of its time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from qiskit_qccnn.simulator.chunks import Function, pull_back

CALLS_BEFORE_RECORDING = 3
MAX_RECORDINGS = 6
"""Each recording holds its own GPU memory, so only the first shapes that recur get one."""


class Replayer:
    """Calls a function of windows and weights, through a recording once a shape has recurred.

    The backward recording runs the function again instead of reading what the forward one left,
    so any number of forward passes may come before a backward pass.
    """

    def __init__(self) -> None:
        self._calls: dict[Hashable, int] = {}
        self._recordings: dict[Hashable, tuple[_Graph, _Graph | None]] = {}

    def __call__(self, function: Function, windows: Tensor, weights: Tensor) -> Tensor:
        """``function(windows, weights)``; it must be the same function in every call."""
        if torch.cuda.is_current_stream_capturing():
            return function(windows, weights)
        needs = tuple(torch.is_grad_enabled() and t.requires_grad for t in (windows, weights))
        key = windows.shape, weights.shape, windows.dtype, windows.device, needs
        if key not in self._recordings:
            self._calls[key] = self._calls.get(key, 0) + 1
            if self._calls[key] < CALLS_BEFORE_RECORDING or len(self._recordings) >= MAX_RECORDINGS:
                return function(windows, weights)
            forward, backward = _Graph(lambda *given: [function(*given)], [windows, weights]), None
            if any(needs):
                examples = [windows, weights, *forward(windows, weights)]
                backward = _Graph(
                    lambda x, w, slope: pull_back(function, (x, w), needs, slope), examples
                )
            self._recordings[key] = forward, backward
        return _Replay.apply(*self._recordings[key], windows, weights)

    def __reduce__(self) -> tuple[type, tuple]:
        return Replayer, ()


class _Graph:
    def __init__(
        self, function: Callable[..., Sequence[Tensor | None]], examples: Sequence[Tensor]
    ) -> None:
        with torch.inference_mode(False), torch.no_grad(), torch.cuda.device(examples[0].device):
            self._inputs = [example.detach().clone() for example in examples]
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
        return [None if output is None else output.clone() for output in self._outputs]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, forward: _Graph, backward: _Graph, windows: Tensor, weights: Tensor
    ) -> Tensor:
        ctx.graph = backward
        ctx.save_for_backward(windows, weights)
        return forward(windows, weights)[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.graph(*ctx.saved_tensors, gradient)
