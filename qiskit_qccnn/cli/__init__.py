"""The commands. Each parses its arguments, calls a workflow and prints.

They import what is slow only when called, so that ``--help`` answers at once.
"""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from qiskit_qccnn import __version__
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._terminal import escaped, escaped_output
from qiskit_qccnn.cli.analyze import analyze
from qiskit_qccnn.cli.evaluate import evaluate
from qiskit_qccnn.cli.export import export
from qiskit_qccnn.cli.flags import as_flags, remember_flags
from qiskit_qccnn.cli.jobs import jobs
from qiskit_qccnn.cli.noise import calibrate, robustness
from qiskit_qccnn.cli.predict import predict
from qiskit_qccnn.cli.prepare import prepare
from qiskit_qccnn.cli.report import report
from qiskit_qccnn.cli.run import run


def _new_app() -> typer.Typer:
    # Tracebacks must not show local variables, which could hold patient data or a key.
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


app = _new_app()
for command in (
    run,
    predict,
    evaluate,
    export,
    analyze,
    report,
    prepare,
    calibrate,
    robustness,
    jobs,
):
    remember_flags(command)
    app.command()(escaped_output(as_flags)(command))


@app.callback(no_args_is_help=True)
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Quantum-classical convolutional networks for medical images."""


def main(arguments: list[str] | None = None) -> None:
    """``qiskit-qccnn``."""
    _call(app, arguments)


def run_alone() -> None:
    """``python -m qiskit_qccnn.run``."""
    single = _new_app()
    single.command()(escaped_output(as_flags)(run))
    _call(single, None)


def _skip_last_collection() -> None:
    # Triton, which torch's compiler imports, prints pages about leaks if it is not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def _explained(error: InputError | OSError) -> str:
    """The error's message, unless it is the system's own for a file in the place of a folder."""
    if isinstance(error, FileExistsError | NotADirectoryError) and error.filename:
        path = Path(error.filename)
        for part in path, *path.parents:
            if part.is_file():
                return f"{part} is a file, but a folder is needed there. Choose another path."
    return str(error)


def _call(application: typer.Typer, arguments: list[str] | None) -> None:
    if arguments is None:  # the process is ours
        # Searching the objects of torch and Qiskit for cycles is a third of a short command.
        gc.set_threshold(100_000)
        atexit.register(_skip_last_collection)
        # By default torch's threads spin for milliseconds, which starves them on a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application(arguments)
    except (InputError, OSError) as error:
        print(escaped(as_flags(f"Error: {_explained(error)}")), file=sys.stderr)
        raise SystemExit(1) from None
