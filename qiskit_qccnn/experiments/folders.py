"""Tells a sweep's folder from a run's."""

from pathlib import Path

from qiskit_qccnn._checks import InputError

MANIFEST = "sweep.json"


def refuse_sweep(folder: str | Path) -> None:
    """Where one run is needed and a sweep is given, say where its runs are."""
    if Path(folder, MANIFEST).is_file():
        raise InputError(
            f"{folder} is a sweep. Name one of its runs: they are in {Path(folder, 'runs')}, and "
            f"its report's table 'runs' gives the folder of each."
        )
