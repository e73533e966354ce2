"""Datasets that come as folders: ``class/`` or ``split/class/``."""

import re
from collections.abc import Iterator
from pathlib import Path

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import SPLIT_NAMES, Cases
from qiskit_qccnn.data.images import dicom_files, entries, image_stem, is_image
from qiskit_qccnn.data.labels import read_labels

_MASK = re.compile(r"(.+?)[_ -](?:mask|seg|segmentation)(?:_\d+)?\..+", re.IGNORECASE)


def find_images(folder: Path, others: list[Path], series: bool) -> Iterator[Path]:
    """The images below ``folder``. Other files, and the images' masks, are added to ``others``.

    With ``series``, a folder of DICOM slices is one image; otherwise each slice is.
    """
    paths = entries(folder)
    stems = {image_stem(path.name) for path in paths}
    for path in paths:
        mask = _MASK.fullmatch(path.name)
        if path.is_dir():
            yield from [path] if series and is_series(path) else find_images(path, others, series)
        elif is_image(path) and not (mask and mask[1] in stems):
            yield path
        else:
            others.append(path)


def is_series(folder: Path) -> bool:
    """Whether a folder holds the DICOM slices of a volume, rather than separate pictures."""
    if len(slices := dicom_files(folder)) < 2:
        return False
    from qiskit_qccnn.data.dicom import are_slices

    return are_slices(slices[0], slices[-1])


def folder_cases(root: Path, series: bool) -> Cases:
    """The images below a folder for each class. A folder inside that is taken to be a patient."""
    tops = [path for path in entries(root) if path.is_dir()]
    given = any(top.name.lower() in SPLIT_NAMES for top in tops)
    others = [
        path
        for path in entries(root)
        if path.is_file() or (given and path.name.lower() not in SPLIT_NAMES)
    ]
    images, names, splits, patients = [], [], [], []
    for parent in [top for top in tops if top not in others] if given else [root]:
        for folder in entries(parent):
            if not folder.is_dir():
                if is_image(folder):
                    raise ValueError(f"{folder} has no class: put it in a folder named after one.")
                others += [folder] * given
                continue
            found = list(find_images(folder, others, series))
            if not found:
                raise ValueError(f"The class folder {folder} holds no images.")
            for path in found:
                inner = path.relative_to(folder).parts
                images.append(path)
                names.append([folder.name])
                splits.append(SPLIT_NAMES[parent.name.lower()] if given else "train")
                patients.append(inner[0] if len(inner) > 1 else None)
    if not images:
        raise ValueError(f"{root} must hold a folder of images for each class, but holds none.")
    notes = []
    # A folder such as "images" inside every class is not a patient.
    if len(set(patients)) == 1:
        patients = [None] * len(images)
    elif any(patients):
        notes.append("Each folder inside a class folder is taken to be one patient.")
    if others:
        notes.append(f"Not used: {some([str(path.relative_to(root)) for path in others])}.")
    return Cases(images, read_labels(names), splits, patients, notes)
