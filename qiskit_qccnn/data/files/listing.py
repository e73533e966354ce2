"""What lies below a dataset's folder: images, masks, tables and the rest."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import assignment, some
from qiskit_qccnn.data.cases import Findings, choices
from qiskit_qccnn.data.files.locating import Locator
from qiskit_qccnn.data.files.masks import find_masks
from qiskit_qccnn.data.files.selection import Kinds, matcher, mixed_kinds
from qiskit_qccnn.data.formats.images import DicomImage, ImageSource, entries
from qiskit_qccnn.data.formats.registry import format_of, image_stem, is_dicom, is_image
from qiskit_qccnn.data.settings import DataSettings

SHEETS = (".csv", ".tsv", ".xlsx")
LISTS = (".txt", ".lst", ".list", ".json")
CONTACT_SHEET = "contact_sheet.png"

NOT_USED, MASKS = "Not used", "Masks, so not used"
NOT_CHOSEN = "Not chosen by the settings, so not used"

_OUR_FILES = {"run.json", "sweep.json", "checkpoint.safetensors", CONTACT_SHEET}
"""A folder with one of these holds results, whose plots are no images and tables no splits."""


class Item(NamedTuple):
    """An image, and its path below the dataset's folder."""

    path: str
    source: ImageSource

    @property
    def folder(self) -> str:
        """The folder that holds its files. That is the path itself, for a series that fills one."""
        if isinstance(self.source, DicomImage) and self.source.path not in self.source.files:
            return self.path
        return self.path.rpartition("/")[0]

    @property
    def is_volume(self) -> bool:
        if isinstance(self.source, DicomImage):
            return len(self.source.files) > 1
        found = format_of(self.source)
        return found is not None and found.holds_volumes


class Listing:
    """The files below a folder, each by its path from there, in order of name.

    Attributes:
        root: The folder.
        images: The image files that ``include`` and ``exclude`` leave, without masks.
        set_aside: Each other image file, and why it is not one of those.
        tables: The sheets, and the files that may be lists.
        others: All other files.
        bare_folders: The folders that hold nothing which could be used.
    """

    def __init__(self, root: Path, settings: DataSettings, has_class_folders: bool) -> None:
        self.root, self._settings = root, settings
        self._names: list[str] = []
        self._descriptions: Counter[str] = Counter()
        self.tables: list[str] = []
        self.others: list[str] = []
        self.bare_folders: list[str] = []
        self._is_excluded = matcher(settings.exclude or [])
        is_included = matcher(settings.include or ["*"])
        found: list[str] = []
        self._walk(root, "", found)
        self.images = [path for path in found if is_included(path) and not self._is_excluded(path)]
        if found and not self.images:
            raise InputError(
                f"None of the {len(found):,} images in {root}, such as {found[0]}, is left by "
                f"`{'` and `'.join(settings.changed(['include', 'exclude']))}`."
            )
        self.set_aside = dict.fromkeys(sorted({*found} - {*self.images}), NOT_CHOSEN)
        self.set_masks_aside(has_class_folders)

    @cached_property
    def locator(self) -> Locator:
        """An index of the images."""
        return Locator(self.root, self.images)

    def set_masks_aside(self, has_class_folders: bool) -> None:
        """Take the masks out of ``images``. More are found if the top folders are not classes."""
        if masks := find_masks(self.root, self.images, has_class_folders):
            self.set_aside |= {path: MASKS for path in self.images if path in masks}
            self.images = [path for path in self.images if path not in masks]
            vars(self).pop("locator", None)  # it indexed the masks too

    def items(self, paths: Iterable[str], volumes: bool, findings: Findings) -> list[Item]:
        """The images that these files make. With ``volumes``, DICOM slices are stacked."""
        items, dicom_by_folder = [], defaultdict(list)
        for path in paths:
            file = self.root / path
            if is_dicom(file):
                dicom_by_folder[path.rpartition("/")[0]].append(file)
            else:
                items.append(Item(path, file))
        for folder, files in dicom_by_folder.items():
            items += self._dicom_items(folder, files, volumes, findings)
        return sorted(items, key=lambda item: item.path.split("/"))

    def refuse_idle_patterns(self, findings: Findings, beside: Iterable[str] = ()) -> None:
        """Make a fault of each pattern that matches nothing here, nor a name ``beside`` a sheet.

        A slip in ``exclude`` would otherwise leave an image in the dataset without a word.
        """
        if findings.ignore_unread:
            return
        names = [*self._names, *beside]
        for setting in "include", "exclude":
            for pattern in getattr(self._settings, setting) or ():
                if not any(map(matcher([pattern]), names)):
                    findings.faults.append(
                        f"{assignment(setting, pattern)} matches nothing in {self.root}. A pattern "
                        f"covers a whole name, extension included, and * stands for any text."
                    )

    def refuse_idle_series(self, findings: Findings) -> None:
        """The same for ``series``, once ``items`` has seen the descriptions."""
        if findings.ignore_unread or not self._descriptions:
            return
        found = [description for description, _ in self._descriptions.most_common()]
        for pattern in self._settings.series or ():
            if not any(map(matcher([pattern]), found)):
                findings.faults.append(
                    f"{assignment('series', pattern)} matches no series in {self.root}. They are "
                    f"described as {some(list(map(repr, found)), 12)}."
                )

    def report(self, findings: Findings, used_tables: Iterable[str] = ()) -> None:
        """Record the files that are not images, and the images that were set aside."""
        unused = {*self.others, *self.tables} - {*used_tables}
        findings.leave_out(NOT_USED, sorted(unused, key=lambda path: (path.count("/"), path)))
        self.report_set_aside(findings)

    def report_set_aside(self, findings: Findings) -> None:
        """Record the masks, and the images that the settings do not choose."""
        for path, reason in self.set_aside.items():
            findings.leave_out(reason, [path])

    def _walk(self, folder: Path, prefix: str, images: list[str]) -> bool:
        """Sort a folder's files, and tell whether any is of use or is left out on purpose."""
        paths = entries(folder)
        if prefix and any(path.name in _OUR_FILES for path in paths):
            return True
        is_accounted_for = False
        for path in paths:
            name = prefix + path.name
            self._names.append(name)
            if path.is_dir():
                if self._walk(path, f"{name}/", images) or self._is_excluded(name):
                    is_accounted_for = True
                else:
                    self.bare_folders.append(name)
            elif path.suffix.lower() in SHEETS + LISTS:
                is_accounted_for = True
                if not self._is_excluded(name):
                    self.tables.append(name)
            elif is_image(path):
                is_accounted_for = True
                images.append(name)
            else:
                self.others.append(name)
        return is_accounted_for

    def _dicom_items(
        self, folder: str, files: list[Path], volumes: bool, findings: Findings
    ) -> list[Item]:
        from qiskit_qccnn.data.formats.dicom.series import group_dicom

        images, left_out = group_dicom(files, volumes)
        for file, reason in left_out.items():
            findings.leave_out(f"Not used, as it is {reason}", [posixpath.join(folder, file.name)])
        is_chosen = matcher(self._settings.series or ["*"])
        items = []
        for image in images:
            path = posixpath.join(folder, image.path.name) if image.path in image.files else folder
            description = image.tags.get("SeriesDescription", "")
            self._descriptions[description] += 1
            if is_chosen(description):
                items.append(Item(path, image))
            else:
                findings.leave_out(NOT_CHOSEN, [path])
        return items


