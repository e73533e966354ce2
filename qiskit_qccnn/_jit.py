"""Compiles a function with Numba, once for an installation, and runs it on torch's own threads.

Those threads are already awake during a training step, so even a step of a tenth of a millisecond
gains from them. Python's threads take longer than that to start on a piece of work.
"""

import ctypes
import inspect
import os
import sys
import zlib
from array import array
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

_TORCH_LIBRARIES = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}
_TORCH = Path(torch.__file__).parent / "lib" / _TORCH_LIBRARIES.get(sys.platform, "libtorch_cpu.so")

# It is part of torch's stable C interface.
_parallel_for = ctypes.CDLL(str(_TORCH)).torch_parallel_for
_parallel_for.argtypes = *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 2

_FIRST_PROCESS = os.getpid()


def count_threads(pieces: int) -> int:
    """How many threads can share so many pieces of work."""
    # A forked process inherits none of torch's threads, and would wait for them for ever.
    if pieces == 1 or os.getpid() != _FIRST_PROCESS:
        return 1
    return min(pieces, torch.get_num_threads())


def run_on_threads(function: Any, threads: int, words: Sequence[int]) -> array:
    """Call the result of ``compile_once`` on each thread, and give the ``words`` it leaves."""
    shared = array("q", words)
    if _parallel_for(0, threads, 1, function.address, shared.buffer_info()[0]):
        raise RuntimeError("torch could not run the compiled code on its threads.")
    return shared


def compile_once(function: Callable[[int, int, int], None], uses: Sequence[ModuleType] = ()) -> Any:
    """Machine code for ``run_on_threads``.

    It is kept beside the package or, if that cannot be written to, in the user's cache folder.

    Args:
        function: What to compile. It is given a number of its own below that of the threads, a
            number of no use here, and the address of the words. It cannot raise an error.
        uses: The other modules whose code it holds.
    """
    import numba  # which takes a while
    from filelock import FileLock

    # Numba notices a change to the function's own file alone, so the entry is named after the rest.
    sources = "".join(map(inspect.getsource, uses))
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(sources.encode()):08x}"
    try:
        folder = numba.njit(function, cache=True).stats.cache_path
    except RuntimeError:  # no folder can be written to, so every process compiles for itself
        folder = None
    # Processes that start together wait for the first, and none overwrites another's entry.
    with FileLock(Path(folder, "compiling.lock")) if folder else nullcontext():
        signature = "void(int64, int64, intp)"
        return numba.cfunc(signature, cache=bool(folder), error_model="numpy")(function)
