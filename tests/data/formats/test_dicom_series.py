"""Which DICOM files make an image, and where their slices lie."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from data.samples import dicom, enhanced, item, resized, series
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.dicom.series import group_dicom
from qiskit_qccnn.data.formats.registry import read_image

SCAN = Path("scan")
OWN = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "PatientID": "P7"}
BLANK = np.zeros((4, 4), np.int16)


def grouped(volumes=True):
    images, left_out = group_dicom(sorted(SCAN.iterdir()), volumes)
    return images, {path.name: why for path, why in left_out.items()}


def read_scan(**wishes):
    (series,), _ = grouped()
    return read_image(series, **wishes)


def moved(paths, prefix):
    SCAN.mkdir(exist_ok=True)
    return [path.rename(SCAN / f"{prefix}{path.name}") for path in paths]


def placed(name, pixels, height, directions=(1, 0, 0, 0, 1, 0), **tags):
    tags = OWN | {"Modality": "CT", "PixelSpacing": [1, 1]} | tags
    directions = np.round(directions, 6).tolist()
    tags |= {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": directions}
    return dicom(SCAN / name, np.round(pixels).astype(np.int16), **tags)


@pytest.mark.parametrize("degrees", [25, -12])
@pytest.mark.parametrize("along", ["rows", "columns"])
@pytest.mark.parametrize(
    "heights", [range(20), [*range(8), *range(8, 30, 2)]], ids=["even", "uneven"]
)
def test_a_tilted_scan_is_level(degrees, along, heights):
    """Each voxel holds its true height, so each slice of the result must hold one value."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rise = sin * np.arange(16)[:, None] + np.zeros(16)
    directions = [1, 0, 0, 0, cos, sin]
    if along == "columns":
        rise, directions = rise.T, [cos, 0, sin, 0, 1, 0]
    for height in heights:
        placed(f"{height}.dcm", 100 * (height + rise), height, directions)
    image = read_scan(window=(-9999, 9999))
    assert_allclose(image.spacing, (1, cos, 1) if along == "rows" else (cos, 1, 1), atol=1e-5)
    voxels = image.pixels[0]
    levels = np.broadcast_to(100 * (rise.min() + np.arange(voxels.shape[2])), voxels.shape)
    floor = 100 * rise.T[::-1, ::-1, None]
    inside = (levels >= floor) & (levels <= floor + 100 * max(heights))
    outside = (levels < floor - 51) | (levels > floor + 100 * max(heights) + 51)
    assert inside.mean() > 0.6
    assert_allclose(voxels[inside], levels[inside], atol=0.6)
    assert_array_equal(np.unique(voxels[outside]), [-9999])


def test_a_sheared_nifti_is_level_too():
    affine = np.eye(4)
    affine[2, 1] = 0.5
    heights = np.zeros((4, 1, 1)) + 0.5 * np.arange(9)[:, None] + np.arange(12)
    nibabel.Nifti1Image(heights, affine).to_filename("a.nii")
    voxels = read_image(Path("a.nii")).pixels[0]
    assert_allclose(voxels[:, :, 4:12], np.broadcast_to(np.arange(4, 12), (4, 9, 8)), atol=1e-5)


@pytest.mark.parametrize(
    "heights", [[0, 2.5, 5, 7.5, 10, 15, 20, 25], [0, 1, 3, 4], [0, 2, 4, 12, 20]]
)
def test_uneven_slices_are_resampled_by_their_positions(rng, heights):
    volume = rng.integers(-1000, 1000, (len(heights), 3, 3))
    series(SCAN, volume, heights=heights)
    image, step = read_scan(), np.diff(heights).min()
    levels = np.arange(0, heights[-1] + 0.1, step)
    expected = np.apply_along_axis(lambda line: np.interp(levels, heights, line), 0, volume)
    assert_allclose(image.pixels, [expected.T[::-1, ::-1]], atol=1e-3)
    assert_allclose(image.spacing, (1, 1, step))


def test_positions_that_were_rounded_leave_the_voxels_alone(rng):
    volume = rng.integers(1000, size=(7, 3, 3))
    series(SCAN, volume, heights=(np.arange(7) * 0.625).round(2))
    assert_array_equal(read_scan().pixels, [volume.T[::-1, ::-1]])


@pytest.mark.parametrize(
    ("heights", "message"),
    [([0, 1, 2, 9, 10], "gap of 7 mm, so some are missing"), ([0, 1, 1, 2], "same position")],
)
def test_a_broken_series_is_named(heights, message):
    series(SCAN, np.zeros((len(heights), 4, 4)), heights=heights)
    with pytest.raises(InputError, match=f"scan: .*{message}"):
        read_scan()


def test_each_damaged_slice_is_named():
    paths = series(SCAN, np.zeros((5, 4, 4)))
    for path in paths[1], paths[3]:
        path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"^Cannot read") as caught:
        read_scan()
    assert [str(path) in str(caught.value) for path in paths] == [False, True, False, True, False]


