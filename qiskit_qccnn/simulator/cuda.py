"""Runs code on an NVIDIA GPU, with a thread for each lane.

The instructions are traced into straight CUDA C, so that a window's state and registers stay in
the GPU's own registers. NVRTC compiles that; it is a library that comes with torch.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn.simulator.code import FORWARD, TO_PIXELS, Code
from qiskit_qccnn.simulator.compiled import address
from qiskit_qccnn.simulator.instructions import run
from qiskit_qccnn.simulator.tracing import Symbol, spelt
from qiskit_qccnn.simulator.windows import Sliding, window_places

_THREADS, _WARP = 128, 32

_SOURCE = """
typedef {real} real;
typedef long long whole;
__device__ inline real clamp(real x, real low, real high) {{
    return x < low ? low : x > high ? high : x;
}}
__device__ inline real swap_lanes(real x, int mask) {{ return __shfl_xor_sync(~0u, x, mask); }}
__device__ inline real sum_over(int lanes, real x) {{
    for (int mask = lanes / 2; mask; mask /= 2) x += swap_lanes(x, mask);
    return x;
}}
__device__ inline void set(bool is_wanted, real* place, real x) {{ if (is_wanted) *place = x; }}
extern "C" __global__ void __launch_bounds__({threads}) convolve(
    const real* images, const real* weights, real* maps, real* of_images, real* of_weights,
    const whole* starts, const whole* offsets,
    whole count, whole positions, whole filters, whole groups, whole group_size
) {{
    const whole filter = blockIdx.x % unsigned(filters);
    const whole thread = whole(blockIdx.x / unsigned(filters)) * {threads} + threadIdx.x;
    // Threads without a window of their own repeat the last one, and are given no slope.
    const bool used = thread / {spread} < count, first = used && thread % {spread} == 0;
    const whole window = used ? thread / {spread} : count - 1;
    const whole image = window / positions, position = window % positions;
    const whole group = filter / (filters / groups);
    const whole start = (image * groups + group) * group_size + starts[position];
    weights += filter * {num_weights};
    maps += (image * filters + filter) * {num_outputs} * positions + position;
    of_weights += (thread / {warp} * filters + filter) * {num_weights};
    {lines}
}}
"""


def write_source(
    code: Code, scales: np.ndarray, which_pass: int, num_pixels: int, dtype: torch.dtype
) -> str:
    """The CUDA C of one pass."""
    layout, spread, lines = code.layout, code.layout.spread, list[str]()
    values: list[Any] = [0.0] * layout.num_registers
    for k in range(spread):
        values[k] = Symbol(lines, f"__popc({k} & threadIdx.x) % 2 ? -1 : 1")
    for k in range(layout.num_weights):
        values[layout.first_weight + k] = Symbol(lines, f"weights[{k}]")
    for k in range(num_pixels):
        values[layout.first_pixel + k] = Symbol(lines, f"images[start + offsets[{k}]]")
    outputs = list(enumerate(zip(code.outputs, scales.tolist(), strict=True)))
    if which_pass != FORWARD:
        for k, (register, (factor, _, _)) in outputs:
            values[register] += factor * Symbol(lines, f"used ? maps[{k} * positions] : 0")
    lists = code.rows.ravel().tolist(), code.numbers.tolist(), code.factors.tolist()
    run(lists, 0, len(code.rows), values, {}, {}, spread)
    if which_pass == FORWARD:
        for k, (register, (factor, *bounds)) in outputs:
            limits = np.clip(bounds, -torch.finfo(dtype).max, torch.finfo(dtype).max)
            total = f"sum_over({spread}, {spelt(factor * values[register])})"
            low, high = map(spelt, limits)
            lines.append(f"set(first, maps + {k} * positions, clamp({total}, {low}, {high}));")
    else:
        for k in range(layout.num_weights):
            slope = spelt(values[layout.first_weight_slope + k])
            lines.append(
                f"set(thread % {_WARP} == 0, of_weights + {k}, sum_over({_WARP}, {slope}));"
            )
    for k in range(num_pixels if which_pass == TO_PIXELS else 0):
        slope = Symbol(lines, f"sum_over({spread}, {spelt(values[layout.first_pixel_slope + k])})")
        lines.append(f"if (first) atomicAdd(of_images + start + offsets[{k}], {slope.name});")
    return _SOURCE.format(
        real="float" if dtype == torch.float32 else "double",
        threads=_THREADS,
        warp=_WARP,
        spread=spread,
        num_weights=layout.num_weights,
        num_outputs=len(outputs),
        lines="\n    ".join(lines),
    )


def compile_source(source: str, major: int, minor: int) -> bytes:
    """Machine code for GPUs of this compute capability."""
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"convolve.cu", 0, [], []))
    try:
        _checked(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}{minor}".encode()]))
        binary = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return binary


def on_gpu(
    code: Code,
    scales: np.ndarray,
    which_pass: int,
    images: Tensor,
    weights: Tensor,
    sliding: Sliding,
) -> Callable:
    """A function of images, weights, maps and the images' slopes, which gives the weights' ones."""
    from cuda.bindings import driver

    device, places = images.device, window_places(sliding, images.shape[1:])
    source = write_source(code, scales, which_pass, len(places[1]), images.dtype)
    context, function = _load(source, device.index)
    # Pinned memory is copied without stalling the GPU.
    starts, offsets = (
        torch.from_numpy(p).pin_memory().to(device, non_blocking=True) for p in places
    )
    count, group_size = len(images) * len(starts), images.shape[1:].numel() // sliding.groups
    blocks = -(-count * code.layout.spread // _THREADS)
    sizes = len(starts), len(weights), sliding.groups, group_size

    def launch(images: Tensor, weights: Tensor, maps: Tensor, of_images: Tensor | None) -> Any:
        # Each warp has its own sum, so that the total does not depend on which of them is first.
        shape = blocks * _THREADS // _WARP, *weights.shape
        sums = None if which_pass == FORWARD else weights.new_empty(shape)
        tensors = images, weights, maps, of_images, sums, starts, offsets
        arguments = (*map(address, tensors), count, *sizes), (ctypes.c_int64,) * 12
        grid = blocks * len(weights), 1, 1, _THREADS, 1, 1
        stream = torch.cuda.current_stream(device).cuda_stream
        if count:
            driver.cuCtxPushCurrent(context)
            status = driver.cuLaunchKernel(function, *grid, 0, stream, arguments, 0)
            driver.cuCtxPopCurrent()
            _checked(status)
        return None if sums is None else sums.sum(0)

    return launch


@cache
def _load(source: str, index: int) -> tuple[Any, Any]:
    """Torch's context on a GPU, and the compiled function in it."""
    from cuda.bindings import driver

    binary = compile_source(source, *torch.cuda.get_device_capability(index))
    context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))
    driver.cuCtxPushCurrent(context)
    try:
        module = _checked(driver.cuModuleLoadData(binary))
        return context, _checked(driver.cuModuleGetFunction(module, b"convolve"))
    finally:
        driver.cuCtxPopCurrent()


def _checked(result: tuple) -> Any:
    """The value that one of CUDA's functions gives after its status."""
    if result[0]:
        raise RuntimeError(f"CUDA failed with {result[0]!r}.")
    return result[-1]
