"""The compiled executor: hands a program and torch's memory to the kernel, on torch's threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.simulator.chunks import Function
from qiskit_qccnn.simulator.modes import Named
from qiskit_qccnn.simulator.program import Program
from qiskit_qccnn.simulator.windows import Sliding, window_places

NOT_FINITE = "The input of a quantum layer holds NaN or infinite values."

_VECTOR_BYTES = 64
_MANY_AMPLITUDES, _TOO_MANY_AMPLITUDES = 2**14, 2**21
"""From the first on, a few windows run one at a time. From the second on, all windows do."""

_SHORTEST_PIECE, _LONGEST_PIECE, _MOST_PIECES = 2e5, 1e8, 64
"""Nanoseconds, and a count. A thread takes a piece at a time, and Ctrl-C acts between pieces."""


class Compiled(Named):
    """A program, as a convolution of images on the CPU.

    Args:
        code: The program.
        bounds: ``(2, outputs)``; rounding must not take an output past these.
        plain: The same function of windows and weights, in ordinary torch, if it has gradients.
    """

    def __init__(self, code: Program, bounds: np.ndarray | None, plain: Function | None) -> None:
        super().__init__()
        self.layout, self.plain = code.layout, plain
        self.filter_nanoseconds, self.window_nanoseconds = code.nanoseconds()
        limits = np.tile([-np.inf, np.inf], self.layout.num_outputs) if bounds is None else bounds.T
        self._programs = {
            dtype: (
                code.code,
                code.factors.astype(number),
                code.lists,
                limits.ravel().astype(number),
                tuple(code.layout),
            )
            for dtype, number in [(torch.float32, np.float32), (torch.float64, np.float64)]
        }

    def new_maps(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        """An empty tensor for the outputs."""
        channels = weights.shape[0] * self.layout.num_outputs
        return images.new_empty((images.shape[0], channels, *sliding.positions(images.shape[2:])))

    def forward(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        """Maps ``(N, filters × outputs, positions…)`` for weights ``(filters, P)``."""
        maps = self.new_maps(images, weights, sliding)
        self._run(sliding, images.contiguous(), weights.contiguous(), maps, None, False)
        return maps

    def backward(
        self, images: Tensor, weights: Tensor, slope: Tensor, sliding: Sliding, to_images: bool
    ) -> tuple[Tensor | None, Tensor]:
        """The slopes of the images, if asked for, and of the weights, from that of the maps."""
        of_images = images.new_zeros(images.shape) if to_images else None
        tensors = images.contiguous(), weights.contiguous(), slope.contiguous()
        return of_images, self._run(sliding, *tensors, of_images, True)

    def _run(
        self,
        sliding: Sliding,
        images: Tensor,
        weights: Tensor,
        maps: Tensor,
        of_images: Tensor | None,
        goes_back: bool,
    ) -> Any:
        from qiskit_qccnn.simulator.kernel import compiled_kernel  # importing Numba takes a while

        layout, shape, dtype, filters = self.layout, images.shape, images.dtype, weights.shape[0]
        places = window_places(sliding, shape[1:])
        positions = len(places[0])
        count = shape[0] * positions
        lanes = _VECTOR_BYTES // dtype.itemsize
        if layout.num_amplitudes >= (_MANY_AMPLITUDES if count < 4 else _TOO_MANY_AMPLITUDES):
            lanes = 1
        kernel, blank = compiled_kernel(dtype.itemsize, lanes)
        room = (1 + goes_back) * lanes * (layout.num_registers + 2 * layout.num_amplitudes)
        sizes = filters, sliding.groups, shape[1:].numel() // sliding.groups

        def run(begin: int, end: int) -> Tensor | None:
            memory = images.new_empty(room)
            of_weights = weights.new_zeros(weights.shape) if goes_back else None
            addresses = [
                0 if t is None else t.data_ptr()
                for t in (memory, images, weights, maps, of_images, of_weights)
            ]
            is_finite = kernel(
                blank, self._programs[dtype], places, sizes, tuple(addresses), begin, end, goes_back
            )
            if not is_finite:
                raise InputError(NOT_FINITE)
            return of_weights

        nanoseconds = count * filters * self.window_nanoseconds * (0.75 if goes_back else 0.25)
        if nanoseconds < 2 * _SHORTEST_PIECE:
            return run(0, count)
        # Two threads must not add to the slope of one pixel.
        unit = positions if of_images is not None and sliding.overlaps else lanes
        pieces = max(min(nanoseconds / _SHORTEST_PIECE, _MOST_PIECES), nanoseconds / _LONGEST_PIECE)
        length = unit * math.ceil(count / unit / int(pieces))
        results = _on_threads(run, list(pairwise([*range(0, count, length), count])))
        return torch.stack(results).sum(0) if goes_back else None


def _on_threads(run: Callable, pieces: list[tuple[int, int]]) -> list:
    """``run`` of each piece. This thread takes part, so it never waits for another to start."""
    results, pending = {}, iter(pieces)

    def work() -> None:
        for piece in pending:
            results[piece] = run(*piece)

    threads = min(torch.get_num_threads(), len(pieces))
    helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        list(pending)  # after an interruption, the helpers find nothing more to do
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[piece] for piece in pieces]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(os.cpu_count(), "qiskit_qccnn")
