"""Sorts the DICOM files of a folder into images."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.dicom.files import (
    DESCRIBING_TAGS,
    PLANE_TAGS,
    Plane,
    count_frames,
    describe,
    find_plane,
    main_stack,
    open_dicom,
    text_of,
    why_no_image,
)
from qiskit_qccnn.data.formats.images import DicomImage, reading

_TAGS = [
    *DESCRIBING_TAGS,
    *PLANE_TAGS,
    *"SOPClassUID ImageType NumberOfFrames Rows Columns".split(),
]
_LOCALISER = "a localiser"


@dataclass(frozen=True)
class _File:
    """What a header says. A file that cannot be read has only its path."""

    path: Path
    tags: dict[str, str] = field(default_factory=dict)
    shape: tuple[int, int] = (0, 0)
    frames: int = 1
    plane: Plane | None = None
    why_left_out: str | None = None

    @property
    def study(self) -> tuple[str | None, str | None]:
        return self.tags.get("PatientID"), self.tags.get("StudyInstanceUID")

    @property
    def is_readable(self) -> bool:
        return all(self.shape)


def group_dicom(files: Sequence[Path], volumes: bool) -> tuple[list[DicomImage], dict[Path, str]]:
    """The images that one folder's DICOM files make, and what each file left out is.

    A damaged file stays an image, so that reading it names it together with all other faults.

    Args:
        files: The files.
        volumes: Whether slices and frames are stacked. Otherwise each is an image.
    """
    headers = [_read(path) for path in files]
    left_out = {file.path: file.why_left_out for file in headers if file.why_left_out}
    series = defaultdict(list)
    for file in headers:
        if not file.why_left_out:
            is_slice = file.frames == 1 and "SeriesInstanceUID" in file.tags
            key = (file.study, file.tags["SeriesInstanceUID"]) if is_slice else file.path
            series[key].append(file)

    stacks, single = [], []
    for members in series.values():
        if stack := _find_stack(members):
            stacks.append(stack)
            stacked = {file.path for file in stack}
            left_out |= {file.path: _LOCALISER for file in members if file.path not in stacked}
        else:
            single += members

    # A picture beside a volume of its own study is a by-product, such as a screenshot of the dose.
    # A study with only pictures shows that the folder is a set of pictures, slices included.
    in_volumes = [*chain(*stacks), *(file for file in single if file.frames > 1)]
    studies = {file.study for file in in_volumes}
    pictures = [file for file in single if file.frames == 1 and file.is_readable]
    are_few = len(pictures) < sum(file.frames for file in in_volumes)
    if volumes and are_few and all(file.study in studies for file in pictures):
        left_out |= {file.path: "a single picture beside a volume" for file in pictures}
        single = [file for file in single if file.path not in left_out]
    else:
        single += chain(*stacks)
        stacks = []

    images = [_image(stack) for stack in stacks]
    if len(images) == 1 and not single:
        images = [replace(images[0], path=images[0].path.parent)]
    for file in single:
        if volumes or file.frames == 1:
            images.append(_image([file]))
        else:
            images += [replace(_image([file]), frame=frame) for frame in range(file.frames)]
    return sorted(images, key=lambda image: image.path), dict(sorted(left_out.items()))


def _image(files: list[_File]) -> DicomImage:
    return DicomImage(files[0].path, tuple(file.path for file in files), tags=files[0].tags)


def _find_stack(series: list[_File]) -> list[_File]:
    """The files of a series that are the slices of one volume, if it has one."""
    shape = Counter(file.shape for file in series).most_common(1)[0][0]
    alike = [file for file in series if file.shape == shape]
    stack = [alike[number] for number in main_stack([file.plane for file in alike])]
    if stack:  # a slice that was cut short must not pass for a localiser
        stack += [file for file in series if not file.is_readable]
    return stack


def _read(path: Path) -> _File:
    try:
        with reading(path):
            header = open_dicom(path, _TAGS)
            why_left_out = why_no_image(header)
            if text_of(header, "Modality") == "RTDOSE":
                why_left_out = "a map of radiation dose"
            elif "LOCALIZER" in (header.get("ImageType") or ()):
                why_left_out = _LOCALISER
            shape = int(header.get("Rows") or 0), int(header.get("Columns") or 0)
            frames = count_frames(header)
            # Each frame may become an image, so their number is not taken on trust.
            if not 0 < frames <= path.stat().st_size:
                return _File(path)
            return _File(path, describe(header), shape, frames, find_plane(header), why_left_out)
    except InputError:
        return _File(path)
