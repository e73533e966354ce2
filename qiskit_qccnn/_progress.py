"""Progress bars on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def tracked(items: Iterable[T], total: int, description: str, show: bool) -> Iterable[T]:
    """``items``, with a bar that follows them if ``show`` is set."""
    console = Console(stderr=True)
    return track(items, description, total, console=console) if show else items
