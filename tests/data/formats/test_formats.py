from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from data.samples import dicom, nifti, picture, resized, series
from numpy.testing import assert_allclose, assert_array_equal

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Preprocessing, load_images
from qiskit_qccnn.data.formats import images
from qiskit_qccnn.data.formats.dicom.series import group_dicom
from qiskit_qccnn.data.formats.registry import is_image, read_image

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
RAMP = (np.add.outer(3 * np.arange(24), 5 * np.arange(32))).astype(np.uint8)


def read(path):
    return read_image(Path(path))


def prepared(path, **settings):
    return resized([Path(path)], **settings)[0]


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "a.TIFF", "a.bmp", "a.JPG", "a.jpeg"])
@pytest.mark.parametrize("colours", [1, 3])
def test_a_picture_is_the_same_in_every_format(name, colours):
    picture(name, np.dstack([RAMP] * colours).squeeze(), quality=100)
    tolerance = 2 if "j" in name.lower() else 1e-3
    assert_allclose(prepared(name, size="24x32"), [RAMP], atol=tolerance)
    assert_allclose(prepared(name, size="24x32", colour=True), [RAMP] * 3, atol=tolerance)


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2")])
def test_sixteen_bits_share_the_scale_of_eight_and_keep_their_precision(name, dtype):
    picture(name, (RAMP.astype(int) * 257 + 100).astype(dtype))
    assert_allclose(prepared(name, size="24x32"), [RAMP + 100 / 257], atol=1e-4)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "CMYK", "1"])
@pytest.mark.parametrize("size", [(7, 9), (50, 40)])
def test_grey_conversion_and_resizing_equal_pillows(rng, mode, size):
    image = PIL.Image.fromarray(rng.integers(256, size=(30, 44, 3), dtype=np.uint8)).convert(mode)
    image.save("a.tif")
    expected = image.convert("RGB").convert("F").resize(size[::-1], PIL.Image.BILINEAR)
    for window in None, "0,255":  # 8 bits round three times; a window takes the path of floats
        assert_allclose(prepared("a.tif", size=size, window=window), [expected], atol=1.5)


@pytest.mark.parametrize("colour", [False, True])
def test_a_large_jpeg_is_close_to_its_full_decoding(rng, colour):
    coarse = PIL.Image.fromarray(rng.integers(40, 215, (40, 50, 3), dtype=np.uint8))
    coarse.resize((1200, 904), PIL.Image.BICUBIC).save("a.jpg")
    with PIL.Image.open("a.jpg") as full:
        expected = full.convert("RGB" if colour else "L").resize((28, 28), PIL.Image.BILINEAR)
    assert_allclose(
        prepared("a.jpg", colour=colour).T, np.atleast_3d(expected).swapaxes(0, 1), atol=2
    )


def test_a_photograph_is_turned_as_its_camera_was():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    picture("a.png", np.rot90(RAMP), exif=exif)
    assert_array_equal(read("a.png").pixels, [RAMP])


def test_dicom_is_rescaled_and_windowed():
    dicom("IM0001", RAMP.astype(np.uint16), Modality="CT", RescaleSlope=4, RescaleIntercept=-300)
    units = 4.0 * RAMP - 300
    assert_array_equal(prepared("IM0001", size="24x32"), [units])
    assert_array_equal(prepared("IM0001", size="24x32", window="brain"), [units.clip(0, 80)])


def test_a_series_is_ordered_by_position_and_equals_its_nifti(rng):
    volume = rng.integers(-1000, 400, (5, 6, 7))
    paths = series("scan", volume, (0.5, 0.8), heights=[10, 8, 6, 4, 2])
    Path("scan/copy.dcm").write_bytes(paths[0].read_bytes())
    upright = volume.T[::-1, ::-1, ::-1]
    nifti("scan.nii.gz", upright, (0.8, 0.5, 2))
    nifti("mirrored.NII", upright[::-1], (-0.0008, 0.0005, 0.002), "meter")
    (scan,), _ = group_dicom(sorted(Path("scan").iterdir()), volumes=True)
    for image in read_image(scan), read("scan.nii.gz"), read("mirrored.NII"):
        assert_array_equal(image.pixels, [upright])
        assert_allclose(image.spacing, (0.8, 0.5, 2), rtol=1e-6)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 1, 3)])
def test_a_volume_keeps_its_proportions_whatever_its_spacing(spacing):
    nifti("box.nii", np.full(np.divide((12, 6, 6), spacing).astype(int), 50), spacing)
    for settings, expected in (
        ({}, (8, 4, 4)),
        ({"spacing": 3}, (4, 2, 2)),
        ({"spacing": 1}, (8, 6, 6)),
    ):
        filled = np.argwhere(prepared("box.nii", size=8, window="0,80", **settings)[0] > 49)
        assert tuple(np.ptp(filled, axis=0) + 1) == expected
        assert_array_equal(filled.mean(0), 3.5)


def test_volumes_cut_to_the_size_asked_for_fill_it(rng):
    voxels = rng.integers(1, 99, (8, 8, 4))
    nifti("cube.nii", voxels, (0.5, 0.5, 1))
    assert_array_equal(prepared("cube.nii", size="8x8x4"), [voxels])
    assert prepared("cube.nii", size="4x4x2", window="0,99").min() > 0


