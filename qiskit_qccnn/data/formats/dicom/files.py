"""Opens DICOM files, and tells what each of their frames is and where it lies."""

import gzip
from collections.abc import Sequence
from functools import cache
from itertools import compress, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset, FileDataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.images import DICOM_START, IDENTIFYING_TAGS

DESCRIBING_TAGS = (*IDENTIFYING_TAGS, "Modality", "SeriesDescription", "SeriesNumber")
PLANE_TAGS = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")

_FRAME_GROUPS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "FrameContentSequence",
    "MREchoSequence",
)
"""Where an enhanced file keeps, for each frame, what a plain file has at its top level."""

_SYNTAX_OF_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_SAME_DIRECTION = 0.01

_tag = cache(Tag)  # finding a tag by its name is a good part of reading a header


class Plane(NamedTuple):
    """Where a frame lies, in millimetres towards the patient's left, back and head (LPS).

    Attributes:
        corner: The middle of the first pixel.
        across: The step from one column to the next.
        down: The step from one row to the next.
    """

    corner: np.ndarray
    across: np.ndarray
    down: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        """The unit vector at right angles to the frame."""
        normal = np.cross(self.across, self.down)
        return normal / np.linalg.norm(normal)


def open_dicom(path: Path, tags: Sequence[str] | None = None) -> FileDataset:
    """A whole file, or only ``tags`` of its header. It need not have a preamble."""
    is_zipped = path.suffix.lower() == ".gz"
    with gzip.open(path) if is_zipped else path.open("rb") as stream:
        if not DICOM_START.match(stream.read(132)):
            raise InputError("it is not a DICOM file")
        stream.seek(0)
        file = pydicom.dcmread(
            stream,
            defer_size=None if is_zipped else 2**20,  # so that a huge image is refused unread
            stop_before_pixels=tags is not None,
            force=True,
            specific_tags=[_tag(name) for name in tags] if tags else None,
        )
    if not file.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = map(bool, file.original_encoding)
        file.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[is_implicit, is_little_endian]
    return file


def describe(file: Dataset) -> dict[str, str]:
    """What a file says of its patient and its series."""
    return {name: text for name in DESCRIBING_TAGS if (text := text_of(file, name))}


def why_no_image(file: Dataset) -> str | None:
    """What a file is, if it is something else than an image. A damaged image is still one."""
    kind = text_of(file, "SOPClassUID") or text_of(file.file_meta, "MediaStorageSOPClassUID")
    modality = text_of(file, "Modality")
    if modality == "SEG" or kind == uid.SegmentationStorage:
        return "a segmentation"
    if _tag("Rows") in file or not (kind or modality):
        return None
    name = uid.UID(kind).name
    return None if "Image Storage" in name else f"not an image ({modality or name})"


def text_of(file: Dataset, name: str) -> str:
    """A tag's value as text, which is empty if there is none."""
    element = file.get_item(_tag(name))
    if element is None:
        return ""
    # Identifiers and codes are plain ASCII, and pydicom's checks of them take most of its time.
    if isinstance(element.value, bytes) and dictionary_VR(_tag(name)) in ("UI", "CS"):
        return element.value.decode("latin-1").strip("\0 ")
    return str(file[_tag(name)].value or "").strip()


def count_frames(file: Dataset) -> int:
    """How many frames a file has."""
    return int(file.get("NumberOfFrames") or 1)


def frame_header(file: Dataset, frame: int) -> Dataset:
    """The header of one frame, as if it were a plain file of its own."""
    groups = list(file.get("SharedFunctionalGroupsSequence") or [])
    if file.get("PerFrameFunctionalGroupsSequence"):
        groups.append(file.PerFrameFunctionalGroupsSequence[frame])
    if not groups:
        return file
    header = Dataset(dict(file.items()))  # a copy that shares the elements
    header.file_meta = file.file_meta
    is_implicit, is_little_endian = map(bool, file.original_encoding)
    header.set_original_encoding(is_implicit, is_little_endian, file.original_character_set)
    for group, name in product(groups, _FRAME_GROUPS):
        if group.get(name):
            header.update(group[name][0])
    return header


def find_plane(header: Dataset) -> Plane | None:
    """Where a frame lies, if its header says so."""
    values = [header.get(name) for name in PLANE_TAGS]
    numbers = [list(value) if isinstance(value, Sequence) else [] for value in values]
    if list(map(len, numbers)) != [3, 6, 2]:
        return None
    corner, directions, (row_step, column_step) = (np.array(each, float) for each in numbers)
    across, down = directions[:3] * column_step, directions[3:] * row_step
    if not (across.any() and down.any()):
        return None
    return Plane(corner, across, down)


def main_stack(planes: Sequence[Plane | None]) -> dict[int, Plane]:
    """The frames that form a volume, by number: over half, parallel and not all in one place.

    The rest, such as a localiser that was filed with the slices, lie in other planes.
    """
    placed = {number: plane for number, plane in enumerate(planes) if plane}
    if len(placed) < 2:
        return {}
    steps = np.array([[plane.across, plane.down] for plane in placed.values()])
    usual = np.median(steps, axis=0)  # if over half of them agree, this is their value
    errors = np.linalg.norm(steps - usual, axis=2)
    agrees = (errors <= _SAME_DIRECTION * np.linalg.norm(usual, axis=1)).all(axis=1)
    stack = dict(compress(placed.items(), agrees))
    if 2 * len(stack) > len(placed) and np.ptp(slice_heights(list(stack.values()))):
        return stack
    return {}


def slice_heights(planes: Sequence[Plane]) -> np.ndarray:
    """How far along their stack parallel frames lie, to a thousandth of a millimetre."""
    return (np.array([plane.corner for plane in planes]) @ planes[0].normal).round(3)
