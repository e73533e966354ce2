"""Datasets whose classes are folders, with or without folders for the splits."""

import re
from collections import Counter, defaultdict
from posixpath import dirname

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import assignment, listed, some
from qiskit_qccnn.data.cases import Cases, Findings, read_labels, thinned
from qiskit_qccnn.data.files.listing import Listing, ask_about_kinds
from qiskit_qccnn.data.formats.registry import FORMATS, is_dicom
from qiskit_qccnn.data.patients.evidence import FEWEST_GROUPS, MANY_GROUPS
from qiskit_qccnn.data.patients.path_clues import folder_names
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import names_cases
from qiskit_qccnn.data.sheets.side_tables import read_side_tables
from qiskit_qccnn.data.splits.given import column_splits, combine, path_splits, split_folders
from qiskit_qccnn.data.splits.names import is_only_a_split

_SHEET_SETTINGS = "file_column label_column missing_files blank_labels uncertain_labels".split()
_NUMBERED_CLASS = re.compile(r"(?i)(|[a-z]|class|label|grade|stage|level|type|category)[\W_]*0")


class ClassFolders:
    """Finds the folders that are classes: the first that tell images apart, after the splits'.

    Attributes:
        files: The image files that belong to the dataset.
        outside: Those beside the folders of the splits, which do not.
        classes: For each folder of ``files``, its class, or ``None`` if it has none.
        doubt: Why those may not be classes at all, if they seem to be patients.
    """

    def __init__(self, listing: Listing, level: int | None) -> None:
        self._listing = listing
        folders = {dirname(path) for path in listing.images}
        splits = split_folders(folders)
        tops = {splits.get(folder.partition("/")[0]) for folder in folders}
        if level != 1 and "train" in tops and len(tops - {None}) > 1:
            folders = {folder for folder in folders if folder.partition("/")[0] in splits}
        self.files = [path for path in listing.images if dirname(path) in folders]
        self.outside = [path for path in listing.images if dirname(path) not in folders]
        self.doubt = ""
        if level:
            names = folder_names([f"{folder}/".lstrip("/") for folder in folders], level)
            self.classes = dict(zip(folders, names, strict=True))
            return
        classes = _classes_named_like_splits([folder.split("/") for folder in folders], splits)
        self._below = {
            folder: [
                name
                for place, name in enumerate(folder.split("/"))
                if name and (name not in splits or (place, name) in classes)
            ]
            for folder in folders
        }
        self._depth = 0
        while len(self._names(self._depth) - {None}) == 1 and self._names(self._depth + 1) - {None}:
            self._depth += 1  # a folder that wraps all the others
        self._pass_over_patients()
        self.classes = {folder: self._name(folder, self._depth) for folder in folders}

    @property
    def are_several(self) -> bool:
        """Whether every image is in a class, and there are two or more."""
        names = set(self.classes.values())
        return None not in names and len(names) > 1

    @property
    def could_be_anything(self) -> bool:
        """Whether the folders may as well be parts of a download, or formats, as classes."""
        names = set(self.classes.values())
        if self.doubt or not self.are_several or any(map(is_only_a_split, map(str, names))):
            return True
        forms = {re.sub(r"\d+", "0", str(name)) for name in names}
        formats = defaultdict(set)
        for path in thinned(self.files, 200):
            formats[self.classes[dirname(path)]].add(is_dicom(self._listing.root / path))
        differ_in_format = {True} in formats.values() and {False} in formats.values()
        return differ_in_format or (len(forms) == 1 and not _NUMBERED_CLASS.fullmatch(min(forms)))

    def _name(self, folder: str, depth: int) -> str | None:
        return next(iter(self._below[folder][depth:]), None)

    def _names(self, depth: int) -> set[str | None]:
        return {self._name(folder, depth) for folder in self._below}

    def _pass_over_patients(self) -> None:
        """Where the top folders are patients, the classes may be the folders inside them."""
        names = sorted(filter(None, self._names(self._depth)))
        numbered = [name for name in names if re.search(r"\d", name)]
        if len(numbered) < max(FEWEST_GROUPS, 0.9 * len(names)):
            return
        inner = self._names(self._depth + 1)
        has_few_inner = None not in inner and 2 <= len(inner) <= len(names) / 3
        are_said = all(names_cases(re.sub(r"\d.*", "", name)) for name in numbered)
        count_classes = all(int(re.findall(r"\d+", name)[0][:9]) < MANY_GROUPS for name in numbered)
        pairs = {tuple(below[self._depth : self._depth + 2]) for below in self._below.values()}
        if has_few_inner and len(pairs) == len(names):  # each has just one of them
            self._depth += 1
        elif are_said or (has_few_inner and not count_classes):
            deepest = max(self._below, key=len)
            level = deepest.split("/").index(str(self._name(deepest, self._depth))) + 1
            self.doubt = f"The folders {some(names, 3)} look like patients, not classes. Give "
            if has_few_inner:
                inside = some(sorted(map(str, inner)))
                self.doubt += f"`label_folder={level + 1}` if the classes are {inside}, or "
            self.doubt += (
                f"a label sheet as the dataset, or `label_folder={level}` if they are classes."
            )