def test_a_flat_nifti_is_a_picture():
    assert_array_equal(read(nifti("flat.nii", RAMP.T)).pixels, [RAMP])
    nibabel.Nifti1Image(RAMP.T, None).to_filename("unplaced.nii")
    assert_array_equal(read("unplaced.nii").pixels, [RAMP])


def test_a_header_is_an_image_only_beside_its_voxels(rng):
    voxels = rng.integers(99, size=(3, 4, 5), dtype=np.int16)
    nibabel.Nifti1Pair(voxels, np.eye(4)).to_filename("scan.img")
    Path("motion.par").write_text("0.1 0.2")
    assert [path.name for path in Path().glob("*.*") if is_image(path)] == ["scan.hdr"]
    assert_array_equal(read("scan.hdr").pixels, [voxels])


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
@pytest.mark.parametrize("plane", [(0, 1), (0, 2), (1, 2)])
def test_a_flat_nifti_is_the_same_however_it_is_stored(axes, signs, plane):
    voxels = RAMP.T[:: signs[0], :: signs[1]].transpose(axes).astype(np.float32)
    affine = np.eye(4)
    steps = np.eye(3)[:, plane] * signs
    affine[:3, :3] = np.column_stack([*steps.T[list(axes)], np.cross(*steps.T)])
    nibabel.Nifti1Image(voxels, affine).to_filename("flat.nii")
    nibabel.Nifti1Image(voxels[..., None], affine).to_filename("thin.nii")
    assert_array_equal(read("flat.nii").pixels, [RAMP])
    assert_array_equal(read_image(Path("thin.nii"), flat=True).pixels, [RAMP])
    assert read("thin.nii").pixels.ndim == 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_white_is_zero_looks_like_black_is_zero(dtype):
    white = 65535 if dtype == np.uint16 else 255
    pixels = np.linspace(0, white, RAMP.size).round().reshape(RAMP.shape).astype(dtype)
    tifffile.imwrite("black.tif", pixels, photometric="minisblack")
    tifffile.imwrite("white.tif", white - pixels, photometric="miniswhite")
    for window in None, (0, white):
        black = prepared("black.tif", size="24x32", window=window)
        assert_array_equal(prepared("white.tif", size="24x32", window=window), black)


def test_a_window_is_in_the_stored_values_of_a_16_bit_picture():
    picture("a.png", RAMP.astype(np.uint16) * 16)
    expected = (RAMP * 16.0).clip(100, 2000)
    assert_array_equal(prepared("a.png", size="24x32", window="100,2000"), [expected])


def test_nan_is_background(rng):
    voxels = rng.uniform(5, 9, (4, 4, 4)).astype(np.float32)
    voxels[0] = np.nan
    nifti("a.nii", voxels)
    assert_array_equal(prepared("a.nii", size=4), [np.nan_to_num(voxels, nan=np.nanmin(voxels))])
    assert_array_equal(prepared("a.nii", size=4, window="2,9"), [np.nan_to_num(voxels, nan=2)])


def test_all_bad_files_of_a_set_are_named_even_if_the_first_is_one():
    paths = [Path("first.png"), nifti(Path("volume.nii"), np.ones((3, 3, 3))), Path("third.dcm")]
    paths += [picture(f"{k}.png") for k in range(3)]
    paths[0].write_bytes(b"x"), paths[2].write_bytes(b"x")
    with pytest.raises(
        ValueError, match=r"(?s)first\.png.*third\.dcm.*also .*volume\.nii"
    ) as error:
        resized(paths, size=8)
    assert "1.png" not in str(error.value)


def test_each_unreadable_file_is_named():
    whole = picture("whole.jpg", RAMP).read_bytes()
    for name, content in {
        "cut.jpg": whole[:-60],
        "empty.png": b"",
        "a.dcm": b"x",
        "a.nii": b"x",
    }.items():
        Path(name).write_bytes(content)
    PIL.Image.new("L", (4, 4)).save(
        "pages.tif", save_all=True, append_images=[PIL.Image.new("L", (4, 4))]
    )
    picture("nan.tif", np.full((4, 4), np.nan, np.float32))
    nifti("inf.nii", np.full((3, 3, 3), np.inf))
    names = "cut.jpg empty.png a.dcm a.nii pages.tif nan.tif inf.nii".split()
    names += [str(PYDICOM_FILES / name) for name in ("rtplan.dcm", "liver_1frame.dcm")]
    with pytest.raises(InputError, match="Cannot read") as caught:
        load_images(["whole.jpg", *names], Preprocessing(size=(8, 8)))
    for name, line in zip(names, str(caught.value).splitlines(), strict=True):
        assert name in line


def test_an_image_of_another_kind_than_the_models_is_refused():
    nifti("a.nii", np.ones((3, 3, 3)))
    for path, kind in ("a.nii", "a volume"), (PYDICOM_FILES / "CT_small.dcm", "its own units"):
        with pytest.raises(InputError, match=kind):
            load_images(path, Preprocessing(size=(8, 8)))


def test_a_huge_image_is_refused_by_its_header():
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    Path("huge.nii").write_bytes(header.binaryblock + bytes(4))
    dicom("huge.dcm", RAMP, bits=8, Rows=60000, Columns=60000)
    for name in "huge.nii", "huge.dcm":
        with pytest.raises(InputError, match=f"the limit is {images.MAX_PIXELS:,}"):
            read(name)
