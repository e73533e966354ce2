"""Reads a job file."""

import re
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
_ONLY_FLAGS = {"out", "workers", "scheduler", "dry_run"}


def read_job_file(source: str | Path | None) -> dict[str, Any]:
    """What a job file says. A path inside it is looked for beside it first."""
    if source is None:
        return {}
    path = find_job_file(source)
    if path.stat().st_size > MAX_JOB_BYTES:
        raise InputError(f"{path} is too large for a job file: the limit is 1 MiB.")
    try:
        values = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_toml_hint(error)}") from None
    if not values:
        raise InputError(f"The job file {path} sets nothing.")
    if flags := sorted(values.keys() & _ONLY_FLAGS):
        raise InputError(f"{flags[0]} is no key of a job file. Give `{flags[0]}` beside the job.")
    return _beside(path.parent, "", values)


def find_job_file(source: str | Path) -> Path:
    """The file of a job that is given by its path, or by the name of a shipped one."""
    path, known = Path(source).expanduser(), shipped("jobs", ".toml")
    if not path.is_file() and str(source) in known:
        return known[str(source)]
    as_dataset = assignment("dataset", str(path))
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a job file. For its images, use {as_dataset}.")
    if not path.is_file():
        names = list(known)
        if Path(f"{path}.toml").is_file():
            names.append(f"{source}.toml")
        raise InputError(f"{unknown_name('job', str(source), names)} Nor is it a file.")
    if path.suffix.lower() in (".npz", *SHEETS):
        raise InputError(f"{path} is a dataset, not a job file. Use {as_dataset}.")
    return path


def _toml_hint(error: Exception) -> str:
    """How to write the line at fault."""
    line = ""
    if isinstance(error, tomllib.TOMLDecodeError):
        line = error.doc.split("\n")[error.lineno - 1]
    value = line.partition("=")[2].strip()
    if "\\" in value:
        return "Write a path with / between its folders."
    if value.startswith(("True", "False", "TRUE", "FALSE")):
        return "Write true or false in small letters."
    if re.match(r"\.\d|\d+,\d", value):
        return "Write a number as 0.01, and a list as [1, 2]."
    if value:
        return 'Text needs quotes, straight ones, as in encoding = "ry".'
    return 'A job file has a line for each key, such as encoding = "ry".'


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
