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
    inlined,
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
    starts, offsets = at(tables.starts, 0), at(tables.offsets, 0)
    images, of_images = at(addresses.images, real), at(addresses.of_images, real)
    outputs = at(tables.outputs, _SHORT), at(tables.scales, (real, real, real)), batch.num_outputs
    maps, positions = at(addresses.maps, real), batch.positions

    room = (addresses.memory + thread * batch.room + 63) & -64
    in_images, in_maps = at(room, 0), at(room + 64, 0)  # where each lane's window and outputs lie
    states = at(room + 128, Complex(zero, zero))
    pull = further(states, layout.num_stored_amplitudes)
    first_register = room + 128 + batch.state_bytes
    values, each_value = at(first_register, zero), at(first_register, real)
    registers = values, each_value, layout.num_registers, width, spread

    is_finite, step = True, width // spread
    begin, end = piece * batch.length, min(batch.num_windows, (piece + 1) * batch.length)
    first_row, end_row = layout.first_moving_row, layout.end_of_moving_rows
    image_size = batch.groups * batch.group_size
    map_size = batch.filters * batch.num_outputs * positions
    for number in range(batch.filters):
        group, own_weights = number // (batch.filters // batch.groups), number * layout.num_weights
        weights = further(at(addresses.weights, real), own_weights)
        sums = piece * batch.filters * layout.num_weights + own_weights
        of_weights = further(at(addresses.of_weights, real), sums)
        for part in range(begin, end, _BLOCKS_A_SUM * step):
            _set_still_registers(registers, layout, weights)
            run(code, 0, first_row, values, states, pull, spread)
            image, position = divmod(part, positions)
            in_image = image * image_size + group * batch.group_size
            in_map = image * map_size + number * batch.num_outputs * positions
            for block in range(part, min(end, part + _BLOCKS_A_SUM * step), step):
                used = min(step, end - block)
                is_in_a_row = used == width and position + width < positions
                if is_in_a_row:
                    for lane in range(width):
                        in_images[lane] = in_image + starts[position + lane]
                    in_maps[0], position = in_map + position, position + width
                else:
                    # Lanes without a window of their own repeat the last one, and get no slope.
                    for lane in range(width):
                        in_images[lane] = in_image + starts[position]
                        in_maps[lane] = in_map + position
                        if lane + 1 < used or lane + 1 == width:
                            position += 1
                        if position == positions:
                            in_image, in_map, position = in_image + image_size, in_map + map_size, 0
                places = maps, in_maps, positions, used, is_in_a_row

                for register in range(layout.first_moving_register, layout.num_registers + 1):
                    values[register] = 0
                for k in range(batch.num_pixels):
                    pixels = gather(further(images, offsets[k]), in_images, zero)
                    values[layout.first_pixel + k] = pixels
                    is_finite &= all_finite(pixels)
                if tables.goes_back:
                    _read_slopes(registers, outputs, places)
                run(code, first_row, end_row, values, states, pull, spread)
                if not tables.goes_back:
                    _write_outputs(registers, outputs, places)
                for k in range(batch.num_pixels if addresses.of_images else 0):
                    first = (layout.first_pixel_slope + k) * width
                    for lane in range(used * spread):
                        of_images[in_images[lane] + offsets[k]] += each_value[first + lane]
            run(code, end_row, layout.num_rows, values, states, pull, spread)
            for k in range(layout.num_weights * width if tables.goes_back else 0):
                of_weights[k // width] += each_value[layout.first_weight_slope * width + k]
    return is_finite


@inlined
def _set_still_registers(registers: tuple, layout: Layout, weights: Any) -> None:
    """Clear them, and fill in the weights and the signs that ``Program`` describes."""
    values, each_value, _, width, spread = registers
    for register in range(layout.first_moving_register):
        values[register] = 0
    for k in range(spread * width):
        each_value[k] = 1 - 2 * (count_bits(k // width & k % width) & 1)
    for k in range(layout.num_weights):
        values[layout.first_weight + k] = weights[k]


@inlined
def _read_slopes(registers: tuple, outputs: tuple, places: tuple) -> None:
    """Give the slope of each output its start, by way of the spare register."""
    values, each_value, spare, width, spread = registers
    (numbers, scales, count), (maps, in_maps, positions, used, is_in_a_row) = outputs, places
    for k in range(count):
        if is_in_a_row:
            copy(each_value, spare * width, maps, in_maps[0] + k * positions, width)
        else:
            for lane in range(used * spread):
                each_value[spare * width + lane] = maps[in_maps[lane] + k * positions]
        values[numbers[k]] += scales[k][0] * values[spare]


@inlined
def _write_outputs(registers: tuple, outputs: tuple, places: tuple) -> None:
    """Put each output into the maps, scaled and within its bounds, by way of the spare register."""
    values, each_value, spare, width, spread = registers
    (numbers, scales, count), (maps, in_maps, positions, used, is_in_a_row) = outputs, places
    for k in range(count):
        factor, low, high = scales[k]
        values[spare] = values[numbers[k]] * factor
        for lane in range(1, spread):
            each_value[spare * width] += each_value[spare * width + lane]
        values[spare] = -larger(-larger(values[spare], low), -high)
        if is_in_a_row:
            copy(maps, in_maps[0] + k * positions, each_value, spare * width, width)
        else:
            for lane in range(used):
                maps[in_maps[lane] + k * positions] = each_value[spare * width + lane]
