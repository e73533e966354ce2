"""Threads. Their number follows torch's, so that one setting limits all work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

_MOST_THREADS = 8


def thread_pool() -> ThreadPoolExecutor:
    """A pool for work that lets go of Python's lock, such as decoding or sampling."""
    return ThreadPoolExecutor(min(_MOST_THREADS, torch.get_num_threads()))


def in_order[T](function: Callable[[Any], T], items: Iterable) -> Iterator[T]:
    """``map`` on a pool. It works only a little ahead, so that results never pile up in memory."""
    waiting: deque[Future[T]] = deque()
    with thread_pool() as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > min(_MOST_THREADS, torch.get_num_threads()):
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on a single thread, for the block alone."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
