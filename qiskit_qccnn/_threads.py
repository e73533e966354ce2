"""Threads. Their number follows torch's, so that one setting limits all work."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_MOST_THREADS = 8


def thread_pool() -> ThreadPoolExecutor:
    """A pool for work that lets go of Python's lock, such as decoding or sampling."""
    return ThreadPoolExecutor(min(_MOST_THREADS, torch.get_num_threads()))


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on a single thread, for the block alone."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
