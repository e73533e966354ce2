"""Reading and writing files, the same way everywhere."""

import csv
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TextIO

import pydantic

from qiskit_qccnn._checks import InputError, unknown_name

MAX_JSON_BYTES = 2**26

_FORMULA_STARTS = tuple("=+-@\t\r\n")


def shipped(folder: str, suffix: str) -> dict[str, Path]:
    """The files of ``jobs/`` or ``calibrations/`` by name, in a wheel or in a checkout."""
    package = Path(__file__).parent
    root = package / "_shipped" if (package / "_shipped").is_dir() else package.parent
    return {path.stem: path for path in sorted((root / folder).glob(f"*{suffix}"))}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that replaces ``path`` once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write ``text`` atomically."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def write_csv(target: Path | TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write rows so that a spreadsheet never takes their text for a formula."""
    if isinstance(target, Path):
        # A file's name need not be valid text, and must not cost a run its results.
        with (
            atomic(target) as temporary,
            temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            return write_csv(file, rows)
    return csv.writer(target).writerows([_as_text(cell) for cell in row] for row in rows)


def unquoted(cell: str) -> str:
    """A cell that ``write_csv`` wrote, without the apostrophe that kept it from being a formula."""
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA_STARTS) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The fields of a file of this ``kind``, in a format no later than ``version``."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(
            f"{path} is too large for a {kind}: the limit is {MAX_JSON_BYTES >> 20} MiB."
        )
    try:
        fields = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is cut short, or is not a {kind}: {error}.") from None
    check_version(path, kind, isinstance(fields, dict) and fields.get("format_version"), version)
    return fields


def check_version(path: Path, kind: str, found: object, supported: int) -> None:
    """Refuse a file that is not of this ``kind``, or comes from a later release."""
    if type(found) is not int:
        raise InputError(f"{path} is not a {kind} of qiskit_qccnn.")
    if found > supported:
        raise InputError(
            f"{path} is a {kind} of format {found}, and this release reads up to format "
            f"{supported}. Upgrade qiskit_qccnn."
        )


class Schema(pydantic.BaseModel):
    """An immutable record that refuses unknown keys and numbers that are not finite."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, fields: Mapping[str, Any], fault: str = "") -> Self:
        """The record with these fields, or an error that says ``fault`` and then why."""
        try:
            return cls.model_validate(fields)
        except pydantic.ValidationError as error:
            raise InputError(f"{fault} {explain(error, cls)}".lstrip()) from None


def explain(
    error: pydantic.ValidationError, schema: type[Schema], other_keys: Iterable[str] = ()
) -> str:
    """One sentence for each of the first few faults in a record."""
    sentences = []
    for fault in error.errors()[:5]:
        where = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            sentences.append(unknown_name("key", where, [*schema.model_fields, *other_keys]))
        elif fault["type"] == "value_error":
            sentences.append(f"{where}: {message}" if "." in where else message)
        elif fault["type"] in ("missing", "json_invalid"):
            sentences.append(f"{where}: {message}.".removeprefix(": "))
        else:
            sentences.append(f"{where}: {message}, got {fault['input']!r:.60}.")
    return " ".join(sentences)
