"""Finds the scans in a download of LIDC-IDRI, and cuts cubes out of them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import FileDataset
from scipy.interpolate import make_interp_spline

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.dicom.files import PLANE_TAGS, find_plane, open_dicom
from qiskit_qccnn.data.formats.dicom.reading import slice_values
from qiskit_qccnn.data.formats.images import entries, reading
from qiskit_qccnn.data.formats.registry import is_dicom
from qiskit_qccnn.data.lidc.annotations import Annotation, Contour, Outline, annotated_series

AIR = -1024
"""Hounsfield units outside the scan, and the floor for the scanners' own padding."""

_MARGIN = 8
"""Voxels this far outside a cube change its splines by less than a part in 10,000."""

_NEEDED = ["SeriesInstanceUID", "SOPInstanceUID", *PLANE_TAGS, "Rows", "Columns"]
_HEADER = [*_NEEDED, "PatientID", "Modality", "InstanceNumber", "SliceThickness"]


class Download(NamedTuple):
    """The slices of each CT series, and the annotation files of each, by the series' UID."""

    slices: dict[str, list[Path]]
    annotations: dict[str, list[Path]]


def find_download(folders: Sequence[Path]) -> Download:
    """Search folders of any layout in which each series has a folder of its own."""
    found = Download(defaultdict(list), defaultdict(list))
    waiting, seen = list(folders), set()
    while waiting:
        folder = waiting.pop()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        slices = []
        for path in entries(folder):
            if path.is_dir():
                waiting.append(path)
            elif path.suffix.lower() == ".xml":
                if series := annotated_series(path):
                    found.annotations[series].append(path)
            elif is_dicom(path):
                slices.append(path)
        if slices and (header := _read_header(slices[0])).get("Modality") == "CT":
            found.slices[header.get("SeriesInstanceUID", "")] += slices
    return found


class Scan:
    """An axial CT series. Its slices may be unevenly spaced, and are decoded only when needed.

    Attributes:
        patient: The patient's id.
        thickness: The thickness of a slice, in millimetres.
        axes: The patient coordinate (LPS) of each column, of each row and of each slice.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        headers = [_read_header(path, _NEEDED) for path in paths]
        if len({(header.SeriesInstanceUID, header.Rows, header.Columns) for header in headers}) > 1:
            raise InputError("it holds several series, or slices of several sizes")
        # Some scans repeat a position, and the slice with the lower number is kept.
        headers.sort(key=lambda header: header.get("InstanceNumber") or 0)
        heights, kept, places = np.unique(
            [float(header.ImagePositionPatient[2]) for header in headers],
            return_index=True,
            return_inverse=True,
        )
        first = headers[0]
        self._directions = np.array(first.ImageOrientationPatient, float)[[0, 4]].round(3)
        if len(kept) < 2 or (abs(self._directions) != 1).any():
            raise InputError("it is not a stack of axial slices")
        steps = self._directions * np.array(first.PixelSpacing, float)[::-1]
        columns, rows = (
            float(first.ImagePositionPatient[axis]) + steps[axis] * np.arange(count)
            for axis, count in enumerate([first.Columns, first.Rows])
        )
        self.axes = columns, rows, heights
        self.patient = str(first.get("PatientID") or first.SeriesInstanceUID)
        self.thickness = float(first.get("SliceThickness") or np.diff(heights).min())
        self._places = {each.SOPInstanceUID: k for each, k in zip(headers, places, strict=True)}
        files = [Path(str(headers[index].filename)) for index in kept]
        self._slice = cache(lambda k: np.maximum(slice_values(files[k]), AIR))

    @property
    def has_gaps(self) -> bool:
        """Whether slices seem to be missing."""
        gaps = np.diff(self.axes[2])
        return gaps.max() > 1.5 * np.median(gaps)

    def place(self, annotation: Annotation) -> Outline:
        """Find the slice of each contour."""
        return Outline(annotation, [self._find_slice(each) for each in annotation.contours])

    def centre(self, box: np.ndarray) -> np.ndarray:
        """The middle of a box of voxels, in patient coordinates."""
        return np.array([axis[ends].mean() for axis, ends in zip(self.axes, box.T, strict=True)])

    def resample(self, targets: Sequence[np.ndarray]) -> np.ndarray:
        """Hounsfield units on the grid with these x, y and z, by cubic splines."""
        (columns, across), (rows, down), (slices, up) = map(
            _spline_weights, self.axes, targets, strict=True
        )
        block = np.stack([self._slice(k)[rows, columns] for k in range(slices.start, slices.stop)])
        weighted = np.einsum("krc,xc,yr,zk->xyz", block - AIR, across, down, up, optimize=True)
        return weighted + AIR

    def _find_slice(self, contour: Contour) -> int:
        sides = [len(axis) for axis in self.axes[:2]]
        if not len(contour.points) or ((contour.points < 0) | (contour.points >= sides)).any():
            raise InputError(f"its outline at z = {contour.height:g} is empty or off the image")
        distances = abs(self.axes[2] - contour.height)
        if contour.slice_uid not in self._places and distances.min() > self.thickness / 4:
            raise InputError(f"its annotated slice at z = {contour.height:g} is missing")
        return int(self._places.get(contour.slice_uid, distances.argmin()))


def _read_header(path: Path, needed: Sequence[str] = ()) -> FileDataset:
    with reading(path):
        header = open_dicom(path, _HEADER)
        if absent := [name for name in needed if not header.get(name)]:
            raise InputError(f"as a slice of a volume it needs {', '.join(absent)}")
        # A text in place of a number is refused here too, where the message names its file.
        if needed and (not find_plane(header) or float(header.get("SliceThickness") or 0) < 0):
            raise InputError("its header gives it no valid place or thickness")
    return header


def _spline_weights(axis: np.ndarray, targets: np.ndarray) -> tuple[slice, np.ndarray]:
    """The part of an axis that matters, and the matrix from its values to those at ``targets``."""
    first, last = sorted(abs(axis - end).argmin() for end in targets[[0, -1]])
    part = slice(max(first - _MARGIN, 0), min(last + _MARGIN + 1, len(axis)))
    order = np.argsort(axis[part])
    spline = make_interp_spline(
        axis[part][order], np.eye(len(order))[order], min(3, len(order) - 1)
    )
    return part, np.nan_to_num(spline(targets, extrapolate=False)).astype(np.float32)
