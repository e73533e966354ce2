"""Datasets that come as folders: ``class/`` or ``split/class/``."""

from collections.abc import Iterator
from pathlib import Path

from qiskit_qccnn.data.cases import SPLIT_NAMES, Cases, some
from qiskit_qccnn.data.images import dicom_files, entries, is_image
from qiskit_qccnn.data.labels import read_labels


def find_images(folder: Path, others: list[Path]) -> Iterator[Path]:
    """The image files and DICOM series below ``folder``. Other files are added to ``others``."""
    for path in entries(folder):
        if path.is_dir():
            yield from [path] if is_series(path) else find_images(path, others)
        elif is_image(path):
            yield path
        else:
            others.append(path)


def is_series(folder: Path) -> bool:
    """Whether a folder holds the DICOM slices of a volume, rather than separate pictures."""
    if len(slices := dicom_files(folder)) < 2:
        return False
    from qiskit_qccnn.data.dicom import has_position

    return has_position(slices[0])


def folder_cases(root: Path) -> Cases:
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
            if folder.is_file():
                if is_image(folder):
                    raise ValueError(f"{folder} has no class: put it in a folder named after one.")
                others += [folder] * given
                continue
            found = list(find_images(folder, others))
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
