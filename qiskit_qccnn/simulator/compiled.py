"""The compiled executor: hands a program and torch's memory to the kernel, on torch's threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._threads import on_threads
from qiskit_qccnn.simulator.chunks import Function
from qiskit_qccnn.simulator.code import FORWARD, TO_PIXELS, TO_WEIGHTS, Code, assemble
from qiskit_qccnn.simulator.modes import Named
from qiskit_qccnn.simulator.program import Program
from qiskit_qccnn.simulator.windows import Sliding, window_places

NOT_FINITE = "The input of a quantum layer holds NaN or infinite values."

NANOSECONDS_AN_OPERATION = 0.03
"""What one of ``Code.operations`` takes on a CPU, for each window."""

VECTOR_BYTES = 32
"""The size of all lanes together. With more, a turn's matrix would not fit in AVX2's registers."""

_MOST_VECTORS = 2**24
"""With more registers and amplitudes than this, there is a single lane, to save memory."""

_SHORTEST_PIECE, _LONGEST_PIECE, _MOST_PIECES = 1.5e5, 1e8, 32
"""Nanoseconds, and a count. A thread takes a piece at a time, and Ctrl-C acts between pieces."""

_REMEMBERED_SHAPES = 64


class Compiled(Named):
    """A program, as a convolution of images on the CPU.

    Args:
        program: The program.
        bounds: ``(2, outputs)``; rounding must not take an output past these.
        plain: The same function of windows and weights, in ordinary torch, if it has gradients.

    Attributes:
        scales: For each output, the factor on its register and its two bounds.
    """

    def __init__(
        self, program: Program, bounds: np.ndarray | None = None, plain: Function | None = None
    ) -> None:
        super().__init__()
        self.program, self.plain = program, plain
        self.scales = np.empty((len(program.outputs), 3))
        self.scales[:, 0] = program.outputs["factor"]
        self.scales[:, 1:] = [-np.inf, np.inf] if bounds is None else bounds.T
        self._codes: dict[int, Code] = {}
        self._launches: dict[tuple, tuple[tuple[int, ...], Callable]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_launches": {}}  # machine code belongs to its process

    def code(self, which_pass: int) -> Code:
        """The code of a pass, which is assembled when it is first needed."""
        if which_pass not in self._codes:
            self._codes[which_pass] = assemble(self.program, which_pass)
        return self._codes[which_pass]

    def maps_shape(self, images: Tensor, weights: Tensor, sliding: Sliding) -> tuple[int, ...]:
        """``(N, filters × outputs, positions…)``, for weights ``(filters, P)``."""
        channels = weights.shape[0] * len(self.scales)
        return images.shape[0], channels, *sliding.positions(images.shape[2:])

    def forward(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        """The maps."""
        shape, launch = self._launch(FORWARD, images, weights, sliding)
        maps = images.new_empty(shape)
        launch(images.contiguous(), weights.contiguous(), maps, None)
        return maps

    def backward(
        self, images: Tensor, weights: Tensor, slope: Tensor, sliding: Sliding, to_images: bool
    ) -> tuple[Tensor | None, Tensor]:
        """The slopes of the images, if asked for, and of the weights, from that of the maps."""
        _, launch = self._launch(TO_PIXELS if to_images else TO_WEIGHTS, images, weights, sliding)
        of_images = images.new_zeros(images.shape) if to_images else None
        tensors = images.contiguous(), weights.contiguous(), slope.contiguous()
        return of_images, launch(*tensors, of_images)

    def _launch(
        self, which_pass: int, images: Tensor, weights: Tensor, sliding: Sliding
    ) -> tuple[tuple[int, ...], Callable]:
        """The shape of the maps, and the function that runs a pass on tensors like these."""
        key = which_pass, images.shape, weights.shape, images.dtype, sliding
        if found := self._launches.get(key):
            return found
        launch = _prepare(self.code(which_pass), self.scales, which_pass, images, weights, sliding)
        if len(self._launches) == _REMEMBERED_SHAPES:
            self._launches.clear()
        return self._launches.setdefault(key, (self.maps_shape(images, weights, sliding), launch))


def _prepare(
    code: Code,
    scales: np.ndarray,
    which_pass: int,
    images: Tensor,
    weights: Tensor,
    sliding: Sliding,
) -> Callable:
    """A function of images, weights, maps and the images' slopes, which gives the weights' ones."""
    from qiskit_qccnn.simulator.kernel import compiled_kernel  # importing Numba takes a while

    layout, itemsize, goes_back = code.layout, images.itemsize, which_pass != FORWARD
    vectors = layout.num_registers + 1 + 2 * (1 + goes_back) * layout.num_amplitudes
    width = 1 if vectors > _MOST_VECTORS and layout.spread == 1 else VECTOR_BYTES // itemsize
    kernel, blank = compiled_kernel(itemsize, width)
    starts, offsets = window_places(sliding, images.shape[1:])
    factors, scales = code.factors.astype(f"f{itemsize}"), scales.astype(f"f{itemsize}")
    sizes = len(weights), sliding.groups, images.shape[1:].numel() // sliding.groups, int(goes_back)
    arrays = code.rows, code.numbers, factors, code.outputs, scales, starts, offsets
    fixed, room = (
        (blank, *arrays, tuple(layout), sizes),
        16 + 2 * width + width * vectors * itemsize // 8,
    )

    # Two threads must not add to the slope of one pixel.
    unit = len(starts) if which_pass == TO_PIXELS and sliding.overlaps else width // layout.spread
    count = len(images) * len(starts)
    time = count * len(weights) * code.operations[1] * NANOSECONDS_AN_OPERATION * itemsize / 4
    pieces = max(1, min(time / _SHORTEST_PIECE, _MOST_PIECES), time / _LONGEST_PIECE)
    length = unit * max(1, math.ceil(count / unit / 2 ** int(math.log2(pieces))))

    def launch(images: Tensor, weights: Tensor, maps: Tensor, of_images: Tensor | None) -> Any:
        addresses = images.data_ptr(), weights.data_ptr(), maps.data_ptr(), _address(of_images)

        def run(begin: int) -> Any:
            of_weights = torch.zeros_like(weights) if goes_back else None
            memory, end = np.empty(room, np.int64), min(count, begin + length)
            if not kernel(fixed, memory, (*addresses, _address(of_weights)), begin, end):
                raise InputError(NOT_FINITE)
            return of_weights

        if count <= length:
            return run(0)
        results = on_threads(run, range(0, count, length))
        return sum(results[1:], results[0]) if goes_back else None

    return launch


def _address(tensor: Tensor | None) -> int:
    """Where a tensor's numbers are, or 0 if there is none."""
    return 0 if tensor is None else tensor.data_ptr()