def _classes_named_like_splits(
    folders: list[list[str]], splits: dict[str, str]
) -> set[tuple[int, str]]:
    """The place in a path and the name of each folder such as ``valid`` beside ``invalid``.

    It is the only name at its level that a split could have, and is built as the others are. It is
    then a class if there would be no second class without it, or if several folders have one.
    """
    found = set()
    for place in range(max(map(len, folders), default=0)):
        inside, parents = defaultdict(set), defaultdict(set)
        for parts in folders:
            if parts[place:] and parts[place]:
                inside[parts[place]].add(tuple(parts[place + 1 :]))
                parents[parts[place]].add(tuple(parts[:place]))
        doubted = [name for name in inside if name in splits]
        if len(doubted) != 1 or len(inside) < 2:
            continue
        own, others = inside.pop(doubted[0]), set().union(*inside.values())
        is_built_alike = set(map(len, own)) <= set(map(len, others))
        # A split would hold the same class folders as the images beside it are in.
        repeats_classes = any(rest and rest[0] not in splits for rest in own & others)
        is_needed = len(inside) == 1 or len(parents[doubted[0]]) > 1
        if is_built_alike and is_needed and not repeats_classes:
            found.add((place, doubted[0]))
    return found


def folder_cases(
    listing: Listing, folders: ClassFolders, settings: DataSettings, findings: Findings
) -> Cases:
    """The images in a folder for each class."""
    root = listing.root
    findings.refuse_unread(settings, [*_SHEET_SETTINGS, "channel_axis"], "a folder of classes")
    listing.refuse_idle_patterns(findings)
    if not folders.files:
        message = f"{root} must hold a folder of images for each class, but holds none."
        if listing.others:
            formats = listed([each.name for each in FORMATS])
            message += f" It has {some(listing.others, 3)}, and the formats are {formats}."
        raise InputError(message)
    if folders.doubt:
        findings.faults.append(folders.doubt)
        findings.stop_at_faults()
    loose = [path for path in folders.files if folders.classes[dirname(path)] is None]
    if len(loose) == len(folders.files) and not settings.label_folder:
        findings.faults.append(
            f"{root} has no label sheet and no folder for each class, so its images have no "
            f"labels. If the sheet or the other classes are beside it, give the folder above it."
        )
        findings.stop_at_faults()
    if loose:
        places = [folder or "*" for folder in Counter(map(dirname, loose))]
        are_apart = not any(other.startswith(f"{p}/") for p in places for other in folders.classes)
        excluded = places if are_apart and "*" not in places else loose
        others = f", and likewise {some(loose[1:], 3)}" if len(loose) > 1 else ""
        findings.faults.append(
            f"{root / loose[0]} has no class: put it in a folder named after one{others}. "
            f"Or leave it out with {assignment('exclude', ','.join(excluded[:5]))}."
        )
        if are_apart and len(places) == 1 and places != ["*"] and not settings.label_folder:
            level = assignment("label_folder", places[0].count("/") + 1)
            findings.faults[-1] += f" If {places[0]} is a class, give {level}."
    above_classes = {
        folder.rpartition(f"/{name}")[0]
        for folder, name in folders.classes.items()
        if name and not settings.label_folder
    }
    for folder in listing.bare_folders:
        if dirname(folder) in above_classes:
            findings.faults.append(
                f"The class folder {root / folder} holds no images. Remove it, or leave it out "
                f"with {assignment('exclude', folder)}."
            )

    files = [path for path in folders.files if folders.classes[dirname(path)] is not None]
    items = listing.items(files, settings.wants_volumes, findings)
    listing.refuse_idle_series(findings)
    if not items:
        findings.stop_at_faults()
        raise InputError(f"No image is left in {root}. {' '.join(findings.notes())}")
    names = [str(folders.classes[item.folder]) for item in items]
    ask_about_kinds(items, names, settings, findings, owners_are_cases=False)
    paths = [item.path for item in items]
    tables = [root / path for path in listing.tables]
    side = read_side_tables(tables, [], paths, [], settings, findings)
    in_columns, columns = column_splits(side.columns, settings, findings)
    labels = read_labels([[name] for name in names])
    unread = [path for path in [*listing.tables, *listing.others] if "/" not in path]
    if len(labels.classes) == 1 and unread and findings.for_training:
        findings.faults.append(
            f"No labels were found in {some(unread, 3)}. A label sheet is a .csv, .tsv or .xlsx "
            f"file with a column of images and a column of labels."
        )
    splits, given_by = combine([*in_columns, *side.lists, *path_splits(paths, labels)], len(paths))
    listing.report(findings, [file.relative_to(root).as_posix() for file in side.used])
    findings.leave_out("Outside the folders of the splits, so not used", folders.outside)
    if doubted := [name for name in labels.classes if is_only_a_split(name)]:
        findings.remarks.append(f"Folders taken for classes, not splits: {some(doubted)}.")
    return Cases([item.source for item in items], labels, paths, splits, given_by, columns)
