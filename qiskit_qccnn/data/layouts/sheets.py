"""Datasets that come as a label sheet beside the images."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._tables import plain, words
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import MISSING, Cases, Column, Findings, label_key
from qiskit_qccnn.data.files.listing import LISTS, SHEETS, Item, Listing
from qiskit_qccnn.data.files.selection import matcher
from qiskit_qccnn.data.formats.images import ImageSource, entries
from qiskit_qccnn.data.patients.clues import Kind, kind_by_name
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import Sheet, names_cases, open_sheets
from qiskit_qccnn.data.sheets.labels import sheet_labels
from qiskit_qccnn.data.sheets.rows import SheetFiles
from qiskit_qccnn.data.sheets.side_tables import read_side_tables
from qiskit_qccnn.data.splits.given import Given, column_splits, combine, path_splits
from qiskit_qccnn.data.splits.names import is_only_a_split, split_named


def named_sheet_cases(path: Path, settings: DataSettings, findings: Findings) -> Cases:
    """The cases of a sheet. With ``train.csv`` come a ``val.csv`` and ``test.csv`` beside it."""
    own = open_sheets(path, settings)
    sheets = label_sheets(own, settings, f"{path} has several worksheets that could be the table")
    sheets = sheets or own[:1]
    beside = _beside(path.parent, settings) if split_named(path.stem) == "train" else []
    for other in beside:
        if split_named(other.stem) in ("val", "test") and _but_split(other) == _but_split(path):
            theirs = open_sheets(other, settings)[:1]
            sheets += [each for each in theirs if each.count_labels(settings.label_column) > 1]
    listing = Listing(image_root(path.parent, settings), settings, has_class_folders=False)
    return sheet_cases(sheets, path.parent, listing, settings, findings)


def image_root(folder: Path, settings: DataSettings) -> Path:
    """The folder to look for images in: ``image_folder``, from here or from the dataset's."""
    if settings.image_folder is None:
        return folder
    for root in Path(settings.image_folder).expanduser(), folder / settings.image_folder:
        if root.is_dir():
            return root
    raise FileNotFoundError(f"The image folder {settings.image_folder} does not exist.")


def label_sheets(sheets: Sequence[Sheet], settings: DataSettings, fault: str) -> list[Sheet]:
    """The sheet with the labels, or one for each split. With others, ``fault`` is raised."""
    found = [sheet for sheet in sheets if sheet.rows and sheet.label_like(settings.label_column)]
    found = [sheet for sheet in found if sheet.count_labels(settings.label_column) > 1] or found
    whole = [sheet for sheet in found if not sheet.splits[0]]
    if len(whole) > 1:
        raise InputError(f"{fault}: {some([sheet.name for sheet in whole])}. Name or keep one.")
    return whole or found


def sheet_cases(
    sheets: Sequence[Sheet],
    folder: Path,
    listing: Listing,
    settings: DataSettings,
    findings: Findings,
) -> Cases:
    """The images that some sheets list, with their labels.

    Args:
        sheets: The sheet with the labels, or one for each split.
        folder: The dataset's folder, whose other tables are read too.
        listing: The images to look among.
        settings: The settings.
        findings: Takes the faults and remarks.
    """
    findings.refuse_unread(settings, ["label_folder", "channel_axis"], "a label sheet")
    listing.refuse_idle_patterns(findings, beside=[path.name for path in entries(folder)])
    sheet = Sheet.stacked(sheets)
    label_columns, found = [], []
    with findings.gathering():
        label_columns = sheet.label_columns(settings.label_column)
    with findings.gathering():
        files = SheetFiles(sheet, folder, listing, settings)
        unlabelled = {
            number
            for number, row in enumerate(sheet.rows)
            if label_columns and all(row[place].casefold() in MISSING for place in label_columns)
        }
        found = files.items(_hints(sheet, settings), settings.wants_volumes, findings, unlabelled)
    listing.refuse_idle_series(findings)
    if not (label_columns and found):
        findings.stop_at_faults()
        raise InputError(f"None of the images that {sheet.name} lists is left.")

    rows = sorted({row for row, _ in found})
    rows, labels = sheet_labels(sheet, label_columns, rows, settings, findings)
    label_of_row = dict(zip(rows, labels.values.tolist(), strict=True))
    found = [(row, item) for row, item in found if row in label_of_row]
    if not found:
        findings.stop_at_faults()
        raise InputError(f"No row of {sheet.name} is left with a label.")
    rows, items = _once_each(sheet, found, label_of_row, settings, findings)
    labels = replace(labels, values=np.array([label_of_row[row] for row in rows]))
    paths = [item.path for item in items]

    own = []
    for place, name in enumerate(sheet.columns):
        cells = [sheet.rows[row][place] for row in rows]
        if place == files.column and len(set(rows)) < len(rows):
            own.append(Column(name, cells, holds_cases=True))  # each row is a folder of images
        elif place not in (*label_columns, files.column) or _is_about_patients(name, settings):
            own.append(Column(name, cells))
    tables = [listing.root / path for path in listing.tables]
    if listing.root != folder:
        tables += [
            path for path in _beside(folder, settings) if path.suffix.lower() in SHEETS + LISTS
        ]
    side = read_side_tables(tables, [each.name for each in sheets], paths, own, settings, findings)
    in_columns, columns = column_splits([*own, *side.columns], settings, findings)
    by_sheet = [Given("its sheets", [sheet.splits[row] for row in rows])] if len(sheets) > 1 else []
    splits, given_by = combine(
        [*in_columns, *side.lists, *by_sheet, *path_splits(paths, labels)], len(paths)
    )
    return Cases([item.source for item in items], labels, paths, splits, given_by, columns)


