"""Options that several commands share. ``None`` stands for a flag that was not given."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from qiskit_qccnn._checks import InputError


def option(help: str, panel: str | None = None, *names: str, metavar: str | None = None) -> Any:
    """An option whose default is stated in its help, because the workflow supplies it."""
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def given(**values: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in values.items() if value is not None}


def joined(value: Any) -> Any:
    """The values of a repeated flag as one text with commas. Any other value stays as it is."""
    return ",".join(value) if isinstance(value, list) else value


def numbers[T](name: str, text: str | None, kind: Callable[[str], T]) -> list[T] | None:
    """The numbers in an option such as ``1,2,3``."""
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--{name} takes numbers separated by commas, got {text!r}.") from None


def refuse_to_overwrite(*paths: Path | None) -> None:
    """Stop before any work if an output would replace a file."""
    for path in paths:
        if path and path.exists():
            raise FileExistsError(
                f"{path} exists, and nothing was overwritten. Choose another name."
            )


Json = Annotated[bool, option("Print one JSON object instead.", None, "--json")]
ShotSeed = Annotated[int, option("Seeds the shots. Default: 0.")]
PriceOnly = Annotated[
    bool, option("Price it on a device, offline, and send nothing.", None, "--dry-run")
]
ModelCode = Annotated[
    str | None, option("For a network or a pixel map of your own, its code.", metavar="FILE.py")
]
