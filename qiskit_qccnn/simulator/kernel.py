"""The kernel: one compiled function that runs any code on the windows of a batch of images.

It takes a block of windows, one in each lane, from their pixels to their outputs. So what it
works on stays in the processor's cache, and its memory does not grow with the batch. The backward
pass runs a block forward again, which is quicker than fetching all that from memory.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from qiskit_qccnn._jit import compile_once
from qiskit_qccnn.simulator import code, instructions, lanes, launch, program, turns
from qiskit_qccnn.simulator.code import Layout, Row
from qiskit_qccnn.simulator.instructions import run
from qiskit_qccnn.simulator.lanes import (
    Complex,
    all_finite,
    at,
    claim,
    copy,
    count_bits,
    further,
    gather,
    larger,
    zero_lanes,
)
from qiskit_qccnn.simulator.launch import IS_FINITE, Addresses, Batch, Tables

_BLOCKS_A_SUM = 256
"""The weights' slopes are added up over no more blocks than this at a time, to limit rounding."""

# Examples, which give a pointer its type.
_ADDRESSES = Addresses._make([0] * len(Addresses._fields))
_FIXED = tuple(kind._make([0] * len(kind._fields)) for kind in (Tables, Batch, Layout))
_SHORT = np.int32(0)
_ROW = Row._make([_SHORT] * len(Row._fields))


@cache
def compiled_kernel(itemsize: int, width: int) -> Any:
    """The kernel for ``width`` lanes of floats of this size. ``launch.py`` has its arguments."""
    blank = (np.dtype(f"f{itemsize}").type(0),) * width

    def kernel(thread: int, _: int, address: int) -> None:
        shared, addresses = at(address, 0), at(address + 24, _ADDRESSES)[0]
        piece = claim(shared)
        while piece < shared[1]:
            if not _convolve(addresses, blank, thread, piece):
                shared[IS_FINITE] = 0
            piece = claim(shared)

    return compile_once(kernel, [code, instructions, lanes, launch, program, turns])


@register_jitable
def _convolve(addresses: Addresses, blank: tuple, thread: int, piece: int) -> bool:
    """Run a piece of the windows under every filter, and tell if their pixels were finite."""
    tables, batch, layout = at(addresses.fixed, _FIXED)[0]
    real, zero, width, spread = blank[0], zero_lanes(blank), len(blank), layout.spread
    code = at(tables.rows, _ROW), at(tables.numbers, _SHORT), at(tables.factors, real)
    outputs, scales = at(tables.outputs, _SHORT), at(tables.scales, (real, real, real))
    starts, offsets = at(tables.starts, 0), at(tables.offsets, 0)
    filters, groups, group_size, positions, num_pixels, num_outputs = batch[:6]
    count, length, room, state_bytes = batch[6:]
    images, weights = at(addresses.images, real), at(addresses.weights, real)
    maps, of_images = at(addresses.maps, real), at(addresses.of_images, real)
    of_weights = further(at(addresses.of_weights, real), piece * filters * layout.num_weights)
    goes_back = tables.goes_back

    address = (addresses.memory + thread * room + 63) & -64
    in_images, in_maps = at(address, 0), at(address + 64, 0)
    address += 128
    state = at(address, Complex(zero, zero))
    pull = further(state, layout.num_stored_amplitudes)
    address += state_bytes
    values, each_value, spare = at(address, zero), at(address, real), layout.num_registers

    is_finite, step = True, width // spread
    begin, end = piece * length, min(count, (piece + 1) * length)
    first_row, end_row = layout.first_moving_row, layout.end_of_moving_rows
    image_size, map_size = groups * group_size, filters * num_outputs * positions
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
            in_image = image * image_size + group * group_size
            in_map = image * map_size + number * num_outputs * positions
            for block in range(part, min(end, part + _BLOCKS_A_SUM * step), step):
                # Lanes without a window of their own repeat the last one, and are given no slope.
                used = min(step, end - block)
                is_in_a_row = used == width and position + width < positions
                if is_in_a_row:
                    for lane in range(width):
                        in_images[lane] = in_image + starts[position + lane]
                    in_maps[0], position = in_map + position, position + width
                for lane in range(0 if is_in_a_row else width):
                    in_images[lane], in_maps[lane] = in_image + starts[position], in_map + position
                    if lane + 1 < used or lane + 1 == width:
                        position += 1
                    if position == positions:
                        in_image, in_map, position = in_image + image_size, in_map + map_size, 0
                for register in range(layout.first_moving_register, layout.num_registers + 1):
                    values[register] = 0
                for k in range(num_pixels):
                    values[layout.first_pixel + k] = gather(
                        further(images, offsets[k]), in_images, zero
                    )
                for k in range(num_outputs if goes_back else 0):
                    if is_in_a_row:
                        copy(each_value, spare * width, maps, in_maps[0] + k * positions, width)
                    for lane in range(0 if is_in_a_row else used * spread):
                        each_value[spare * width + lane] = maps[in_maps[lane] + k * positions]
                    values[outputs[k]] += scales[k][0] * values[spare]
                run(code, first_row, end_row, values, state, pull, spread)
                for k in range(num_pixels):
                    is_finite &= all_finite(values[layout.first_pixel + k])
                    first = (layout.first_pixel_slope + k) * width
                    for lane in range(used * spread if addresses.of_images else 0):
                        of_images[in_images[lane] + offsets[k]] += each_value[first + lane]
                for k in range(0 if goes_back else num_outputs):
                    values[spare] = values[outputs[k]] * scales[k][0]
                    for lane in range(1, spread):
                        each_value[spare * width] += each_value[spare * width + lane]
                    values[spare] = -larger(-larger(values[spare], scales[k][1]), -scales[k][2])
                    if is_in_a_row:
                        copy(maps, in_maps[0] + k * positions, each_value, spare * width, width)
                    for lane in range(0 if is_in_a_row else used):
                        maps[in_maps[lane] + k * positions] = each_value[spare * width + lane]
            run(code, end_row, layout.num_rows, values, state, pull, spread)
            for k in range(layout.num_weights * width if goes_back else 0):
                slope = each_value[layout.first_weight_slope * width + k]
                of_weights[own_weights + k // width] += slope
    return is_finite