def folder_images(
    folder: Path, volumes: bool, settings: DataSettings
) -> tuple[list[ImageSource], list[str]]:
    """The images below a folder, without masks, and notes on the files that are left out.

    Args:
        folder: The folder. It need not hold classes.
        volumes: Whether DICOM slices are stacked.
        settings: Their ``include``, ``exclude`` and ``series`` choose among the images.
    """
    findings = Findings()
    listing = Listing(folder, settings, has_class_folders=True)
    items = listing.items(listing.images, volumes, findings)
    listing.report(findings)
    notes = []
    for reason, paths in findings.left_out.items():
        remark = "not read as images" if reason == NOT_USED else reason[0].lower() + reason[1:]
        notes.append(f"{remark}: {some([str(folder / path) for path in paths])}.")
    return [item.source for item in items], notes


def ask_about_kinds(
    items: Sequence[Item],
    owners: Sequence[Hashable],
    settings: DataSettings,
    findings: Findings,
    owners_are_cases: bool,
) -> None:
    """Refuse to mix T1w with FLAIR, or JPEG with DICOM, unless the user has chosen.

    Args:
        items: The images.
        owners: Whose each is: its row of a sheet, or else its class.
        settings: The settings.
        findings: Takes the fault.
        owners_are_cases: Whether the owners are rows. In a class, the numbers in a path tell one
            case from another.
    """
    if settings.include or settings.series:
        return
    paths = [item.path for item in items]
    are_dicom = [isinstance(item.source, DicomImage) for item in items]
    offer = ""
    if any(item.is_volume for item in items):
        kinds, whose = zip(*map(Kinds(paths).parted, paths), strict=True)
        in_class = list(zip(owners, map(frozenset, whose), strict=True))
        cases = owners if owners_are_cases else in_class
        offer = _mixed_series(items, owners) or mixed_kinds(paths, cases, kinds)
    elif any(are_dicom) and not all(are_dicom):
        stems = [image_stem(path.rpartition("/")[2]) for path in paths]
        formats = [("dicom",) if is_dicom_image else ("picture",) for is_dicom_image in are_dicom]
        offer = mixed_kinds(paths, list(zip(owners, stems, strict=True)), formats)
    if offer:
        findings.faults.append(
            f"Each case has images of several kinds. Choose with {offer}, or take them all "
            "with `include='*'`."
        )


def _mixed_series(items: Sequence[Item], owners: Sequence[Hashable]) -> str:
    """If most patients have DICOM series of several descriptions, the settings that choose one."""
    of_patient = defaultdict(set)
    for item, owner in zip(items, owners, strict=True):
        if isinstance(item.source, DicomImage):
            tags = item.source.tags
            study = owner, tags.get("PatientID"), tags.get("StudyInstanceUID")
            of_patient[study].add(tags.get("SeriesDescription", ""))
    if 2 * sum(len(own) > 1 for own in of_patient.values()) <= len(of_patient):
        return ""
    counts = Counter(name for own in of_patient.values() for name in sorted(own) if name)
    return choices("series", [name for name, _ in counts.most_common(12)])
