"""Datasets that come as a label sheet beside the images."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import unknown_name
from qiskit_qccnn._tables import Cells, plain, read_table
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import SPLIT_NAMES, Cases
from qiskit_qccnn.data.labels import MISSING, Labels, label_key, read_labels
from qiskit_qccnn.data.locating import Locator
from qiskit_qccnn.data.settings import DataSettings

SHEETS = (".csv", ".tsv", ".xlsx")

# The usual names of each column. Those in one group are equally likely, and earlier groups win.
_PATIENT = [
    "patient patientid patientno patientnumber pid subject subjectid participant participantid mrn",
    "case caseid lesionid studyid",
]
_SHORTENED = " ".join(
    who + what
    for who in "patient pat pt subject subj sub participant person".split()
    for what in "id no nr num number code key".split()
)
_USUAL = {
    "file": [
        "file filename filepath path imagepath imagefile imagefilename imgpath",
        "image imageid imagename imageindex img imgid imgname isicid scan scanid series volume",
        "folder directory",
        "id idcode",
        *_PATIENT,
        "name",
    ],
    "label": [
        "label labels class classname target",
        "diagnosis dx finding findings findinglabels category",
    ],
    "patient": [_PATIENT[0], _SHORTENED, _PATIENT[1], "patientname"],
    "split": ["split", "set subset partition"],
}
_FLAGS = {"0": 0, "1": 1, "no": 0, "yes": 1, "false": 0, "true": 1}


def is_label_sheet(path: Path, settings: DataSettings) -> bool:
    """Whether a file is a table that has a column of labels."""
    if path.suffix.lower() not in SHEETS:
        return False
    names = map(plain, settings.label_column or " ".join(_USUAL["label"]).split())
    return not {*names}.isdisjoint(map(plain, _read(path, settings).columns))


def sheet_cases(path: Path, settings: DataSettings) -> Cases:
    """The images that a sheet lists, looked for anywhere below the sheet's folder."""
    sheet = _Sheet(path, _read(path, settings))
    files = sheet.required("file", settings.file_column)
    label_columns = [sheet.required("label", name) for name in settings.label_column or [None]]
    labels = _read_labels(sheet, label_columns)
    patients, splits = _read_patients(sheet, settings), _read_splits(sheet)
    cells = sheet.filled(files)
    locator = Locator(path.parent, cells, settings.wants_volumes)
    rows: dict[Path, int] = {}
    missing, repeats = [], 0
    for row, cell in enumerate(cells):
        try:
            target = locator.find(cell, [patients[row], splits[row]])
        except ValueError as error:
            raise sheet.fault(row, str(error)) from None
        if target is None:
            missing.append(f"{cell!r} (line {sheet.line(row)})")
            continue
        if (images := locator.images(target)) != [target] and not patients[row]:
            patients[row] = locator.name(target)
        for image in images:
            earlier = rows.setdefault(image, row)
            repeats += earlier != row
            for kind, values in ("label", labels.values), ("split", splits), ("patient", patients):
                if earlier != row and np.any(values[earlier] != values[row]):
                    raise sheet.fault(
                        row, f"{image.name} has another {kind} on line {sheet.line(earlier)}"
                    )
    if missing:
        raise ValueError(f"{path} lists images that are not below {path.parent}: {some(missing)}.")
    # In order of file, so that sorting the sheet changes nothing; a repeated row counts once.
    images = sorted(rows)
    order = [rows[image] for image in images]
    unlisted = locator.others(images)
    notes = [f"Not in the sheet, so not used: {some(unlisted)}."] * bool(unlisted)
    notes += [f"Rows that repeat an image count once ({repeats})."] * bool(repeats)
    if any(patients) and (
        blank := [str(sheet.line(r)) for r in sorted({*order}) if not patients[r]]
    ):
        notes.append(f"Rows without a patient count as one patient each: line {some(blank)}.")
    if not (any(patients) or settings.patient_pattern):
        notes += _possible_patients(sheet, {files, *label_columns})
    given = [splits[rows[image]] or locator.split(image) for image in images]
    is_split = any(splits) or (all(given) and "train" in given)
    return Cases(
        images,
        Labels(labels.values[order], labels.classes),
        [split for split in given if split] if is_split else None,
        [patients[row] for row in order],
        notes,
        unread=(),
    )


