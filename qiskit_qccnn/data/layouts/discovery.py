"""Tells what kind of dataset a name or a path stands for, and reads its cases."""

from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases import Cases, Findings
from qiskit_qccnn.data.files.listing import SHEETS, Listing
from qiskit_qccnn.data.layouts.built_in import OVERRIDE, is_built_in, named_cases
from qiskit_qccnn.data.layouts.folders import ClassFolders, folder_cases
from qiskit_qccnn.data.layouts.npz import npz_cases
from qiskit_qccnn.data.layouts.sheets import (
    image_root,
    label_sheets,
    named_sheet_cases,
    sheet_cases,
)
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import FILE_NAMES, Sheet, open_sheets
from qiskit_qccnn.data.sheets.rows import SheetFiles
from qiskit_qccnn.data.sheets.side_tables import MOST_TABLES


def find_cases(settings: DataSettings, findings: Findings) -> Cases:
    """The labelled images of a dataset. No pixels are read yet, but for a few suspected masks."""
    name, path = settings.dataset, Path(settings.dataset).expanduser()
    # "./digits" is a folder; plain "digits" stays the built-in set whatever lies nearby.
    if is_built_in(name):
        return named_cases(name.lower(), settings, findings)
    if path.is_dir():
        return _in_folder(path, settings, findings)
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise FileNotFoundError(f"The dataset {path} does not exist. {OVERRIDE}")
        return named_cases(name, settings, findings)
    if path.suffix.lower() == ".npz":
        return npz_cases(path, settings, findings)
    if path.suffix.lower() in SHEETS:
        return named_sheet_cases(path, settings, findings)
    raise InputError(
        f"A dataset must be a folder, or a .npz, .csv, .tsv or .xlsx file; got {path}. Unpack an "
        f"archive first, and save any other sheet or arrays in one of those forms."
    )


def _in_folder(folder: Path, settings: DataSettings, findings: Findings) -> Cases:
    """A folder stands for its label sheet, if it has one, since its folders need not be classes."""
    root = image_root(folder, settings)
    listing = Listing(root, settings, has_class_folders=True)
    archives = [path for path in listing.others if path.lower().endswith(".npz")]
    if len(archives) == 1 and not listing.images:
        return npz_cases(root / archives[0], settings, findings)
    folders = ClassFolders(listing, settings.label_folder)
    sheets = [] if settings.label_folder else _sheets(folder, listing, folders, settings)
    if not sheets:
        return folder_cases(listing, folders, settings, findings)
    listing.set_masks_aside(has_class_folders=False)
    try:
        return sheet_cases(sheets, folder, listing, settings, findings)
    except InputError as error:
        if sheets[0].label_like(settings.label_column) or folders.doubt or not folders.are_several:
            raise
        raise InputError(
            f"{error}\nIf the folders of {root} are the classes after all, give their level, as "
            f"in `label_folder=1`."
        ) from None


def _sheets(
    folder: Path, listing: Listing, folders: ClassFolders, settings: DataSettings
) -> list[Sheet]:
    """The sheets that give a folder's labels, if its own folders do not."""
    needs_sheet = folders.could_be_anything or bool(settings.label_column or settings.file_column)
    tables = listing.tables
    if listing.root != folder:
        tables = [path.name for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    tables = [path for path in tables if path.lower().endswith(SHEETS)]
    if not needs_sheet:  # a sheet inside a class folder is about that class
        tables = [path for path in tables if "/" not in path]
    sheets, unreadable = [], []
    for path in sorted(tables, key=lambda each: each.count("/"))[:MOST_TABLES]:
        try:
            sheets += open_sheets(folder / path, settings)
        except InputError as error:
            unreadable.append(error)

    def lists_images(sheet: Sheet) -> bool:
        return bool(sheet.rows and SheetFiles(sheet, folder, listing, settings).best_columns())

    labelled = [sheet for sheet in sheets if sheet.label_like(settings.label_column)]
    if not needs_sheet:  # with a row for each class, a sheet only describes them
        labelled = [sheet for sheet in labelled if sheet.count_labels(None) < len(sheet.rows)]
    if len(labelled) > 1 or not needs_sheet:
        file_names = [name for group in FILE_NAMES for name in group]
        labelled = [s for s in labelled if lists_images(s) or s.called(file_names)]
    found = label_sheets(labelled, settings, f"{folder} holds several label sheets")
    if not found and unreadable and (needs_sheet or "/" not in tables[0]):
        raise unreadable[0]  # it may be the label sheet
    if found or not needs_sheet:
        return found
    # No sheet has a label column of a known name, so the first that lists the images asks for one.
    listing_images = [sheet for sheet in sheets if len(sheet.columns) > 1 and lists_images(sheet)]
    could_label = [sheet for sheet in listing_images if sheet.likely_labels()]
    if folders.are_several and not (folders.doubt or settings.label_column or settings.file_column):
        return could_label[:1]
    return (could_label or listing_images or sheets)[:1]
