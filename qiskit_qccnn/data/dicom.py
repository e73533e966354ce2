"""Reads DICOM files and series."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut

from qiskit_qccnn.data.images import Image, check_pixels, dicom_files, reading, upright_volume

_GEOMETRY = (
    "SeriesInstanceUID SOPInstanceUID ImagePositionPatient ImageOrientationPatient PixelSpacing "
    "Rows Columns"
).split()
_HEADER = [*_GEOMETRY, *"StudyInstanceUID PatientID Modality InstanceNumber SliceThickness".split()]


def read_header(path: Path, geometry: bool = False) -> pydicom.FileDataset:
    """What a file says of its series and its place; with ``geometry``, it must say all of that."""
    with reading(path):
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=_HEADER)
        if geometry and (absent := [name for name in _GEOMETRY if not header.get(name)]):
            raise ValueError(f"as a slice of a volume it needs {', '.join(absent)}")
    return header


def are_slices(first: Path, last: Path) -> bool:
    """Whether two files come from one examination and say where they lie, as a volume's do."""
    headers = read_header(first), read_header(last)
    studies = {header.get("StudyInstanceUID") for header in headers}
    return len(studies) == 1 and all("ImagePositionPatient" in header for header in headers)


def read_dicom(path: Path) -> Image:
    """A single picture or, from a folder, a volume."""
    if path.is_dir():
        return _read_series(path)
    file = _open(path)
    pixels, bits = _pixels(file), file.BitsStored
    if file.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(file.pixel_array, file)
        bits = 8 * pixels.itemsize
    rescaled = (file.get("RescaleSlope") or 1, file.get("RescaleIntercept") or 0) != (1, 0)
    own_units = rescaled or file.get("Modality") == "CT" or "ModalityLUTSequence" in file
    pixels = pixels if own_units else pixels * np.float32(255 / (2**bits - 1))
    return Image(np.atleast_3d(pixels).transpose(2, 0, 1), not own_units, patient=_patient(file))


def slice_pixels(path: Path) -> np.ndarray:
    """The rows and columns of one slice, in the modality's units."""
    with reading(path):
        return _pixels(_open(path))


def _open(path: Path) -> pydicom.FileDataset:
    file = pydicom.dcmread(path, defer_size=2**20)
    if "PixelData" not in file or "Rows" not in file:
        raise ValueError("it holds no image")
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames; save a volume as a folder of slices, or as NIfTI")
    check_pixels(file.Rows * file.Columns)
    return file


def _read_series(folder: Path) -> Image:
    """Slices are ordered by their position in space, whatever their names and numbers."""
    paths = dicom_files(folder)
    slices = [read_header(path, geometry=True) for path in paths]
    if (count := len({each.get("SeriesInstanceUID") for each in slices})) != 1:
        raise ValueError(f"it must hold one DICOM series, but holds {count}")
    check_pixels(len(slices) * slices[0].Rows * slices[0].Columns)
    across, down = np.reshape(np.array(slices[0].ImageOrientationPatient, float), (2, 3))
    normal = np.cross(across, down)
    places = np.array([each.ImagePositionPatient for each in slices], float)
    heights, kept = np.unique((places @ normal).round(3), return_index=True)
    if len({each.SOPInstanceUID for each in slices}) > len(kept):  # a file copied twice is harmless
        raise ValueError("several of its slices are at the same position")
    if len(kept) < 2:
        raise ValueError("it holds a single slice; name the file rather than its folder")
    gaps = np.diff(heights)
    if gaps.max() > 1.25 * gaps.min():
        raise ValueError(
            f"its slices are from {gaps.min():g} to {gaps.max():g} mm apart, so some are missing"
        )
    row_step, column_step = map(float, slices[0].PixelSpacing)
    affine = np.eye(4)
    step = (places[kept[-1]] - places[kept[0]]) / len(gaps)
    affine[:3] = np.column_stack([across * column_step, down * row_step, step, places[kept[0]]])
    voxels = np.stack([slice_pixels(paths[index]) for index in kept]).T
    return upright_volume(voxels, np.diag([-1, -1, 1, 1]) @ affine, _patient(slices[0]))


def _pixels(file: pydicom.Dataset) -> np.ndarray:
    """The values in the modality's units, with the brightest highest."""
    pixels = pydicom.pixels.pixel_array(file)
    if file.PhotometricInterpretation == "MONOCHROME1":
        pixels = ~pixels if file.PixelRepresentation else 2**file.BitsStored - 1 - pixels
    return apply_modality_lut(pixels, file).astype(np.float32)


def _patient(file: pydicom.Dataset) -> str | None:
    return str(file.get("PatientID") or "").strip() or None
