"""The test files that pydicom and nibabel install, against those libraries' own reading."""

import gzip
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.registry import is_dicom, is_image, read_image

pytestmark = pytest.mark.filterwarnings("ignore")  # many of the files are odd on purpose

ROOTS = Path(pydicom.__file__).parent / "data", Path(nibabel.__file__).parent
FILES = [path for root in ROOTS for path in sorted(root.rglob("*")) if path.is_file()]
DICOM = [path for path in FILES if is_dicom(path)]
VOLUMES = [path for path in FILES if is_image(path) and not is_dicom(path)]

REFUSED = {
    "liver_1frame.dcm": "a segmentation",
    "liver_expb_1frame.dcm": "a segmentation",
    "row_major.dconn.nii": "a CIFTI file",
}
"""What the libraries can read, but is no image."""


def pydicoms_reading(path):
    """The header, and the frames as (frames, rows, columns, samples)."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        file = pydicom.dcmread(stream, force=True)
    syntax = file.file_meta.TransferSyntaxUID
    if syntax == pydicom.uid.JPEGLosslessSV1:  # by another decoder than ours
        stored = imagecodecs.jpegsof3_decode(next(generate_frames(file.PixelData)))
    elif syntax == pydicom.uid.JPEGExtended12Bit:  # pydicom has no decoder here
        stored = imagecodecs.jpeg_decode(next(generate_frames(file.PixelData)))
    elif path.name == "GDCMJ2K_TextGBR.dcm":  # Pillow, which pydicom would use, fails on it
        stored = imagecodecs.jpeg2k_decode(next(generate_frames(file.PixelData)))
    else:
        stored = file.pixel_array
    return file, stored.reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel)


def as_shown(file, stored):
    """A grey picture from 0 to 255, by pydicom's transforms."""
    values = apply_modality_lut(stored, file)
    if "WindowCenter" in file:
        black, white = apply_voi_lut(np.array([-1e9, 1e9]), file)
        values = apply_voi_lut(values, file)
    else:
        black, white = (0, 255) if file.BitsStored == 8 else (values.min(), values.max())
    shown = (values - float(black)) / (float(white) - float(black)) * 255
    return 255 - shown if file.PhotometricInterpretation == "MONOCHROME1" else shown


def check_dicom(path, file, stored):
    image = read_image(path)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored[..., 0], file)
        expected = colours / np.iinfo(colours.dtype).max * 255
    elif file.SamplesPerPixel == 3:
        expected = stored / (2**file.BitsStored - 1) * 255
    elif "PerFrameFunctionalGroupsSequence" in file:  # its one such file has had its pixels blanked
        assert sorted(image.pixels.shape) == sorted(stored.shape)
        assert stored.max() == image.pixels.max() == 0
        return
    elif file.get("Modality") in ("CT", "RTDOSE") or len(stored) > 1:
        expected = apply_modality_lut(stored, file)
    else:
        expected = as_shown(file, stored)
    expected = (
        expected[0].transpose(2, 0, 1) if len(stored) == 1 else expected.transpose(3, 1, 2, 0)
    )
    assert_allclose(image.pixels, expected, atol=1e-3, err_msg=str(path))


def nibabels_reading(path):
    file = nibabel.load(path)
    voxels = file.get_fdata()
    if path.name in REFUSED:
        return None
    if path.suffix == ".mnc" and voxels.ndim == 4:
        voxels = np.moveaxis(voxels, 0, -1)
    upright = nibabel.as_closest_canonical(nibabel.Nifti2Image(voxels, file.affine)).get_fdata()
    upright = np.nan_to_num(upright, nan=np.nanmin(upright))
    return np.moveaxis(upright.reshape(*upright.shape[:3], -1), -1, 0)


def check_volume(path, expected):
    assert_allclose(read_image(path).pixels, expected, rtol=1e-5, err_msg=str(path))


@pytest.mark.parametrize(
    ("paths", "library", "check", "at_least"),
    [
        (DICOM, pydicoms_reading, lambda path, found: check_dicom(path, *found), 100),
        (VOLUMES, nibabels_reading, check_volume, 14),
    ],
    ids=["DICOM", "volumes"],
)
def test_what_the_library_reads_is_equal_and_the_rest_is_refused(paths, library, check, at_least):
    equal = 0
    for path in paths:
        try:
            found = library(path)
        except Exception:
            found = None
        if found is None or path.name in REFUSED:
            reason = REFUSED.get(path.name, r"\w")
            with pytest.raises(InputError, match=f"^Cannot read .*: .*{reason}"):
                read_image(path)
        else:
            check(path, found)
            equal += 1
    assert equal >= at_least
