"""The kernel: one compiled function that runs any program on the windows of a batch of images.

It takes a block of windows, one in each lane, from their pixels to their outputs. So what it
works on stays in the processor's cache, and its memory does not grow with the batch. The backward
pass runs a block forward again, which is quicker than fetching all that from memory.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.extending import register_jitable

from qiskit_qccnn.simulator.instructions import backward, forward
from qiskit_qccnn.simulator.lanes import (
    all_finite,
    complexes_at,
    floats_at,
    lanes_at,
    larger,
    pointer_to,
    stack_of,
)
from qiskit_qccnn.simulator.program import Layout

_MODULES: list[Any] = [inspect.getmodule(each) for each in (forward, larger, Layout)]

_BLOCKS_A_SUM = 256
"""The weights' slopes are added up over no more blocks than this at a time, to limit rounding."""


def _run(
    blank: tuple,
    program: tuple,
    places: tuple,
    sizes: tuple,
    addresses: tuple,
    begin: int,
    end: int,
    goes_back: bool,
) -> bool:
    """Run windows ``begin`` to ``end``, counted image by image, under every filter.

    Args:
        blank: A zero for each lane. Its type sets the precision and the number of lanes.
        program: The code, the factors, the lists, the bounds of the outputs, and the layout.
        places: Where each window starts within a group of channels, and where each pixel lies
            from the start of its window.
        sizes: The number of filters, of groups, and of pixels in a group of channels.
        addresses: Those of the memory to work in, the images, the weights, the maps, and the
            slopes of the images and of the weights. A slope that is not wanted has the address 0.
            In a backward pass, which is one with the weights' slopes, the maps are slopes too.
        begin: The first window.
        end: One more than the last window.
    """
    code, factors, lists = pointer_to(program[0]), pointer_to(program[1]), pointer_to(program[2])
    bounds, layout = pointer_to(program[3]), Layout(*program[4])
    starts, offsets = pointer_to(places[0]), pointer_to(places[1])
    lanes, positions, num_pixels = len(blank), len(places[0]), len(places[1])
    filters, groups, group_size = sizes
    images, weights = floats_at(addresses[1], blank), floats_at(addresses[2], blank)
    maps = floats_at(addresses[3], blank)
    of_images, of_weights = floats_at(addresses[4], blank), floats_at(addresses[5], blank)
    reaches_pixels = addresses[4] != 0

    # The memory holds the registers and the state, and then as much again for their slopes.
    register_bytes = layout.num_registers * lanes * program[1].itemsize
    second_half = (
        addresses[0] + register_bytes + 2 * layout.num_amplitudes * lanes * program[1].itemsize
    )
    values, each_value = lanes_at(addresses[0], blank), floats_at(addresses[0], blank)
    slopes, each_slope = lanes_at(second_half, blank), floats_at(second_half, blank)
    state = complexes_at(addresses[0] + register_bytes, blank)
    pull = complexes_at(second_half + register_bytes, blank)
    in_images, in_maps = stack_of(blank), stack_of(blank)

    is_finite = True
    of_window, num_rows = layout.first_pixel_instruction, len(program[0])
    last_undone = of_window if reaches_pixels else layout.first_instruction_of_both
    for number in range(filters):
        group = number // (filters // groups)
        for part in range(begin, end, _BLOCKS_A_SUM * lanes):
            _clear(values, 0, layout.first_pixel)
            values[0] = 1
            for k in range(layout.num_weights):
                values[layout.first_weight + k] = weights[number * layout.num_weights + k]
            forward(code, factors, lists, 0, of_window, values, state)
            if goes_back:
                _clear(slopes, 0, layout.first_pixel)
            image, position = divmod(part, positions)
            for block in range(part, min(end, part + _BLOCKS_A_SUM * lanes), lanes):
                used = min(lanes, end - block)
                for lane in range(used):
                    in_images[lane] = (image * groups + group) * group_size + starts[position]
                    channel = (image * filters + number) * layout.num_outputs
                    in_maps[lane] = channel * positions + position
                    position += 1
                    if position == positions:
                        image, position = image + 1, 0
                _clear(values, layout.first_pixel, layout.num_registers)
                for k in range(num_pixels):
                    first = (layout.first_pixel + k) * lanes
                    for lane in range(used):
                        each_value[first + lane] = images[in_images[lane] + offsets[k]]
                    is_finite &= all_finite(values[layout.first_pixel + k])
                forward(code, factors, lists, of_window, num_rows, values, state)
                if not goes_back:
                    for k in range(layout.num_outputs):
                        register = layout.first_output + k
                        above = larger(values[register], bounds[2 * k])
                        values[register] = -larger(-above, -bounds[2 * k + 1])
                        for lane in range(used):
                            maps[in_maps[lane] + k * positions] = each_value[
                                register * lanes + lane
                            ]
                    continue
                _clear(slopes, layout.first_pixel, layout.num_registers)
                for k in range(layout.num_outputs):
                    first = (layout.first_output + k) * lanes
                    for lane in range(used):
                        each_slope[first + lane] += maps[in_maps[lane] + k * positions]
                backward(code, factors, lists, last_undone, num_rows, values, state, slopes, pull)
                if reaches_pixels:
                    for k in range(num_pixels):
                        first = (layout.first_pixel + k) * lanes
                        for lane in range(used):
                            of_images[in_images[lane] + offsets[k]] += each_slope[first + lane]
            if goes_back:
                backward(code, factors, lists, 0, of_window, values, state, slopes, pull)
                for k in range(layout.num_weights):
                    for lane in range(lanes):
                        of_weights[number * layout.num_weights + k] += each_slope[
                            (layout.first_weight + k) * lanes + lane
                        ]
    return is_finite


@register_jitable
def _clear(registers: Any, first: int, end: int) -> None:
    for register in range(first, end):
        registers[register] = 0


@cache
def compiled_kernel(itemsize: int, lanes: int) -> tuple[Callable[..., bool], tuple]:
    """The kernel for floats of this size, from Numba's cache if it is there, and its ``blank``."""
    number = np.dtype(f"f{itemsize}").type
    blank, whole, real = (number(0),) * lanes, np.zeros(1, np.int64), np.zeros(1, number)
    program = np.zeros((1, 5), np.int32), real, whole, real, (0,) * len(Layout._fields)
    example = blank, program, (whole, whole), (0,) * 3, (0,) * 6, 0, 0, False
    signature = tuple(map(numba.typeof, example))
    # Numba notices a change to this file alone, so the cache entry is named after the others too.
    sources = "".join(map(inspect.getsource, _MODULES))
    _run.__qualname__ = f"run_{zlib.crc32(sources.encode()):08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = numba.njit(_run, **options)
    try:
        kernel.enable_caching()
    except RuntimeError:  # no folder can be written to, so every process compiles for itself
        return kernel.compile(signature), blank
    # Processes that start together wait for the first, and none overwrites another's entry.
    with FileLock(Path(str(kernel.stats.cache_path), "kernel.lock")):
        return kernel.compile(signature), blank
