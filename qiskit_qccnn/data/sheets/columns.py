"""A sheet, and which of its columns is which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._tables import Cells, plain, read_tables
from qiskit_qccnn.data.cases import MISSING, choices, label_key
from qiskit_qccnn.data.formats.registry import image_stem
from qiskit_qccnn.data.patients.clues import Kind, kind_by_name
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.names import split_named

# Those in one group are equally likely, and earlier groups win.
FILE_NAMES = [
    "file filename filepath path imagepath imagefile imagefilename imgpath".split(),
    "image imageid imagename imageindex img imgid imgname isicid scan scanid series volume".split(),
    "folder directory".split(),
    "id idcode".split(),
]
LABEL_NAMES = [
    "label labels class classname target".split(),
    "diagnosis dx finding findings findinglabels category".split(),
]


@dataclass(frozen=True)
class Sheet:
    """A table, or several with their rows one after another.

    Attributes:
        name: What messages call it.
        columns: The header.
        rows: The cells of each row.
        places: Each row's table and line.
        splits: The split that each row's table is named after, if any.
    """

    name: str
    columns: list[str]
    rows: list[list[str]]
    places: list[tuple[str, int]]
    splits: list[str | None]

    @classmethod
    def stacked(cls, sheets: Sequence[Sheet]) -> Sheet:
        """The rows of all, under each column that any has."""
        name = " with ".join(sheet.name for sheet in sheets)
        if not any(sheet.rows for sheet in sheets):
            raise InputError(f"{name} has no rows below its header.")
        if len(sheets) == 1:
            return sheets[0]
        columns = {plain(column): column for sheet in sheets for column in sheet.columns}
        rows = []
        for sheet in sheets:
            own = {plain(column): place for place, column in enumerate(sheet.columns)}
            rows += [[row[own[key]] if key in own else "" for key in columns] for row in sheet.rows]
        return cls(
            name,
            list(columns.values()),
            rows,
            [place for sheet in sheets for place in sheet.places],
            [split for sheet in sheets for split in sheet.splits],
        )

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def line(self, row: int) -> int:
        return self.places[row][1]

    def at(self, row: int) -> str:
        """Where a row is, to start a message with."""
        return "{}, line {}".format(*self.places[row])

    def called(self, names: Sequence[str]) -> list[int]:
        """The columns of these names, in any case and punctuation."""
        keys = set(map(plain, names))
        return [place for place, name in enumerate(self.columns) if plain(name) in keys]

    def asked_for(self, name: str) -> int:
        """The column that the user named."""
        found = [place for place, own in enumerate(self.columns) if own == name]
        found = found or self.called([name])
        if not found:
            raise InputError(f"{self.name}: {unknown_name('column', name, self.columns)}")
        if len(found) > 1:
            raise InputError(f"{self.name} has several columns called {name!r}. Keep one.")
        return found[0]

    def label_columns(self, asked: Sequence[str] | None) -> list[int]:
        """The columns that the user named, or else the one with a label's usual name."""
        if asked:
            return [self.asked_for(name) for name in asked]
        found = next(filter(None, map(self.called, LABEL_NAMES)), [])
        if len(found) > 1:
            names = ", ".join(self.columns[place] for place in found)
            raise InputError(
                f"{self.name} has several columns that could be the label: {names}. Keep one, or "
                f"name it with `label_column`."
            )
        if not found:
            offer = choices("label_column", self.likely_labels()[:4])
            hint = f" By their values, try {offer}." if offer else ""
            raise InputError(
                f"{self.name} has no label column of a usual name. Choose one with `label_column` "
                f"from: {', '.join(self.columns):.300}.{hint}"
            )
        return found

    def count_labels(self, asked: Sequence[str] | None) -> int:
        """How many different labels it has. A blank form for answers has only one."""
        columns = self.label_like(asked)
        return len({tuple(row[column] for column in columns) for row in self.rows})

    def label_like(self, asked: Sequence[str] | None) -> list[int]:
        """The columns that may hold labels, by the names that the user gave or the usual ones."""
        return self.called(asked or [name for group in LABEL_NAMES for name in group])

    def likely_labels(self) -> list[str]:
        """The columns of few values, with all those of 0 and 1 together as ``A,B,C``."""
        few, flags = [], []
        for place, name in enumerate(self.columns):
            values = {label_key(cell) for cell in set(self.cells(place))} - MISSING
            if name and 2 <= len(values) <= min(20, len(self.rows) / 2):
                few.append(name)
            if name and "1" in values and values <= {"-1", "0", "1"}:
                flags.append(name)
        if len(flags) > 1:
            few.insert(0, ",".join(flags))
        return few


def open_sheets(path: Path, settings: DataSettings) -> list[Sheet]:
    """The table in a text file, or that on each worksheet of a workbook."""
    asked = [settings.file_column, settings.patient_column, settings.split_column]
    known = {plain(name) for name in [*asked, *(settings.label_column or [])] if name}
    known.update(*FILE_NAMES, *LABEL_NAMES, ["split"])

    def is_header(cells: list[str]) -> int:
        usual = {cell for cell in cells if plain(cell) in known or names_cases(cell)}
        return min(2, len(usual))

    tables = read_tables(path, is_header)
    # Which of a workbook's tables has the labels is the caller's to say; the likeliest comes first.
    tables.sort(key=lambda table: (is_header(table.columns), len(table.columns) > 1), reverse=True)
    contents = [(table.columns, table.rows) for table in tables]
    distinct = [
        table for place, table in enumerate(tables) if contents[place] not in contents[:place]
    ]
    return [_sheet(path, table, len(distinct) > 1) for table in distinct]


def names_cases(column: str) -> bool:
    """Whether a column's name says that it holds patients, cases, lesions or studies."""
    return kind_by_name(column) in (Kind.PATIENT, Kind.PART)


def _sheet(path: Path, table: Cells, is_one_of_several: bool) -> Sheet:
    columns, rows = table.columns, table.rows
    names_a_file = any(image_stem(cell) != cell or cell.count("/") > 2 for cell in columns)
    if names_a_file or all(re.fullmatch(r"[-\d.]+", cell) for cell in columns):  # it has no header
        rows = [(table.header_line, columns), *rows]
        columns = [str(number) for number in range(1, len(columns) + 1)]
    name = f"{path} ({table.title})" if is_one_of_several else str(path)
    split = split_named(table.title) or split_named(path.stem)
    places = [(name, line) for line, _ in rows]
    return Sheet(name, columns, [cells for _, cells in rows], places, [split] * len(rows))