@pytest.mark.parametrize("kept", [0, 140, 400, 560])
def test_a_slice_cut_short_anywhere_is_never_left_out(kept):
    paths = series(SCAN, np.zeros((5, 4, 4)))
    paths[0].write_bytes(paths[0].read_bytes()[:kept])
    images, left_out = grouped()
    assert not left_out
    (damaged,) = [image for image in images if paths[0] in image.files]
    with pytest.raises(InputError, match=f"Cannot read {paths[0]}"):
        read_image(damaged)


def test_a_damaged_header_is_named_and_breaks_nothing_else():
    series(SCAN, np.zeros((3, 4, 4)), **OWN)
    placed("odd.dcm", BLANK, 3, Rows=[4, 4])
    with pytest.raises(InputError, match=r"^Cannot read scan/odd\.dcm[^\n]*$"):
        resized(grouped(volumes=False)[0], size=4)


def test_what_is_filed_with_a_series_is_left_out_with_its_reason(rng):
    volume = rng.integers(1000, size=(4, 4, 4))
    series(SCAN, volume, **OWN)
    placed("coronal.dcm", BLANK, 4, [1, 0, 0, 0, 0, -1])
    placed("scout.dcm", BLANK, 4, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for name, modality in ("seg", "SEG"), ("dose", "RTDOSE"), ("screen", "OT"):
        dicom(SCAN / name, BLANK, Modality=modality, **OWN | {"SeriesInstanceUID": "1.9"})
    for modality, kind in ("RTSTRUCT", uid.RTStructureSetStorage), ("SR", uid.BasicTextSRStorage):
        file: Dataset = item(Modality=modality, SOPClassUID=kind, SOPInstanceUID="1.8", **OWN)[0]
        file.save_as(SCAN / modality, implicit_vr=True, enforce_file_format=True)
    (image,), left_out = grouped()
    assert left_out == {
        "RTSTRUCT": "not an image (RTSTRUCT)",
        "SR": "not an image (SR)",
        "coronal.dcm": "a localiser",
        "dose": "a map of radiation dose",
        "scout.dcm": "a localiser",
        "screen": "a single picture beside a volume",
        "seg": "a segmentation",
    }
    assert (image.path, image.tags["PatientID"]) == (SCAN, "P7")
    assert_array_equal(read_image(image).pixels, [volume.T[::-1, ::-1]])
    assert len(grouped(volumes=False)[0]) == 5


def test_each_series_of_a_folder_is_an_image(rng):
    volumes = rng.integers(1000, size=(2, 3, 4, 4))
    for name, volume in zip(["T1", "T2"], volumes, strict=True):
        moved(series(name, volume, SeriesDescription=name), name)
    images, _ = grouped()
    assert [image.tags["SeriesDescription"] for image in images] == ["T1", "T2"]
    assert len({str(image) for image in images}) == 2
    for image, volume in zip(images, volumes, strict=True):
        assert_array_equal(read_image(image).pixels, [volume.T[::-1, ::-1]])


@pytest.mark.parametrize("study", [{}, {"StudyInstanceUID": "1.2"}], ids=["several", "anonymised"])
def test_a_folder_of_chosen_slices_stays_pictures(study):
    for patient, count in enumerate([1, 2, 1, 1]):
        moved(series(f"p{patient}", np.zeros((count, 4, 4)), **study), f"p{patient}-")
    images, left_out = grouped()
    assert ([len(image.files) for image in images], left_out) == ([1] * 5, {})


def test_echoes_at_each_position_are_channels(rng):
    volumes = rng.integers(1000, size=(2, 3, 4, 4))
    for echo, height in np.ndindex(2, 3):
        name = f"{rng.integers(10**6)}.dcm"
        placed(name, volumes[echo, height], height, Modality="MR", EchoNumbers=echo + 1)
    image = read_scan()
    assert image.separate_channels
    assert_array_equal(image.pixels, volumes.transpose(0, 3, 2, 1)[:, ::-1, ::-1])


def test_the_frames_of_a_file_are_a_volume_or_a_picture_each(rng):
    stored = rng.integers(1000, size=(3, 4, 5), dtype=np.uint16)
    enhanced(SCAN / "a.dcm", stored, [0, 1, 2], slopes=[1, 2, 3])
    assert [str(image) for image in grouped()[0]] == ["scan/a.dcm"]
    frames = grouped(volumes=False)[0]
    assert [str(image) for image in frames] == [f"scan/a.dcm[{k}]" for k in range(3)]
    for k, frame in enumerate(frames):
        assert_array_equal(read_image(frame).pixels, [stored[k] * (k + 1.0) - 1024])


def test_a_film_is_a_volume_with_time_last(rng):
    stored = rng.integers(256, size=(6, 4, 5, 3), dtype=np.uint8)
    image = read_image(dicom("film.dcm", stored, "RGB", 8, Modality="US"))
    assert_array_equal(image.pixels, stored.transpose(3, 1, 2, 0))
    assert not image.separate_channels
