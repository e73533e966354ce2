"""Runs tasks on local processes or on a Dask cluster, so that one failure stops no other."""

import queue
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import loky

T = TypeVar("T")

Tasks = dict[str, tuple[Any, Any]]
"""By name, two arguments: a large one that tasks may share, and a small one."""

_CONNECT_SECONDS = 10


def run_locally(
    function: Callable[[Any, Any], T], tasks: Tasks, workers: int
) -> Generator[tuple[str, T | Exception], None, None]:
    """Each task's result or error, as it finishes. One worker means this process."""
    if workers == 1:
        for name, arguments in tasks.items():
            yield name, _outcome(function, *arguments)
        return
    # A pool for each process, so that a process that dies takes only its own task with it.
    pools = [loky.ProcessPoolExecutor(1) for _ in range(workers)]
    idle = queue.SimpleQueue[int]()
    for place in range(workers):
        idle.put(place)

    def work(name: str) -> tuple[str, T | Exception]:
        place = idle.get()
        outcome = _outcome(pools[place].submit(function, *tasks[name]).result)
        if isinstance(outcome, loky.BrokenProcessPool):
            pools[place] = loky.ProcessPoolExecutor(1)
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


def run_on_dask(
    function: Callable[[Any, Any], T], tasks: Tasks, address: str
) -> Generator[tuple[str, T | Exception], None, None]:
    """The same on the cluster whose scheduler has this address. It reruns a lost worker's tasks."""
    try:
        import distributed
    except ImportError:
        raise ValueError("A cluster needs Dask: pip install distributed.") from None
    with distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        large = {id(shared): shared for shared, _ in tasks.values()}
        sent = dict(
            zip(
                large, client.scatter(list(large.values()), broadcast=True, hash=False), strict=True
            )
        )
        names = {
            client.submit(function, sent[id(shared)], own, pure=False): name
            for name, (shared, own) in tasks.items()
        }
        for future in distributed.as_completed(names, loop=client.loop):
            yield names.pop(future), _outcome(future.result)


def _outcome(function: Callable[..., T], *arguments: Any) -> T | Exception:
    try:
        return function(*arguments)
    except Exception as error:
        return error
