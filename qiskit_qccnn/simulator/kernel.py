"""The kernel: one compiled function that runs any code on the windows of a batch of images.

It takes a block of windows, one in each lane, from their pixels to their outputs. So what it
works on stays in the processor's cache, and its memory does not grow with the batch. The backward
pass runs a block forward again, which is quicker than fetching all that from memory.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from qiskit_qccnn._jit import compile_once
from qiskit_qccnn.simulator import code, instructions, lanes, program
from qiskit_qccnn.simulator.code import Layout
from qiskit_qccnn.simulator.instructions import run
from qiskit_qccnn.simulator.lanes import (
    all_finite,
    complexes_at,
    copy,
    count_bits,
    floats_at,
    lanes_at,
    larger,
    pointer_to,
)

_BLOCKS_A_SUM = 256
"""The weights' slopes are added up over no more blocks than this at a time, to limit rounding."""


def _convolve(fixed: tuple, memory: np.ndarray, addresses: tuple, begin: int, end: int) -> bool:
    """Run windows ``begin`` to ``end`` under every filter, and tell if their pixels were finite.

    Args:
        fixed: What is the same for all batches of one shape; see ``compiled_kernel``.
        memory: Whole numbers: two for each lane, and then room for the registers and two states.
        addresses: Those of the images, the weights, the maps, and the slopes of the images and of
            the weights. A slope that is not wanted has the address 0. In a backward pass, the
            maps are slopes too.
        begin: The first window, counted image by image.
        end: One more than the last window.
    """
    blank, rows, numbers, factors, outputs, scales, starts, offsets, fields, sizes = fixed
    code, layout = (pointer_to(rows), pointer_to(numbers), pointer_to(factors)), Layout(*fields)
    width, positions, spread = len(blank), len(starts), layout.spread
    filters, groups, group_size, goes_back = sizes
    images, weights = floats_at(addresses[0], blank), floats_at(addresses[1], blank)
    maps = floats_at(addresses[2], blank)
    of_images, of_weights = floats_at(addresses[3], blank), floats_at(addresses[4], blank)

    in_images, in_maps = pointer_to(memory), pointer_to(memory[width:])
    each_start = pointer_to(starts)
    vector_bytes = width * factors.itemsize
    address = (np.int64(memory.ctypes.data) + 16 * width + 63) & -64
    values, each_value = lanes_at(address, blank), floats_at(address, blank)
    spare = layout.num_registers
    address += (spare + 1) * vector_bytes
    state = complexes_at(address, blank)
    pull = complexes_at(address + 2 * layout.num_amplitudes * vector_bytes, blank)

    is_finite, step = True, width // spread
    first_row, end_row = layout.first_moving_row, layout.end_of_moving_rows
    for number in range(filters):
        group, own_weights = number // (filters // groups), number * layout.num_weights
        for part in range(begin, end, _BLOCKS_A_SUM * step):
            for register in range(layout.first_moving_register):
                values[register] = 0
            for k in range(spread * width):
                each_value[k] = 1 - 2 * (count_bits(k // width & k % width) & 1)
            for k in range(layout.num_weights):
                values[layout.first_weight + k] = weights[own_weights + k]
            run(code, 0, first_row, values, state, pull, spread)
            image, position = divmod(part, positions)
            for block in range(part, min(end, part + _BLOCKS_A_SUM * step), step):
                # Lanes without a window of their own repeat the last one, and are given no slope.
                used = min(step, end - block)
                is_in_a_row = used == width and position + width < positions
                for lane in range(width):
                    in_images[lane] = (image * groups + group) * group_size + each_start[position]
                    in_maps[lane] = (image * filters + number) * len(outputs) * positions + position
                    if lane + 1 < used or lane + 1 == width:
                        position += 1
                        if not is_in_a_row and position == positions:
                            image, position = image + 1, 0
                for register in range(layout.first_moving_register, layout.num_registers + 1):
                    values[register] = 0
                for k, offset in enumerate(offsets):
                    for lane in range(width):
                        pixel = images[in_images[lane] + offset]
                        each_value[(layout.first_pixel + k) * width + lane] = pixel
                for k in range(len(outputs) if goes_back else 0):
                    if is_in_a_row:
                        copy(each_value, spare * width, maps, in_maps[0] + k * positions, width)
                    for lane in range(0 if is_in_a_row else used * spread):
                        each_value[spare * width + lane] = maps[in_maps[lane] + k * positions]
                    values[outputs[k]] += scales[k, 0] * values[spare]
                run(code, first_row, end_row, values, state, pull, spread)
                for k, offset in enumerate(offsets):
                    is_finite &= all_finite(values[layout.first_pixel + k])
                    first = (layout.first_pixel_slope + k) * width
                    for lane in range(used * spread if addresses[3] else 0):
                        of_images[in_images[lane] + offset] += each_value[first + lane]
                for k in range(0 if goes_back else len(outputs)):
                    values[spare] = values[outputs[k]] * scales[k, 0]
                    for lane in range(1, spread):
                        each_value[spare * width] += each_value[spare * width + lane]
                    values[spare] = -larger(-larger(values[spare], scales[k, 1]), -scales[k, 2])
                    if is_in_a_row:
                        copy(maps, in_maps[0] + k * positions, each_value, spare * width, width)
                    for lane in range(0 if is_in_a_row else used):
                        maps[in_maps[lane] + k * positions] = each_value[spare * width + lane]
            run(code, end_row, len(rows), values, state, pull, spread)
            for k in range(layout.num_weights * width if goes_back else 0):
                slope = each_value[layout.first_weight_slope * width + k]
                of_weights[own_weights + k // width] += slope
    return is_finite


@cache
def compiled_kernel(itemsize: int, width: int) -> tuple[Callable[..., bool], tuple]:
    """The kernel for ``width`` lanes of floats of this size, and its *blank*: a zero for each lane.

    The kernel's first argument holds: the blank; the four arrays of a ``Code``; each output's
    factor and its two bounds; the two arrays of ``window_places``; the ``Layout``; and the number
    of filters, of groups and of pixels in a group of channels, and whether the pass is backward.
    """
    number = np.dtype(f"f{itemsize}").type
    blank, short, long = (number(0),) * width, np.zeros(1, np.int32), np.zeros(1, np.int64)
    real, fields = np.zeros(1, number), (0,) * len(Layout._fields)
    fixed = blank, short[None], short, real, short, real[None], long, long, fields, (0,) * 4
    examples = fixed, long, (0,) * 5, 0, 0
    return compile_once(_convolve, examples, [code, instructions, lanes, program]), blank
