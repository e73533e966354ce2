"""Runs tasks on local processes or on a Dask cluster, so that one failure stops no other."""

import logging
import os
import pickle
import queue
import threading
import time
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

import loky
import psutil

from qiskit_qccnn._checks import InputError

type Tasks[Name] = dict[Name, tuple[Any, Any]]
"""By name, two arguments: a large one that tasks may share, and a small one."""

type Outcomes[Name, T] = Generator[tuple[Name, T | Exception]]
"""Each task's name with its result or error, as it finishes."""

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 0.2


def run_locally[T, Name](
    function: Callable[[Any, Any], T], tasks: Tasks[Name], workers: int
) -> Outcomes[Name, T]:
    """Run the tasks on processes of this machine. One worker means this process."""
    if workers == 1:
        for name, arguments in tasks.items():
            yield name, _outcome(function, *arguments)
        return
    # A pool for each process, so that a process that dies takes only its own task with it.
    pools = [_new_pool() for _ in range(workers)]
    idle = queue.SimpleQueue[int]()
    for place in range(workers):
        idle.put(place)

    def work(name: Name) -> tuple[Name, T | Exception]:
        place = idle.get()
        outcome = _outcome(pools[place].submit(function, *tasks[name]).result)
        if isinstance(outcome, loky.BrokenProcessPool):
            pools[place] = _new_pool()
            outcome = RuntimeError("Its process died, perhaps for lack of memory.")
        idle.put(place)
        return name, outcome

    # loky renews a process whose memory has grown, which loses nothing.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(work, name) for name in tasks]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=True)


def run_on_dask[T, Name](
    function: Callable[[Any, Any], T], tasks: Tasks[Name], address: str
) -> Outcomes[Name, T]:
    """Run the tasks on the cluster whose scheduler has this address.

    It waits for workers for as long as there are none, and reruns the tasks of one that is lost.
    """
    try:
        import distributed
    except ImportError:
        raise InputError("A cluster needs Dask: pip install distributed.") from None
    with distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for a worker to join %s.", address)
        large = {id(shared): shared for shared, _ in tasks.values()}
        # Scattered data would be lost with the workers that hold them. The arguments of a task
        # stay with the scheduler, which can so give them to any worker that comes later.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = {
                key: client.submit(pickle.loads, pickle.dumps(shared), pure=False)
                for key, shared in large.items()
            }

        def submit(name: Name) -> distributed.Future:
            shared, own = tasks[name]
            return client.submit(function, sent[id(shared)], own, pure=False)

        names, suspects = {submit(name): name for name in tasks}, []
        for future in distributed.as_completed(names, loop=client.loop):
            name, outcome = names.pop(future), _outcome(future.result)
            if isinstance(outcome, distributed.KilledWorker):
                suspects.append(name)
            else:
                yield name, outcome
        # Dask gives up on a task once several workers have died with it, even if it only stood in
        # their queues. Run alone, a task can be blamed for no other.
        for name in suspects:
            yield name, _outcome(submit(name).result)


def _new_pool() -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),))


def _end_with(parent_id: int) -> None:
    """Make this process end with its parent, which cannot see to that itself if it is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _outcome[T](function: Callable[..., T], *arguments: Any) -> T | Exception:
    try:
        return function(*arguments)
    except Exception as error:
        return error
