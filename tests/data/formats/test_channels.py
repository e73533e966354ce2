"""Pictures and volumes with several channels."""

import json

import numpy as np
import pytest
import torch
from data.samples import nifti, picture
from numpy.testing import assert_allclose, assert_array_equal

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset, load_images
from qiskit_qccnn.data.formats.axes import as_images
from qiskit_qccnn.experiments import load_model

LABELS = np.arange(24) % 2


@pytest.mark.parametrize(
    ("shape", "axis", "expected"),
    [
        ((9, 8), None, (1, 9, 8)),
        ((9, 8, 3), None, (3, 9, 8)),
        ((1, 9, 8), None, (1, 9, 8)),
        ((16, 64, 64), None, (1, 16, 64, 64)),
        ((4, 4, 4), None, (1, 4, 4, 4)),
        ((1, 2, 9, 8), None, (1, 2, 9, 8)),
        ((2, 7, 9, 8), None, (2, 7, 9, 8)),
        ((7, 9, 8, 4), None, (4, 7, 9, 8)),
        ((2, 9, 8), "first", (2, 9, 8)),
        ((9, 8, 2), "last", (2, 9, 8)),
        ((3, 9, 8), "none", (1, 3, 9, 8)),
        ((2, 9, 8, 2), "last", (2, 2, 9, 8)),
    ],
)
def test_a_shape_or_the_setting_tells_the_channels(shape, axis, expected):
    assert as_images(np.zeros((5, *shape)), "set", axis).shape == (5, *expected)


@pytest.mark.parametrize(
    ("shape", "axis", "message"),
    [
        ((2, 28, 28), None, "2 channels or volumes of 2 slices. Give `channel_axis='first'`"),
        ((28, 28, 2), None, "`channel_axis='last'` for pictures, or `channel_axis='none'`"),
        ((13, 64, 64), None, "13 channels"),
        ((6, 6, 6, 6), None, "either end"),
        ((9, 8), "first", "does not fit"),
        ((2, 7, 9, 8), "none", "does not fit"),
    ],
)
def test_an_ambiguous_shape_is_asked_about(shape, axis, message):
    with pytest.raises(InputError, match=message):
        as_images(np.zeros((5, *shape)), "set", axis)


@pytest.mark.parametrize("count", [2, 3])
def test_each_channel_is_normalised_alone_and_found_at_either_end(rng, count):
    images = rng.uniform(size=(24, count, 6, 6)) * np.array([3000, 0.003, 1])[:count, None, None]
    np.savez("set.npz", train_images=images, train_labels=LABELS)
    data = load_dataset(DataSettings(dataset="set.npz", channel_axis="first"))
    assert_allclose(data.train.images.amin((0, 2, 3)), -1, atol=1e-5)
    assert_allclose(data.train.images.amax((0, 2, 3)), 1, atol=1e-5)
    own = images[[int(name[6:-1]) for name in data.test.names]]
    for array in own, np.moveaxis(own, 1, -1):
        assert torch.equal(load_images(array, data.preprocessing)[1], data.test.images)
    with pytest.raises(InputError, match="`pixel_range"):
        load_images(own[:, ::-1], data.preprocessing)
    with pytest.raises(InputError, match=f"must all be .* with {count} channels"):
        load_images(own[:, 0], data.preprocessing)


def test_a_grey_file_is_not_copied_into_separate_channels(rng):
    images = rng.integers(256, size=(24, 6, 6, 3), dtype=np.uint8)
    np.savez("set.npz", images=images, labels=LABELS)
    steps = load_dataset(DataSettings(dataset="set.npz", channel_axis="last")).preprocessing
    with pytest.raises(InputError, match="with 3 channels"):
        load_images(picture("a.png"), steps)


def test_each_channel_of_a_volume_is_turned_and_padded_as_it_is_alone(rng):
    voxels = rng.uniform(size=(16, 4, 6, 8, 2)) + np.array([0, 50])
    for k, volume in enumerate(voxels):
        for folder, part in {"both": volume, "0": volume[..., 0], "1": volume[..., 1]}.items():
            nifti(f"{folder}/{'ab'[k % 2]}/{k}.nii", part, (-1, 1, 1))
    both, *alone = (load_dataset(DataSettings(dataset=f"./{x}", size=8)) for x in ("both", 0, 1))
    assert_array_equal(both.test.images, torch.cat([data.test.images for data in alone], dim=1))


@pytest.mark.parametrize(
    ("shape", "flags"),
    [((2, 6, 6), ["--channel-axis", "first"]), ((6, 6, 6, 4), [])],
    ids=["pictures", "volumes"],
)
def test_channels_go_through_run_and_predict(rng, command, shape, flags):
    images = rng.normal(size=(24, *shape))
    np.savez(
        "set.npz",
        train_images=images,
        train_labels=LABELS,
        test_images=images[:4] / 2,
        test_labels=LABELS[:4],
    )
    code, _, err = command("run", "--dataset", "set.npz", "--epochs", 1, "--out", "run", *flags)
    assert code == 0, err
    assert load_model("run").architecture.input_shape[0] == min(shape)
    code, out, err = command("predict", "run", "set.npz", "--json", "--feature-maps", "maps.png")
    assert code == 0, err
    saved = np.loadtxt("run/test_predictions.csv", delimiter=",", skiprows=1, usecols=(-2, -1))
    assert_allclose(json.loads(out)["logits"], saved, atol=1e-4)
