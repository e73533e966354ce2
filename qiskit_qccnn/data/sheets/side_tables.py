"""The other sheets and lists in a dataset's folder, which may hold its patients or its splits."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._tables import plain, read_small_text, words
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import Column, Findings
from qiskit_qccnn.data.files.listing import SHEETS
from qiskit_qccnn.data.formats.registry import image_stem
from qiskit_qccnn.data.patients.path_clues import folder_names
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import Sheet, names_cases, open_sheets
from qiskit_qccnn.data.splits.given import Given, filled
from qiskit_qccnn.data.splits.names import split_named, splits_named

MOST_TABLES = 50
"""Those nearest the top are read. More than this are one for each image, such as outlines."""

_LEADING_FIELDS = [re.compile(rf"[^\W_]+(?:[\W_][^\W_]+){{{more}}}") for more in range(3)]


class SideTables(NamedTuple):
    """What the other tables say about the images.

    Attributes:
        columns: The columns of each sheet that has rows for the images.
        lists: The splits by the lists, if there are any.
        used: The files that say something.
    """

    columns: list[Column]
    lists: list[Given]
    used: list[Path]


class _List(NamedTuple):
    """The images that a file names for a split. ``is_clear`` if it can be nothing but a list."""

    file: Path
    split: str
    images: list[int]
    is_clear: bool


def read_side_tables(
    files: Sequence[Path],
    taken: Sequence[str],
    paths: Sequence[str],
    columns: Sequence[Column],
    settings: DataSettings,
    findings: Findings,
) -> SideTables:
    """Match the rows of other tables to the images.

    Args:
        files: The sheets and lists.
        taken: The names of the sheets that give the labels.
        paths: The path of each image.
        columns: The columns of the sheet that gives the labels.
        settings: The settings.
        findings: Takes the faults, and the tables that cannot be read.
    """
    found, lists, used, handles = [], [], [], _Handles(paths, columns)
    for file in _worth_reading(files):
        if str(file) in taken:
            continue
        try:
            sheets = [sheet for sheet in _open(file, settings) if sheet.name not in taken]
        except (InputError, OSError) as error:
            findings.remarks.append(f"A table was not searched for patients or splits: {error}")
            continue
        for sheet in sheets:
            if not sheet.rows or any(name.startswith("logit_") for name in sheet.columns):
                continue  # our own predictions
            key, rows = handles.match(sheet)
            images = [image for image, row in enumerate(rows) if row is not None]
            if not images:
                continue
            used.append(file)
            if sheet.splits[0]:
                lists.append(_List(file, sheet.splits[0], images, len(sheet.columns) == 1))
            for place, name in enumerate(sheet.columns):
                if place != key or names_cases(name) or name == settings.patient_column:
                    cells = [None if row is None else sheet.rows[row][place] for row in rows]
                    found.append(Column(name, cells))
    return SideTables(_merged(found), _list_splits(lists, paths, findings), used)


def _worth_reading(files: Sequence[Path]) -> list[Path]:
    def may_list_a_split(file: Path) -> bool:
        return bool(split_named(file.stem) or {"split", "splits"} & {*words(file.stem)})

    files = [file for file in files if file.suffix.lower() in SHEETS or may_list_a_split(file)]
    return sorted(files, key=lambda file: len(file.parts))[:MOST_TABLES]


def _open(file: Path, settings: DataSettings) -> list[Sheet]:
    """A file as sheets. A list becomes one of a single column."""
    split = split_named(file.stem)
    if file.suffix.lower() in SHEETS:
        sheets = open_sheets(file, settings)
        if split and len(sheets[0].columns) == 1:  # its header may be its first name
            return [_as_sheet(file, split, [*sheets[0].columns, *sheets[0].cells(0)])]
        return sheets
    text = read_small_text(file)
    if file.suffix.lower() != ".json":
        if split is None:
            return open_sheets(file, settings)
        # A name may have spaces, or be followed or preceded by a label.
        parts = [
            part
            for line in text.split("\n")
            for part in {line.strip(), *re.split(r"[\s,;]+", line)}
        ]
        files = [part for part in parts if image_stem(part) != part]
        firsts = [re.split(r"[\s,;]+", line.strip())[0] for line in text.split("\n")]
        return [_as_sheet(file, split, sorted(files) or firsts)]
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON ({error}).") from None
    if isinstance(content, dict):
        named = [(own, content[key]) for key, own in splits_named(list(content)).items()]
    else:
        named = [(split, content)] if split else []
    return [_as_sheet(file, own, names) for own, names in named if isinstance(names, list)]


def _as_sheet(file: Path, split: str, names: list) -> Sheet:
    rows = [[str(name)] for name in names if name != ""]
    return Sheet(str(file), [""], rows, [(str(file), 0)] * len(rows), [split] * len(rows))


class _Handle(NamedTuple):
    """One kind of name for the images.

    Attributes:
        names: The name of each image, or ``None``.
        known: The same as a set.
        depth: How many parts at the end of a cell's path are compared with them, or 0 for all.
    """

    names: list[str | None]
    known: set[str | None]
    depth: int

    @classmethod
    def of(cls, names: Iterable[str | None], depth: int) -> _Handle:
        names = [name or None for name in names]
        return cls(names, set(names) - {None}, depth)


class _Handles:
    """The names by which another table may know each image. They are made on first use."""

    def __init__(self, paths: Sequence[str], columns: Sequence[Column]) -> None:
        self._paths, self._columns = paths, columns

    def match(self, sheet: Sheet) -> tuple[int | None, list[int | None]]:
        """The sheet's column that names most of the images, and each image's row."""
        best, most = None, (0, True)
        step = 1 + min(len(sheet.rows), len(self._paths)) // 300
        for place, name in enumerate(sheet.columns):
            if not name and len(sheet.columns) > 1:
                continue  # the row numbers that pandas writes
            sample = {_key(row[place]) for row in sheet.rows[::step]} - {""}
            are_numbers = all(map(str.isdecimal, sample))
            # Ages, by chance, are the names of some numbered files.
            are_mostly_distinct = len(sample) * step >= len(sheet.rows) / 2
            if are_numbers and not (
                len(sheet.columns) == 1 or are_mostly_distinct or names_cases(name)
            ):
                continue
            for handle in self._candidates(name, sample, are_numbers):
                hits = sum(_end(key, handle.depth) in handle.known for key in sample)
                enough = min(len(sample), len(handle.known) / step) / 2
                if hits >= enough and (hits, not are_numbers) > most and len(handle.known) > 2:
                    best, most = (place, handle), (hits, not are_numbers)
        if best is None:
            return None, []
        place, handle = best
        first_row: dict[str | None, int] = {}
        for row, cell in enumerate(sheet.cells(place)):
            first_row.setdefault(_end(_key(cell), handle.depth), row)
        return place, [first_row.get(name) for name in handle.names]

    def _candidates(self, name: str, sample: set[str], are_numbers: bool) -> Iterator[_Handle]:
        """The handles that are worth trying for a column with this name and these cells."""
        for column, handle in zip(self._columns, self._by_column, strict=True):
            is_same = plain(column.name) == plain(name)
            are_cases = names_cases(column.name) and (not name or names_cases(name))
            if is_same or are_cases or not are_numbers:
                yield handle
        longest = 1 + max((key.count("/") for key in sample), default=0)
        yield from (handle for handle in self._by_path if handle.depth <= longest)

    @cached_property
    def _by_column(self) -> list[_Handle]:
        keys = ([cell and _key(cell) for cell in column.cells] for column in self._columns)
        return [_Handle.of(own, 0) for own in keys]

    @cached_property
    def _by_path(self) -> list[_Handle]:
        """The ends of the paths from the longest down, the folders, and the starts of the names."""
        paths = [_key(path) for path in self._paths]
        deepest = 1 + max(path.count("/") for path in paths)
        handles = [
            _Handle.of([_end(path, depth) for path in paths], depth)
            for depth in range(deepest, 0, -1)
        ]
        handles += [_Handle.of(folder_names(paths, -level), 1) for level in range(1, deepest)]
        for fields in _LEADING_FIELDS:
            starts = (fields.match(_end(path, 1)) for path in paths)
            handles.append(_Handle.of([start[0] if start else None for start in starts], 1))
        return handles


def _key(text: str) -> str:
    """A name or a path without case, extension, or the zeros that a spreadsheet drops or adds."""
    key = image_stem(text.replace("\\", "/").casefold().strip("/")).removesuffix(".0")
    return re.sub(r"(?<![^/])0+(?=\d)", "", key)


def _end(path: str, depth: int) -> str:
    return "/".join(path.split("/")[-depth:])


def _merged(columns: list[Column]) -> list[Column]:
    """One column for each name, where sheets that have it are about different images."""
    merged: list[Column] = []
    for column in columns:
        for place, earlier in enumerate(merged):
            pairs = zip(earlier.cells, column.cells, strict=True)
            if earlier.name == column.name and all(a is None or b is None for a, b in pairs):
                merged[place] = Column(column.name, filled(earlier.cells, column.cells))
                break
        else:
            merged.append(column)
    return merged


def _list_splits(lists: list[_List], paths: Sequence[str], findings: Findings) -> list[Given]:
    if not any(each.split == "train" for each in lists):
        # On its own, a sheet called test_results may be about something else.
        lists = [each for each in lists if each.is_clear or len(words(each.file.stem)) == 1]
    if all(each.split == "train" for each in lists):
        return []
    splits: list[str | None] = [None] * len(paths)
    twice = []
    # A training list often includes the validation images, so those come after it.
    for each in sorted(lists, key=lambda each: each.split != "train"):
        for image in each.images:
            if {splits[image], each.split} in ({"train", "test"}, {"val", "test"}):
                twice.append(paths[image])
            splits[image] = each.split
    if twice:
        names = some(list(dict.fromkeys(each.file.name for each in lists)), 10)
        findings.faults.append(
            f"The lists {names} put these images in the test split and in another: "
            f"{some(list(dict.fromkeys(twice)))}. Mend them, or leave some out with `exclude`."
        )
    return [Given("its lists", splits)]
