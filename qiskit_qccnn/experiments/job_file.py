"""Reads a job file."""

import tomllib
from pathlib import Path
from typing import Any

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._files import read_text, shipped
from qiskit_qccnn._text import assignment
from qiskit_qccnn.data.files.listing import SHEETS
from qiskit_qccnn.experiments.sources import source_file

MAX_JOB_BYTES = 2**20

_PATH_KEYS = "dataset", "image_folder", "calibration", "backbone_weights"


def read_job_file(source: str | Path | None) -> dict[str, Any]:
    """What a job file says. A path inside it is looked for beside it first."""
    if source is None:
        return {}
    path, known = Path(source), shipped("jobs", ".toml")
    if not path.is_file():
        if str(source) not in known:
            raise InputError(f"{unknown_name('job', str(source), known)} Nor is it a file.")
        path = known[str(source)]
    if path.suffix.lower() in (".npz", *SHEETS):
        raise InputError(
            f"{path} is a dataset, not a job file. Use {assignment('dataset', str(path))}."
        )
    if path.stat().st_size > MAX_JOB_BYTES:
        raise InputError(f"{path} is too large for a job file: the limit is 1 MiB.")
    try:
        values = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = f"{path} is not valid TOML: {error}."
        if "Invalid value" in message:
            message += ' Text needs quotes, as in encoding = "ry".'
        raise InputError(message) from None
    if not values:
        raise InputError(f"The job file {path} sets nothing.")
    return _beside(path.parent, "", values)


def _beside(folder: Path, key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _beside(folder, name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_beside(folder, key, each) for each in value]
    if not (isinstance(value, str) and value):
        return value
    path = Path(value) if key in _PATH_KEYS else None
    if key in ("model", "circuit", "encoding", "ansatz"):
        path = source_file(value)
    return str(folder / value) if path and (folder / path).exists() else value
