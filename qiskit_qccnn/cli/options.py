"""Options that several commands share. ``None`` stands for a flag that was not given."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from qiskit_qccnn._checks import InputError

T = TypeVar("T")


def option(help: str, panel: str | None = None, *names: str, metavar: str | None = None) -> Any:
    """An option whose default is stated in its help, because the workflow supplies it."""
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def given(**values: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in values.items() if value is not None}


def numbers(name: str, text: str | None, kind: Callable[[str], T]) -> list[T] | None:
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


RUNNING = "Where it runs"

BackendName = Annotated[
    str | None,
    option(
        "torch (default), aer_simulator, a device (ibm_*) or its rehearsal (fake_*).",
        RUNNING,
        metavar="NAME",
    ),
]
Shots = Annotated[
    int | None, option("Shots for each window. Default: exact, or 1024 on a device.", RUNNING)
]
CalibrationName = Annotated[
    str | None,
    option("Simulate this snapshot's noise, as ibm_brisbane.", RUNNING, metavar="NAME_OR_PATH"),
]
Qubits = Annotated[str | None, option("Its qubits to use, as 0,1,2,3. Default: the best.", RUNNING)]
Mitigation = Annotated[
    bool | None, option("Correct for its readout errors. Default: on devices.", RUNNING)
]
Seed = Annotated[int | None, option("Seeds weights, batches and shots. Default: 0.", RUNNING)]
Grid = Annotated[
    bool | None,
    option("Interpolate from a few exact nodes. Default: where it helps, without shots.", RUNNING),
]
Json = Annotated[bool, option("Print one JSON object instead.", None, "--json")]

HARDWARE = "IBM devices"

DryRun = Annotated[bool, option("Price it offline, and send nothing.", HARDWARE, "--dry-run")]
MaxQpuSeconds = Annotated[
    float | None,
    option("The cap, restarts included. Without one, you are asked.", HARDWARE, metavar="S"),
]
Wait = Annotated[
    bool | None, option("Wait for IBM (default), or collect by repeating the command.", HARDWARE)
]
Resubmit = Annotated[
    bool | None,
    option(
        "Pay again for rows whose job failed, was cancelled, is in doubt or is not in the journal.",
        HARDWARE,
        "--resubmit",
    ),
]
JournalPath = Annotated[
    Path | None, option("The record of jobs. Default: ~/.qiskit_qccnn/journal.sqlite.", HARDWARE)
]
AccountName = Annotated[
    str | None, option("A saved IBM account. Default: the default one.", HARDWARE, metavar="NAME")
]
JobSeconds = Annotated[
    float | None, option("The most QPU seconds in one job. Default: 120.", HARDWARE, metavar="S")
]
MaxGateError = Annotated[
    float | None, option("Leave out couplings with a larger error. Default: 0.03.", HARDWARE)
]
MaxReadoutError = Annotated[
    float | None, option("Leave out qubits with a larger readout error. Default: 0.1.", HARDWARE)
]