def sheet_images(
    path: Path, settings: DataSettings, volumes: bool
) -> tuple[list[ImageSource], list[str]]:
    """The images that a sheet lists, in its order, and notes on what is left out.

    Args:
        path: The sheet. It needs no labels.
        settings: Their ``file_column``, ``image_folder``, ``include``, ``exclude``, ``series`` and
            ``missing_files`` apply.
        volumes: Whether the DICOM slices in a folder that a row names are stacked.
    """
    findings, sheet = Findings(), Sheet.stacked(open_sheets(path, settings)[:1])
    listing = Listing(image_root(path.parent, settings), settings, has_class_folders=False)
    files = SheetFiles(sheet, path.parent, listing, settings)
    found = files.items(_hints(sheet, settings), volumes, findings)
    findings.stop_at_faults()
    return list(dict.fromkeys(item.source for _, item in found)), findings.notes()


def _but_split(path: Path) -> list[str]:
    return [word for word in words(path.name) if not split_named(word)]


def _is_about_patients(column: str, settings: DataSettings) -> bool:
    asked = settings.patient_column
    return names_cases(column) or (asked is not None and plain(column) == plain(asked))


def _beside(folder: Path, settings: DataSettings) -> list[Path]:
    """What lies in a sheet's own folder, and is not excluded."""
    is_excluded = matcher(settings.exclude or [])
    return [path for path in entries(folder) if not is_excluded(path.name)]


def _hints(sheet: Sheet, settings: DataSettings) -> list[list[str]]:
    """For each row, the cells that may name a folder above its image, the patient's first."""
    patients = [p for p, name in enumerate(sheet.columns) if _is_about_patients(name, settings)]
    # A number in another column, such as an age, is a folder's name only by chance.
    others = [p for p, cell in enumerate(sheet.rows[0]) if re.search(r"[^\W\d]", cell)]
    places = patients + [place for place in others if place not in patients]
    return [
        [*(row[place] for place in places), split or ""]
        for row, split in zip(sheet.rows, sheet.splits, strict=True)
    ]


def _once_each(
    sheet: Sheet,
    found: list[tuple[int, Item]],
    label_of_row: dict[int, object],
    settings: DataSettings,
    findings: Findings,
) -> tuple[list[int], list[Item]]:
    """Each image with its first row, in order of path, so that sorting a sheet changes nothing."""
    patients = [
        place
        for place, name in enumerate(sheet.columns)
        if _is_about_patients(name, settings) and kind_by_name(name) is not Kind.PART
    ]

    def says(row: int) -> dict[str, object]:
        cells = sheet.rows[row]
        splits = [split_named(cell) for cell in cells if is_only_a_split(cell)]
        whose = [label_key(cells[place]) for place in patients]
        return {"label": label_of_row[row], "split": (splits, sheet.splits[row]), "patient": whose}

    first_rows: dict[Item, int] = {}
    repeats = set()
    for row, item in found:
        earlier = first_rows.setdefault(item, row)
        if earlier == row or row in repeats:
            continue
        repeats.add(row)
        for kind, value in says(row).items():
            if value != says(earlier)[kind]:
                findings.faults.append(
                    f"{sheet.at(row)}: {item.path.rpartition('/')[2]} has another {kind} on line "
                    f"{sheet.line(earlier)}."
                )
    if repeats:
        findings.remarks.append(f"Rows that repeat an image count once ({len(repeats)}).")
    items = sorted(first_rows, key=lambda item: item.path.split("/"))
    return [first_rows[item] for item in items], items
