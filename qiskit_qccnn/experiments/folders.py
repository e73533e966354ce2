"""What a folder of results is, and whether its disk has room for more."""

import shutil
from pathlib import Path

from qiskit_qccnn._checks import InputError

MANIFEST, RECORD, CHECKPOINT = "sweep.json", "run.json", "checkpoint.safetensors"
"""The files that mark a sweep, a finished run and an unfinished one."""

_SPARE_BYTES = 2**22
"""Room for records and figures."""


def fold_name(number: int) -> str:
    """The name of a fold's folder, which is inside its run's. Folds count from 1."""
    return f"fold-{number}"


def has_folds(folder: Path) -> bool:
    """Whether this is the folder of a run with folds, finished or not."""
    return any(folder.glob("fold-[1-9]*/")) and not (folder / "model.safetensors").exists()


def require_room(folder: Path, size: int) -> None:
    """Refuse work that would write ``size`` bytes into a folder whose disk cannot take them."""
    folder = folder.absolute()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    needed, free = size + _SPARE_BYTES, shutil.disk_usage(nearest).free
    if size and needed > free:
        raise InputError(
            f"The results need about {needed >> 20:,} MiB in {folder}, whose disk has "
            f"{free >> 20:,} MiB free. Free some space, or choose another `out`."
        )


def refuse_sweep(folder: str | Path) -> None:
    """Where one run is needed and a sweep is given, say where its runs are."""
    if Path(folder, MANIFEST).is_file():
        raise InputError(
            f"{folder} is a sweep. Name one of its runs: they are in {Path(folder, 'runs')}, and "
            f"its report's table 'runs' gives the folder of each."
        )


def refuse_several_models(folder: str | Path) -> None:
    """Where one model is needed and a folder of several is given, say where they are."""
    refuse_sweep(folder)
    if has_folds(Path(folder)):
        raise InputError(
            f"{folder} has a model for each fold, and none for all the data. Name one, such as "
            f"{Path(folder, fold_name(1))}, or train without `folds`."
        )
