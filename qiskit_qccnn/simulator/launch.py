"""Hands code and torch's memory to the kernel.

The kernel is given one row of whole numbers: the next piece of the windows, the end of the pieces
to run, whether all pixels were finite, and then the ``Addresses``.
"""

import math
from array import array
from typing import NamedTuple

import numpy as np
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._jit import count_threads, run_on_threads
from qiskit_qccnn.simulator.code import FORWARD, TO_PIXELS, Code
from qiskit_qccnn.simulator.windows import Sliding, window_places

NOT_FINITE = (
    "The input of a quantum layer holds NaN or infinite values, or its circuit makes such an angle "
    "of it, as by dividing by a pixel that is 0."
)

NANOSECONDS_AN_OPERATION = 0.03
"""What one of ``Code.operations`` takes on a CPU, for each window."""

VECTOR_BYTES = 32
"""The size of all lanes together. With more, a turn's matrix would not fit in AVX2's registers."""

IS_FINITE = 2
"""The place of that word."""

_MOST_VECTORS = 2**24
"""With more registers and amplitudes than this, there is a single lane, to save memory."""

_TO_MOVE_A_VALUE = 40
"""Fetching a pixel, or storing an output, takes as long as this many operations."""

_SHORTEST_PIECE, _LONGEST_PIECE, _MOST_PIECES = 3e4, 1e8, 64
"""Nanoseconds, and a count. A thread takes a piece at a time, and Ctrl-C acts between long ones."""


class Addresses(NamedTuple):
    """Where the tensors of one call lie. In a backward pass, the maps are slopes too.

    Attributes:
        of_images: 0 if these slopes are not wanted.
        of_weights: A table of slopes for each piece.
        memory: Room for each thread.
        fixed: The ``Tables``, the ``Batch`` and the ``Layout``, which all calls share.
    """

    images: int
    weights: int
    maps: int
    of_images: int
    of_weights: int
    memory: int
    fixed: int


class Tables(NamedTuple):
    """The addresses of a ``Code``'s arrays, of ``Compiled.scales``, and of ``window_places``."""

    rows: int
    numbers: int
    factors: int
    outputs: int
    scales: int
    starts: int
    offsets: int
    goes_back: int


class Batch(NamedTuple):
    """The sizes of the work.

    Attributes:
        group_size: The pixels of one image in one group of channels.
        positions: The windows of one image.
        num_windows: The windows of all images.
        length: The windows of a piece.
        room: The bytes of memory for a thread: two whole numbers for each lane, the states, the
            pull, and the registers.
        state_bytes: How many of those the states and the pull take.
    """

    filters: int
    groups: int
    group_size: int
    positions: int
    num_pixels: int
    num_outputs: int
    num_windows: int
    length: int
    room: int
    state_bytes: int


class Launch:
    """One pass over tensors of one shape and precision.

    Attributes:
        pieces: Into how many pieces the windows are cut, whatever the number of threads.
    """

    def __init__(
        self,
        code: Code,
        scales: np.ndarray,
        which_pass: int,
        images: Tensor,
        filters: int,
        sliding: Sliding,
    ) -> None:
        from qiskit_qccnn.simulator.kernel import compiled_kernel  # importing Numba takes a while

        layout, itemsize, goes_back = code.layout, images.itemsize, which_pass != FORWARD
        amplitudes = layout.num_stored_amplitudes + goes_back * layout.num_amplitudes
        vectors = 2 * amplitudes + layout.num_registers + 1
        width = 1 if vectors > _MOST_VECTORS and layout.spread == 1 else VECTOR_BYTES // itemsize
        self._kernel = compiled_kernel(itemsize, width)
        self._room = 192 + vectors * width * itemsize
        starts, offsets = window_places(sliding, images.shape[1:])
        factors, scales = code.factors.astype(f"f{itemsize}"), scales.astype(f"f{itemsize}")
        self._arrays = code.rows, code.numbers, factors, code.outputs, scales, starts, offsets

        count = len(images) * len(starts)
        operations = np.add(code.operations, [0, _TO_MOVE_A_VALUE * (len(offsets) + len(scales))])
        once, each = operations * filters * NANOSECONDS_AN_OPERATION * itemsize / 4
        # Each piece starts with the still rows, which take as long as for a vector of windows.
        shortest, time = max(_SHORTEST_PIECE, 16 * width * once), count * each
        pieces = max(1, min(time / shortest, _MOST_PIECES), time / _LONGEST_PIECE)
        # Two threads must not add to the slope of one pixel.
        overlaps = which_pass == TO_PIXELS and sliding.overlaps
        unit = len(starts) if overlaps else width // layout.spread
        length = unit * max(1, math.ceil(count / unit / 2 ** int(math.log2(pieces))))
        self.pieces = max(1, math.ceil(count / length))
        self._pieces_at_once = int(_LONGEST_PIECE / max(1, length * each))

        tables = Tables._make([*(each.ctypes.data for each in self._arrays), goes_back])
        group_size = images.shape[1:].numel() // sliding.groups
        sizes = group_size, len(starts), len(offsets), len(scales), count, length, self._room
        batch = Batch(filters, sliding.groups, *sizes, 2 * amplitudes * width * itemsize)
        self._fixed = np.array([*tables, *batch, *layout], np.int64)
        self._fixed_address = self._fixed.ctypes.data

    def __call__(
        self, images: Tensor, weights: Tensor, maps: Tensor, of_images: int, of_weights: int
    ) -> None:
        """Run the pass on contiguous tensors, and add to the slopes at these addresses."""
        pieces, threads = self.pieces, count_threads(self.pieces)
        memory = array("b", [0]) * (threads * self._room)  # the quickest to make of all buffers
        tensors = images.data_ptr(), weights.data_ptr(), maps.data_ptr(), of_images, of_weights
        addresses = *tensors, memory.buffer_info()[0], self._fixed_address
        at_once = threads * (1 + self._pieces_at_once)
        for first in range(0, pieces, at_once):
            words = first, min(pieces, first + at_once), 1, *addresses
            if not run_on_threads(self._kernel, threads, words)[IS_FINITE]:
                raise InputError(NOT_FINITE)
