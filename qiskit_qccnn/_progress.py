"""Signs of progress on standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, ProgressColumn, SpinnerColumn, TimeElapsedColumn

from qiskit_qccnn._terminal import unescaped_stderr


def tracked[T](items: Iterable[T], total: int, description: str, show: bool) -> Iterable[T]:
    """``items``, with a bar that follows them if ``show`` is set."""
    return _with_bar(items, total, description) if show else items


@contextmanager
def working(description: str, show: bool) -> Iterator[None]:
    """On a terminal and if ``show`` is set, a clock that runs during the block."""
    clock = _display(SpinnerColumn(), description, TimeElapsedColumn(), transient=True)
    clock.disable = not (show and clock.console.is_terminal)
    with clock:
        clock.add_task(description, total=None)
        yield


def _with_bar[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    with _display(transient=False) as bar:
        yield from bar.track(items, total, description=description)


def _display(*columns: str | ProgressColumn, transient: bool) -> Progress:
    # If it took over the streams, what is printed meanwhile would not be escaped.
    return Progress(
        *columns,
        console=Console(file=unescaped_stderr()),
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=False,
    )