def _read(path: Path, settings: DataSettings) -> Cells:
    asked = [settings.file_column, settings.patient_column, *(settings.label_column or [])]
    usual = " ".join(group for groups in _USUAL.values() for group in groups).split()
    known = {*usual, *(plain(name) for name in asked if name)}
    return read_table(path, lambda cells: min(2, len(known.intersection(map(plain, cells)))))


class _Sheet:
    def __init__(self, path: Path, table: Cells) -> None:
        self.path, self.table = path, table
        if not table.rows:
            raise ValueError(f"{path} has no rows below its header.")

    def line(self, row: int) -> int:
        return self.table.rows[row][0]

    def fault(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.line(row)}: {problem}.")

    def find(self, role: str, asked: str | None) -> int | None:
        columns = self.table.columns
        for group in [plain(asked)] if asked else _USUAL[role]:
            found = [place for place, name in enumerate(columns) if plain(name) in group.split()]
            if len(found) > 1:
                raise ValueError(
                    f"{self.path} has several columns that could be the {role}: "
                    f"{', '.join(columns[place] for place in found)}. Keep one"
                    + ("." if role == "split" else f", or name it with --{role}-column.")
                )
            if found:
                return found[0]
        if asked:
            raise ValueError(f"{self.path}: {unknown_name('column', asked, columns)}")
        return None

    def required(self, role: str, asked: str | None) -> int:
        if (column := self.find(role, asked)) is None:
            raise ValueError(
                f"{self.path} has no {role} column of a usual name. Choose one with "
                f"--{role}-column from: {', '.join(self.table.columns):.300}."
            )
        return column

    def cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.table.rows]

    def filled(self, column: int) -> list[str]:
        cells = self.cells(column)
        for row, cell in enumerate(cells):
            if cell.casefold() in MISSING:
                raise self.fault(
                    row, f"{self.table.columns[column]!r} is empty" + f" ({cell})" * bool(cell)
                )
        return cells


def _read_labels(sheet: _Sheet, columns: Sequence[int]) -> Labels:
    if len(columns) == 1:
        names = [re.findall(r"[^|;\s][^|;]*", cell) for cell in sheet.filled(columns[0])]
        if [] in names:
            raise sheet.fault(names.index([]), "the label is empty")
        return read_labels(names)
    flags = np.zeros((len(sheet.table.rows), len(columns)), np.int64)
    for place, column in enumerate(columns):
        for row, cell in enumerate(sheet.filled(column)):
            if label_key(cell) not in _FLAGS:
                raise sheet.fault(
                    row, f"with several label columns each must be 0 or 1, got {cell!r}"
                )
            flags[row, place] = _FLAGS[label_key(cell)]
    return Labels.from_flags(flags, [sheet.table.columns[column] for column in columns])


def _read_patients(sheet: _Sheet, settings: DataSettings) -> list[str | None]:
    if (column := sheet.find("patient", settings.patient_column)) is None:
        return [None] * len(sheet.table.rows)
    return [None if key in MISSING else key for key in map(label_key, sheet.cells(column))]


def _possible_patients(sheet: _Sheet, used: set[int]) -> list[str]:
    """A note on the columns whose values come in many small groups, as patients' do."""
    names = []
    for place, name in enumerate(sheet.table.columns):
        cells = [cell for cell in sheet.cells(place) if cell]
        if place not in used and max(5, len(cells) / 20) <= len(set(cells)) < len(cells):
            names.append(repr(name))
    note = (
        f"No column is taken to name the patients, so the sheet does not keep a patient's images "
        f"in one split. If one of these does, give it as --patient-column: {some(names)}."
    )
    return [note] * bool(names)


def _read_splits(sheet: _Sheet) -> list[str | None]:
    if (column := sheet.find("split", None)) is None:
        return [None] * len(sheet.table.rows)
    cells = sheet.cells(column)
    splits = [SPLIT_NAMES.get(label_key(cell)) for cell in cells]
    # A column such as "subset" may well be about something else.
    if None in splits and (any(splits) or plain(sheet.table.columns[column]) == "split"):
        row = splits.index(None)
        raise sheet.fault(row, f"the split must be train, val or test, got {cells[row]!r}")
    return splits
