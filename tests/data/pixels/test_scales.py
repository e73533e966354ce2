"""Images on another scale than the rest of their set, or than a model's training images."""

from pathlib import Path

import numpy as np
import pytest
import torch
from data.samples import dicom, nifti, picture, raw
from numpy.testing import assert_allclose

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset, load_images


@pytest.fixture
def shade(rng):
    """Makes pictures from 0 to 1, each of which reaches both."""

    def make(shape=(8, 8)):
        values = rng.uniform(size=shape)
        values.flat[:2] = 0, 1
        return values

    return make


def save(name, shades, white):
    if name.endswith(".nii"):
        return nifti(Path(name), shades * white)
    return picture(name, (shades * white).round().astype(np.uint8 if white <= 255 else np.uint16))


def write_set(shade, whites, suffix="png"):
    shape = (8, 8, 8) if suffix == "nii" else (8, 8)
    for k, white in enumerate(whites):
        save(f"set/{'ab'[k % 2]}/x{k}.{suffix}", shade(shape), white)


def load(**settings):
    return load_dataset(DataSettings(dataset="set", size=8, **settings))


@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize(
    ("usual", "odd", "suffix"),
    [
        (4095, 255, "png"),
        (255, 4095, "png"),
        (255, 16383, "tif"),
        (4095, 65535, "png"),
        (65535, 4095, "png"),
        (1023, 4095, "png"),
        (1, 900, "nii"),
        (900, 1, "nii"),
    ],
)
def test_one_file_of_another_depth_is_named(shade, usual, odd, suffix, place):
    write_set(shade, [odd if k == place else usual for k in range(16)], suffix)
    with pytest.raises(InputError, match=rf"but also [^:]*: set/./x{place}\.{suffix}\. .*`"):
        load()


@pytest.mark.parametrize(
    ("whites", "suffix"),
    [
        ([255, 65535], "png"),
        ([255, 20, 90, 3], "png"),
        ([4095, 3000, 1500, 2600, 4000, 3900, 3333, 300], "png"),
        ([400, 4000, 900, 12000], "nii"),
    ],
)
def test_dark_and_bright_images_of_one_scale_are_a_set(shade, whites, suffix):
    write_set(shade, (whites * 8)[:16], suffix)
    data = load()
    assert len(load_images("set", data.preprocessing)[0]) == 16


def test_a_pixel_range_joins_two_depths_and_is_kept_for_new_images(shade):
    write_set(shade, [255, 4095, 4095] * 6)
    data = load(pixel_range="0,4095")
    assert_allclose([pixels.max() for pixels in raw(data).values()], 255, atol=1e-3)
    new = shade()
    inputs = load_images([save("a.png", new, 255), save("b.png", new, 4095)], data.preprocessing)[1]
    assert_allclose(inputs[:, 0], [2 * new - 1] * 2, atol=0.005)
    with pytest.raises(InputError, match=r"0 to 4095.*c\.png"):
        load_images(save("c.png", new, 65535), data.preprocessing)


@pytest.mark.parametrize("normalisation", ["symmetric", "unit", "standard"])
@pytest.mark.parametrize(
    ("trained", "given"),
    [(255, 1023), (255, 4095), (255, 16383), (65535, 4095), (4095, 255), (4095, 16383)],
)
def test_another_depth_is_refused_until_its_range_is_given(shade, normalisation, trained, given):
    write_set(shade, [trained] * 16)
    steps, new = load(normalisation=normalisation).preprocessing, shade()
    good = save("good.png", new, trained)
    bad = [save(f"bad{k}.png", new, given) for k in range(12)]
    with pytest.raises(InputError, match="`pixel_range") as caught:
        load_images([good, *bad], steps)
    assert all(path.name in str(caught.value) for path in bad)
    assert "good.png" not in str(caught.value)
    scaled = load_images(bad[0], steps, settings=DataSettings(pixel_range=(0, given)))[1]
    assert_allclose(scaled, load_images(good, steps)[1], atol=0.02)


def test_an_8_bit_model_takes_dim_8_bit_and_full_16_bit_pictures_and_deep_dicom(shade, caplog):
    write_set(shade, [255] * 16)
    steps, new = load().preprocessing, shade()
    dim = load_images(save("dim.png", new, 15), steps)[1]
    assert_allclose(dim[0, 0], (new * 15).round() / 127.5 - 1, atol=1e-6)
    assert "from 0 to 15 of 255" in caplog.text
    x_ray = dicom("x.dcm", (new * 4095).round().astype(np.uint16), Modality="DX")
    inputs = load_images([save("full.png", new, 65535), x_ray], steps)[1]
    assert_allclose(inputs[:, 0], [2 * new - 1] * 2, atol=1e-3)


@pytest.mark.parametrize(("white", "dtype"), [(4095, np.uint16), (1, np.float32)])
def test_an_array_needs_its_range_unless_it_is_bytes(shade, white, dtype):
    write_set(shade, [255] * 16)
    steps, new = load().preprocessing, shade((3, 8, 8))
    array = (new * white).astype(dtype)
    with pytest.raises(InputError, match="`pixel_range"):
        load_images(array, steps)
    inputs = load_images(array, steps, settings=DataSettings(pixel_range=(0, white)))[1]
    assert_allclose(inputs[:, 0], 2 * new - 1, atol=1e-3)


@pytest.mark.parametrize("window", [None, "0,800"])
def test_volumes_in_other_units_are_refused(shade, window):
    write_set(shade, [900] * 16, "nii")
    steps, new = load(window=window).preprocessing, shade((8, 8, 8))
    good = save("good.nii", new, 1200)
    for bad in save("unit.nii", new, 1), nifti(Path("shifted.nii"), 32768 + 900 * new):
        with pytest.raises(InputError, match=f"{bad}.*`pixel_range"):
            load_images(bad, steps)
    with pytest.raises(InputError, match=r": unit\.nii\. Give"):
        load_images([good, "unit.nii"], steps)
    white = 800 if window else 900
    scaled = load_images("unit.nii", steps, settings=DataSettings(pixel_range=(0, 1)))[1]
    torch.testing.assert_close(scaled, load_images(save("same.nii", new, white), steps)[1])


def test_a_model_of_byte_volumes_takes_dim_bytes_and_no_deeper_ones(rng):
    images = rng.integers(256, size=(16, 6, 6, 6), dtype=np.uint8)
    np.savez("set.npz", images=images, labels=np.arange(16) % 2)
    steps = load_dataset("set.npz").preprocessing
    assert load_images(images // 32, steps)[1].max() < -0.9
    with pytest.raises(InputError, match="from 0 to 255, and these have values from 0 to 4080"):
        load_images(images * np.uint16(16), steps)


def test_noise_that_resizing_averages_away_is_not_another_scale(rng):
    images = rng.normal(size=(16, 64, 64))
    np.savez("set.npz", images=images, labels=np.arange(16) % 2)
    steps = load_dataset(DataSettings(dataset="set.npz", size=4)).preprocessing
    assert len(load_images(images, steps)[0]) == 16
