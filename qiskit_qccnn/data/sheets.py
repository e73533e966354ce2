"""Datasets that come as a label sheet beside the images."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from qiskit_qccnn._checks import unknown_name
from qiskit_qccnn._tables import Table, plain, read_table
from qiskit_qccnn.data.cases import SPLIT_NAMES, Cases, some
from qiskit_qccnn.data.folders import find_images
from qiskit_qccnn.data.images import DICOM, NIFTI, PICTURES
from qiskit_qccnn.data.labels import Labels, label_key, read_labels
from qiskit_qccnn.data.settings import DataSettings

SHEETS = (".csv", ".tsv", ".xlsx")

# The usual names of each column. Those in one group are equally likely, and earlier groups win.
_USUAL = {
    "file": [
        "file filename filepath path imagepath imagefile imgpath",
        "image imageid imagename imageindex img imgid isicid scan scanid series volume",
        "id idcode name",
    ],
    "label": [
        "label labels class classname target",
        "diagnosis dx finding findings findinglabels category",
    ],
    "patient": ["patient patientid pid subject subjectid", "case caseid lesionid studyid"],
    "split": ["split set subset partition"],
}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
_FLAGS = {"0": 0, "1": 1, "no": 0, "yes": 1, "false": 0, "true": 1}
_EXTENSION = re.compile("|".join(re.escape(end) + "$" for end in PICTURES + NIFTI + DICOM))


def sheet_cases(path: Path, settings: DataSettings) -> Cases:
    """The images that a sheet lists, looked for anywhere below the sheet's folder."""
    asked = [settings.file_column, settings.patient_column, *(settings.label_column or [])]
    usual = " ".join(group for groups in _USUAL.values() for group in groups).split()
    known = {*usual, *(plain(name) for name in asked if name)}
    table = read_table(path, lambda cells: min(2, len(known.intersection(map(plain, cells)))))
    sheet = _Sheet(path, table)
    files = sheet.required("file", settings.file_column)
    label_columns = [sheet.required("label", name) for name in settings.label_column or [None]]
    images, unlisted = _locate(sheet, files)
    # In order of file, so that sorting the sheet changes nothing; a repeated row counts once.
    first: dict[Path, int] = {}
    labels = _read_labels(sheet, label_columns)
    for row, image in enumerate(images):
        earlier = first.setdefault(image, row)
        if not np.array_equal(labels.values[earlier], labels.values[row]):
            raise sheet.fault(
                row, f"{image.name} has another label on line {table.rows[earlier][0]}"
            )
    order = [first[image] for image in sorted(first)]
    notes = [f"Not in the sheet, so not used: {some(unlisted)}."] * bool(unlisted)
    if len(order) < len(images):
        notes.append(f"{len(images) - len(order)} rows repeat an image, and count once.")
    patients = splits = None
    if (column := sheet.find("patient", settings.patient_column)) is not None:
        cells = [label_key(cell) for cell in sheet.cells(column)]
        patients = [
            None if cells[row] in _MISSING else cells[row].lstrip("0") or "0" for row in order
        ]
    if (column := sheet.find("split", None)) is not None:
        cells = [cell.lower() for cell in sheet.filled(column)]
        for row, cell in enumerate(cells):
            if cell not in SPLIT_NAMES:
                raise sheet.fault(row, f"the split must be train, val or test, got {cell!r}")
            if SPLIT_NAMES[cell] != SPLIT_NAMES[cells[first[images[row]]]]:
                raise sheet.fault(row, f"{images[row].name} is listed in two splits")
        splits = [SPLIT_NAMES[cells[row]] for row in order]
    return Cases(
        sorted(first), Labels(labels.values[order], labels.classes), splits, patients, notes
    )


class _Sheet:
    def __init__(self, path: Path, table: Table) -> None:
        self.path, self.table = path, table
        if not table.rows:
            raise ValueError(f"{path} has no rows below its header.")

    def fault(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.table.rows[row][0]}: {problem}.")

    def find(self, role: str, asked: str | None) -> int | None:
        columns = self.table.columns
        for group in [plain(asked)] if asked else _USUAL[role]:
            found = [place for place, name in enumerate(columns) if plain(name) in group.split()]
            if len(found) > 1:
                raise ValueError(
                    f"{self.path} has several columns that could be the {role}: "
                    f"{', '.join(columns[place] for place in found)}. Keep one, or name it with "
                    f"--{role}-column."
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
            if cell.casefold() in _MISSING:
                raise self.fault(
                    row, f"{self.table.columns[column]!r} is empty" + f" ({cell})" * bool(cell)
                )
        return cells


def _read_labels(sheet: _Sheet, columns: Sequence[int]) -> Labels:
    if len(columns) == 1:
        cells = sheet.filled(columns[0])
        return read_labels([[name for name in re.split("[|;]", c) if name.strip()] for c in cells])
    flags = np.zeros((len(sheet.table.rows), len(columns)), np.int64)
    for place, column in enumerate(columns):
        for row, cell in enumerate(sheet.filled(column)):
            if label_key(cell) not in _FLAGS:
                raise sheet.fault(
                    row, f"with several label columns each must be 0 or 1, got {cell!r}"
                )
            flags[row, place] = _FLAGS[label_key(cell)]
    return Labels.from_flags(flags, [sheet.table.columns[column] for column in columns])


def _locate(sheet: _Sheet, column: int) -> tuple[list[Path], list[str]]:
    """The image of each row, and the names of the images that no row lists."""
    root = sheet.path.parent
    present = list(find_images(root, []))
    index: dict[tuple[int, str], list[Path]] = defaultdict(list)
    for image in present:
        parts = image.relative_to(root).parts
        for start in range(len(parts)):
            for key in enumerate(_spellings("/".join(parts[start:]))):
                index[key].append(image)
    images, missing = [], []
    for row, cell in enumerate(sheet.filled(column)):
        written = PurePosixPath(cell.replace("\\", "/"))
        if (root / written).is_file():
            images.append(root / written)
            continue
        # A path from another computer is matched by as much of its end as is found here.
        ends = ("/".join(written.parts[start:]) for start in range(len(written.parts)))
        found = next(
            (index[k] for end in ends for k in enumerate(_spellings(end)) if k in index), []
        )
        if len(found) > 1:
            choices = some([str(image.relative_to(root)) for image in found])
            raise sheet.fault(row, f"{cell!r} could be any of {choices}; write its path")
        images += found
        missing += [f"{cell!r} (line {sheet.table.rows[row][0]})"] * (not found)
    if missing:
        raise ValueError(f"{sheet.path} lists images that are not below {root}: {some(missing)}.")
    return images, [str(image.relative_to(root)) for image in sorted({*present} - {*images})]


def _spellings(name: str) -> list[str]:
    """A name as it is, without case and extension, and as a spreadsheet would show a number."""
    stem = _EXTENSION.sub("", name.casefold())
    return [name, stem, re.sub(r"^0+(?=\d+$)", "", label_key(stem))]
