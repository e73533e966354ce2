"""Reads tables as people save them: CSV with any usual separator, or xlsx."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn._files import read_text

MAX_TABLE_BYTES = 2**26
_ROWS_ABOVE_HEADER = 50
_UNCLOSED = "\0unclosed"


class Cells(NamedTuple):
    """The column names, and each non-blank row below them with its line number. Cells are text."""

    columns: list[str]
    rows: list[tuple[int, list[str]]]


def read_table(path: Path, is_header: Callable[[list[str]], int]) -> Cells:
    """Read a table whose header is the first row that ``is_header`` scores highest.

    Titles above the header, blank rows, and spaces around cells are dropped.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    is_workbook = path.suffix.lower() == ".xlsx"
    readings = _worksheets(path) if is_workbook else _delimited(path)
    candidates = [
        max(
            ((is_header(cells), sum(map(bool, cells)) > 1, -line), rows[place:])
            for place, (line, cells) in enumerate(rows[:_ROWS_ABOVE_HEADER])
        )
        for rows in readings
        if rows
    ]
    if not candidates:
        raise ValueError(f"{path} is empty.")
    (score, *_), best = max(candidates, key=lambda candidate: candidate[0])
    (_, columns), *rows = best
    if (
        is_workbook
        and score
        and any(own[0] == score and r[1:] and r != best for own, r in candidates)
    ):
        raise ValueError(f"{path} has several worksheets that could be the table. Keep one.")
    if best[-1][1] == [_UNCLOSED]:
        raise ValueError(f"{path}, line {best[-1][0]}: a quotation mark is never closed.")
    for line, cells in rows:
        if any(cells[len(columns) :]):
            raise ValueError(f"{path}, line {line}: the row has more cells than the header.")
    return Cells(
        columns, [(line, cells + [""] * (len(columns) - len(cells))) for line, cells in rows]
    )


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation, for comparing."""
    return "".join(filter(str.isalnum, name.casefold()))


def _delimited(path: Path) -> list[list[tuple[int, list[str]]]]:
    """The file as it reads with each separator; the header decides between them."""
    text, readings = read_text(path) + "\n\n", []
    try:
        for separator in ",;\t|":
            rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
            # The last line is blank, unless an open quotation has swallowed it.
            readings.append(_tidy([*rows[:-1], [_UNCLOSED] if rows[-1] else []]))
        return readings
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file: {error}.") from None


def _worksheets(path: Path) -> list[list[tuple[int, list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 8 * MAX_TABLE_BYTES:
                raise ValueError(f"{path} unpacks to more than {MAX_TABLE_BYTES >> 17} MiB.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
        return [_tidy(sheet.values) for sheet in book.worksheets]
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not an xlsx workbook: {error}.") from None


def _tidy(rows: Iterable[Iterable[object]]) -> list[tuple[int, list[str]]]:
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    return [(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
