"""Reads tables as people save them: CSV with any usual separator and encoding, or xlsx."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn._checks import InputError

MAX_TABLE_BYTES = 2**26
MAX_ROWS = 2**20
"""As many as a worksheet of Excel has."""
MAX_CELLS = 2**24

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_UNCLOSED = "\0unclosed"

Row = tuple[int, list[str]]
HeaderScore = Callable[[list[str]], int]


class Cells(NamedTuple):
    """A table. All cells are text.

    Attributes:
        columns: The cells of the header.
        rows: Each non-blank row below the header, with its line number.
        header_line: The line number of the header.
        title: The name of the worksheet, if the table is in a workbook.
    """

    columns: list[str]
    rows: list[Row]
    header_line: int = 1
    title: str = ""


def read_table(path: Path, is_header: HeaderScore) -> Cells:
    """The one table in a file; of a workbook's, that whose header ``is_header`` scores highest."""
    tables = read_tables(path, is_header)
    best = max(tables, key=lambda table: (is_header(table.columns), len(table.columns) > 1))
    score = is_header(best.columns)
    for table in tables:
        differs = (table.columns, table.rows) != (best.columns, best.rows)
        if score and is_header(table.columns) == score and table.rows and differs:
            raise InputError(f"{path} has several worksheets that could be the table. Keep one.")
    return best


def read_tables(path: Path, is_header: HeaderScore) -> list[Cells]:
    """The table in a text file, or that on each worksheet of a workbook.

    The header is the row that ``is_header`` scores highest, or else the first that is as wide as
    those below it. Titles above it, blank rows, and spaces around cells are dropped.
    """
    if path.suffix.lower() == ".xlsx":
        readings = _worksheets(path)
    else:
        readings = {"": _delimited(path, is_header)}
    tables = [_table(path, title, rows, is_header) for title, rows in readings.items() if rows]
    if not tables:
        raise InputError(f"{path} is empty.")
    return tables


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation, for comparing."""
    return "".join(filter(str.isalnum, name.casefold()))


def words(name: str) -> list[str]:
    """The words of a name, in lower case and without its digits.

    Example:
        >>> words("ISIC2019_testSet"), words("Xtrain")
        (['isic', 'test', 'set'], ['xtrain'])
    """
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", parted.casefold())


def _table(path: Path, title: str, rows: list[Row], is_header: HeaderScore) -> Cells:
    if rows[-1][1] == [_UNCLOSED]:
        raise InputError(f"{path}, line {rows[-1][0]}: a quotation mark is never closed.")
    place = _find_header(rows, is_header)[1]
    (header_line, columns), body = rows[place], rows[place + 1 :]
    _check_size(path, len(body), len(body) * len(columns))
    for line, cells in body:
        if any(cells[len(columns) :]):
            raise InputError(f"{path}, line {line}: the row has more cells than the header.")
        cells.extend([""] * (len(columns) - len(cells)))
    return Cells(columns, body, header_line, title)


def _find_header(rows: list[Row], is_header: HeaderScore) -> tuple[tuple[int, ...], int]:
    """How well the best of the first rows would do as the header, and its place."""
    first = [cells for _, cells in rows[:_ROWS_ABOVE_HEADER]]
    usual_width, usual_count = Counter(map(len, first)).most_common(1)[0]

    def merit(place: int) -> tuple[int, ...]:
        cells = first[place]
        has_columns = sum(map(bool, cells)) > 1
        return is_header(cells), has_columns, len(cells) >= usual_width

    best = max(range(len(first)), key=merit)
    rows_alike = usual_count if usual_width > 1 else 0
    return (*merit(best), rows_alike), best


def _bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    return path.read_bytes()


def read_small_text(path: Path) -> str:
    """The text of a file in any usual encoding. It is held to the limits of a table."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(_bytes(path) or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    # Counting is quick, and spares a huge table the memory of its cells.
    _check_size(path, text.count("\n"), max(map(text.count, _SEPARATORS)))
    return text


def _delimited(path: Path, is_header: HeaderScore) -> list[Row]:
    """The rows, split by the separator that gives the best header."""
    text = read_small_text(path) + "\n\n"

    def rows(separator: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return _tidy(path, _marking_open_quotation(reader))

    def merit(separator: str) -> tuple[int, ...]:
        first = list(islice(rows(separator), _ROWS_ABOVE_HEADER))
        return _find_header(first, is_header)[0] if first else ()

    try:
        return list(rows(max(_SEPARATORS, key=merit)))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None


def _marking_open_quotation(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The last row is blank, unless an open quotation has swallowed it. Then it is marked."""
    previous = next(rows)
    for row in rows:
        yield previous
        previous = row
    yield [_UNCLOSED] if previous else []


def _worksheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    content = io.BytesIO(_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > 8 * MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_TABLE_BYTES >> 17} MiB.")
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        readings: dict[str, list[Row]] = {}
        earlier_cells = 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too small a range
            readings[sheet.title] = list(_tidy(path, sheet.values, earlier_cells))
            earlier_cells += sum(len(cells) for _, cells in readings[sheet.title])
        return readings
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise InputError(f"{path} is not an xlsx workbook: {error}.") from None


def _tidy(path: Path, rows: Iterable[Iterable[object]], cell_count: int = 0) -> Iterator[Row]:
    for line, row in enumerate(rows, 1):
        cells = ["" if cell is None else str(cell).strip() for cell in row]
        cell_count += len(cells)
        _check_size(path, line - 2, cell_count)  # two blank lines were added to a text
        if any(cells):
            yield line, cells


def _check_size(path: Path, rows: int, cells: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more rows than the limit of {MAX_ROWS:,}.")
    if cells > MAX_CELLS:
        raise InputError(f"{path} has more cells than the limit of {MAX_CELLS:,}.")
