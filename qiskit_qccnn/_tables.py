"""Reads tables as people save them: CSV with any usual separator, or xlsx."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn._files import read_text

MAX_TABLE_BYTES = 2**26
_ROWS_ABOVE_HEADER = 50


class Table(NamedTuple):
    """The column names, and each non-blank row below them with its line number. Cells are text."""

    columns: list[str]
    rows: list[tuple[int, list[str]]]


def read_table(path: Path, is_header: Callable[[list[str]], int]) -> Table:
    """Read a table whose header is the first row that ``is_header`` scores highest.

    Titles above the header, blank rows, and spaces around cells are dropped.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    readings = _worksheets(path) if path.suffix.lower() == ".xlsx" else _delimited(path)
    candidates = [
        ((is_header(cells), sum(map(bool, cells)) > 1, -line), rows[place:])
        for rows in readings
        for place, (line, cells) in enumerate(rows[:_ROWS_ABOVE_HEADER])
    ]
    if not candidates:
        raise ValueError(f"{path} is empty.")
    (_, columns), *rows = max(candidates, key=lambda candidate: candidate[0])[1]
    for line, cells in rows:
        if any(cells[len(columns) :]):
            raise ValueError(f"{path}, line {line}: the row has more cells than the header.")
    return Table(
        columns, [(line, cells + [""] * (len(columns) - len(cells))) for line, cells in rows]
    )


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation, for comparing."""
    return "".join(filter(str.isalnum, name.casefold()))


def _delimited(path: Path) -> list[list[tuple[int, list[str]]]]:
    """The file as it reads with each separator; the header decides between them."""
    text = read_text(path)
    try:
        return [
            _tidy(csv.reader(io.StringIO(text), delimiter=d, skipinitialspace=True))
            for d in ",;\t|"
        ]
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}.") from None


def _worksheets(path: Path) -> list[list[tuple[int, list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 8 * MAX_TABLE_BYTES:
                raise ValueError(f"{path} unpacks to more than {MAX_TABLE_BYTES >> 17} MiB.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        return [_tidy(sheet.values) for sheet in book.worksheets]
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is not an xlsx workbook: {error}.") from None


def _tidy(rows: Iterable[Iterable[object]]) -> list[tuple[int, list[str]]]:
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    return [(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
