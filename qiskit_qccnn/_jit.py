"""Compiles a function with Numba, once for an installation."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from filelock import FileLock

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_once(
    function: Callable, examples: Sequence, uses: Sequence[ModuleType] = ()
) -> Callable:
    """Machine code for arguments of exactly the types of the ``examples``. It does not check them.

    It is kept beside the package or, if that cannot be written to, in the user's cache folder.

    Args:
        function: What to compile.
        examples: Its arguments.
        uses: The other modules whose code it holds.
    """
    # Numba notices a change to the function's own file alone, so the entry is named after the rest.
    sources = "".join(map(inspect.getsource, uses))
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(sources.encode()):08x}"
    dispatcher, signature = numba.njit(function, **_OPTIONS), tuple(map(numba.typeof, examples))
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder can be written to, so every process compiles for itself
        return dispatcher.compile(signature)
    # Processes that start together wait for the first, and none overwrites another's entry.
    with FileLock(Path(str(dispatcher.stats.cache_path), "compiling.lock")):
        return dispatcher.compile(signature)
