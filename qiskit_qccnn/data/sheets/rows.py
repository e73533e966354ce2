"""From the rows of a sheet to the images that they name."""

import glob
import os
from collections.abc import Callable, Container, Sequence
from functools import cached_property
from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._tables import plain
from qiskit_qccnn._text import counted, some
from qiskit_qccnn.data.cases import MISSING, Findings, choices, label_key, thinned
from qiskit_qccnn.data.files.listing import Item, Listing, ask_about_kinds
from qiskit_qccnn.data.files.locating import Locator, Target, name_the_same
from qiskit_qccnn.data.files.selection import Kinds, mixed_kinds
from qiskit_qccnn.data.formats.registry import image_stem, is_image
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import FILE_NAMES, Sheet, names_cases

_UNUSUAL = len(FILE_NAMES) + 1


class SheetFiles:
    """Finds the images of a sheet's rows.

    Args:
        sheet: The sheet.
        folder: Its folder, from which a path such as ``../images/1.png`` starts.
        listing: The images to look among.
        settings: The settings.
    """

    def __init__(
        self, sheet: Sheet, folder: Path, listing: Listing, settings: DataSettings
    ) -> None:
        self._sheet, self._listing = sheet, listing
        self._sheet_folder, self._settings = folder, settings

    @cached_property
    def column(self) -> int:
        """The column that names the images."""
        sheet = self._sheet
        if self._settings.file_column:
            return sheet.asked_for(self._settings.file_column)
        best = self.best_columns()
        if len({self._first_targets(place) for place in best}) > 1:
            offer = choices("file_column", [sheet.columns[place] for place in best])
            raise InputError(f"{sheet.name} has several columns of images. Choose {offer}.")
        if not best:  # a column that should name them, so that its files are reported as absent
            first_row = sheet.rows[0]
            likely = [p for p, cell in enumerate(first_row) if image_stem(cell) != cell]
            likely += [p for p, name in enumerate(sheet.columns) if _rank(name) < _UNUSUAL]
            best = sorted(likely, key=lambda place: _rank(sheet.columns[place]))
        if not best:
            raise InputError(
                f"No column of {sheet.name} names images below {self._listing.root}. Say where "
                f"they are with `image_folder`, or choose a column with `file_column` from: "
                f"{', '.join(sheet.columns):.300}."
            )
        return best[0]

    def items(
        self,
        hints: Sequence[Sequence[str]],
        volumes: bool,
        findings: Findings,
        unlabelled: Container[int] = (),
    ) -> list[tuple[int, Item]]:
        """Each row's number with each of its images, in the sheet's order.

        Args:
            hints: For each row, the names of folders that its image is likely to be in.
            volumes: Whether the DICOM slices in a folder that a row names are stacked.
            findings: Takes the faults, and what is left out.
            unlabelled: The rows without a label. One that has no image either is no case at all,
                but a line of totals or units.
        """
        targets, root = self._targets(hints, unlabelled, findings), self._listing.root
        found, in_folders, owners = [], [], []
        for row, target in targets:
            if target.is_file:
                found.append((row, Item(target.path, root / target.path)))
                continue
            own = self._listing.items(target.files, volumes, findings)
            found += [(row, item) for item in own]
            in_folders += own
            owners += [row] * len(own)
        ask_about_kinds(in_folders, owners, self._settings, findings, owners_are_cases=True)
        listed = {path for _, target in targets for path in target.files}
        unlisted = (path for path in self._listing.images if path not in listed)
        findings.leave_out("Not in the sheet, so not used", unlisted)
        self._listing.report_set_aside(findings)
        return found

    def best_columns(self) -> list[int]:
        """The columns whose cells name images best. A usual name only chooses among them."""
        rows = thinned(self._sheet.rows, 200)
        for guess in False, True:
            merits = {}
            for place, name in enumerate(self._sheet.columns):
                cells = [row[place] for row in rows]
                is_usual = _rank(name) < _UNUSUAL
                # Ages and row numbers are the names, or the starts, of many a file by chance.
                is_sure = is_usual or not all(label_key(c).isdecimal() for c in cells if c)
                if guess and not is_sure:
                    continue
                read = self._reader(cells, guess)
                found = [own[0] for cell in set(cells) if (own := read(cell, []))]
                names_files = any(image_stem(cell) != cell for cell in cells)
                if found and (is_usual or names_files or 4 * len(found) > len(rows)):
                    are_files = 2 * sum(target.is_file for target in found) > len(found)
                    merits[place] = is_sure, are_files, -_rank(name), len(found)
            if merits:
                return [place for place in merits if merits[place] == max(merits.values())]
        return []

    def _first_targets(self, column: int) -> tuple[str, ...]:
        cells = self._sheet.cells(column)[:200]
        read = self._reader(cells, guess=True)
        return tuple(target.path for cell in cells for target in read(cell, [])[:1])

    def _reader(self, cells: Sequence[str], guess: bool) -> Callable[..., list[Target]]:
        in_listing = self._listing.locator.reader(cells, guess)

        def read(cell: str, hints: Sequence[str]) -> list[Target]:
            if cell.replace("\\", "/") in self._listing.set_aside:
                return []  # and not its namesake in another folder
            return self._outside(cell) or in_listing(cell, hints)

        return read

    def _outside(self, cell: str) -> list[Target]:
        """What a cell names by a path that leaves the dataset's folder."""
        written = cell.replace("\\", "/")
        if not (os.path.isabs(written) or written.startswith("..")):
            return []
        whole = Path(os.path.abspath(self._sheet_folder / written))
        path = Path(os.path.relpath(whole, self._listing.root)).as_posix()
        if not path.startswith("../") or not os.path.exists(whole):
            return []
        path = whole.as_posix()
        if whole.is_file():
            return [Target(path, [path])] if is_image(whole) else []
        if cell.strip("./\\") == "":  # a blank such as "/" or ".." is no folder of images
            return []
        inside = Listing(whole, self._settings, has_class_folders=False).images
        return [Target(path, [f"{path}/{file}" for file in inside])] if inside else []

    @cached_property
    def _set_aside(self) -> Callable[..., list[Target]]:
        locator = Locator(self._listing.root, list(self._listing.set_aside))
        return locator.reader(self._sheet.cells(self.column), guess=True)

    def _targets(
        self, hints: Sequence[Sequence[str]], unlabelled: Container[int], findings: Findings
    ) -> list[tuple[int, Target]]:
        sheet, cells = self._sheet, self._sheet.cells(self.column)
        # A row has one image, or one for each of the patterns that the user includes.
        read, most = self._reader(cells, guess=True), len(self._settings.include or ["*"])
        targets, absent, unclear = [], [], {}
        first_cell: dict[str, str] = {}
        for row, cell in enumerate(cells):
            is_blank = cell.casefold() in MISSING
            found = [] if is_blank else read(cell, hints[row])
            if not found and row in unlabelled:
                reason = "Rows with neither an image nor a label"
                findings.leave_out(reason, [f"line {sheet.line(row)}"])
            elif not found and (is_blank or not self._set_aside(cell, [])):
                absent.append(row)
            elif len(found) > most:
                unclear[row] = found
            else:
                for target in found:
                    targets.append((row, target))
                    earlier = first_cell.setdefault(target.path, cell)
                    if earlier != cell and not name_the_same(earlier, cell):
                        findings.faults.append(
                            f"{sheet.at(row)}: only {target.path} is found for both {earlier!r} "
                            f"and {cell!r}."
                        )
        if unclear:
            findings.faults.append(self._unclear_fault(unclear))
        if absent:
            self._report_absent(absent, not (targets or unclear), findings)
        return targets

    def _unclear_fault(self, unclear: dict[int, list[Target]]) -> str:
        first = next(iter(unclear))
        cell = self._sheet.rows[first][self.column]
        paths = some([target.path for target in unclear[first]])
        fault = f"{self._sheet.at(first)}: {cell!r} could be any of {paths}"
        if len(unclear) > 1:
            fault += f", and {counted(len(unclear) - 1, 'more row')} could be several too"
        sample = [
            (row, target) for row in thinned(list(unclear), 200) for target in unclear[row][:12]
        ]
        owners, files = [row for row, _ in sample], [target.files[0] for _, target in sample]
        kinds = Kinds(files)
        if offer := mixed_kinds(files, owners, [kinds.parted(file)[0] for file in files]):
            return f"{fault}. Choose with {offer} (several, with commas between, are all taken)."
        return f"{fault}; write its path, or leave some files out with `exclude`."

    def _report_absent(self, rows: list[int], are_all: bool, findings: Findings) -> None:
        sheet, root = self._sheet, self._listing.root
        names = [f"{sheet.rows[row][self.column]!r} (line {sheet.line(row)})" for row in rows]
        if self._settings.missing_files == "drop" and not are_all:
            findings.leave_out(f"No image was found for {counted(len(rows), 'row')}", names)
            return
        remedy = f"To leave out {counted(len(rows), 'such row')}, give `missing_files='drop'`."
        if are_all:
            nearby = self._folders_nearby(sheet.rows[rows[0]][self.column])
            remedy = (
                f"Say where they are with {choices('image_folder', nearby) or '`image_folder`'}."
            )
        findings.faults.append(
            f"{sheet.name} lists images that are not below {root}: {some(names)}. {remedy}"
        )

    def _folders_nearby(self, cell: str) -> list[str]:
        """The folders beside the sheet's that have an image of this name near their top."""
        stem = glob.escape(image_stem(cell.replace("\\", "/").rstrip("/").rpartition("/")[2]))
        parent = Path(os.path.normpath(self._sheet_folder / ".."))
        patterns = [f"*/{stem}", f"*/{stem}.*", f"*/*/{stem}.*"] if stem.strip(".") else []
        found = {
            path.relative_to(parent).parts[0] for each in patterns for path in parent.glob(each)
        }
        # DICOM is slowest to read, so it comes last.
        return [
            str(parent / name) for name in sorted(found, key=lambda n: ("dicom" in n.lower(), n))
        ]


def _rank(column: str) -> int:
    """How usual a name is for the column of images: 0 for the most usual."""
    for rank, names in enumerate(FILE_NAMES):
        if plain(column) in names:
            return rank
    return _UNUSUAL - 1 if names_cases(column) or plain(column) == "name" else _UNUSUAL
