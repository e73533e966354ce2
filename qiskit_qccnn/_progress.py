"""Signs of progress on standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn, track

T = TypeVar("T")


def tracked(items: Iterable[T], total: int, description: str, show: bool) -> Iterable[T]:
    """``items``, with a bar that follows them if ``show`` is set."""
    console = Console(stderr=True)
    return track(items, description, total, console=console) if show else items


@contextmanager
def working(description: str, show: bool) -> Iterator[None]:
    """On a terminal and if ``show`` is set, a clock that runs during the block."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), description, TimeElapsedColumn()
    hidden = not (show and console.is_terminal)
    with Progress(*columns, console=console, transient=True, disable=hidden) as clock:
        clock.add_task(description, total=None)
        yield
