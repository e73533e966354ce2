"""Near-copies of an image count as the image."""

import numpy as np
import PIL.Image
import pytest
import scipy
from data.downloads import assert_apart, load
from data.samples import picture
from sklearn.datasets import load_digits

from qiskit_qccnn.data.cases.groups import joined
from qiskit_qccnn.data.pixels.likeness import Likeness, sketch

CHANGES = {
    "compressed": lambda image: image,
    "halved": lambda image: image.resize((32, 32), PIL.Image.Resampling.LANCZOS),
    "darker": lambda image: image.point(lambda value: 10 + value // 2),
    "mirrored": lambda image: image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda image: image.rotate(90),
}


def scene(rng):
    """Broad shapes of its own, on a body that all images share."""
    own = PIL.Image.fromarray(rng.integers(100, size=(12, 12), dtype=np.uint8))
    body = 150 * (np.hypot(*np.indices((64, 64)) - 30) < 25)
    return PIL.Image.fromarray((np.asarray(own.resize((64, 64))) + body).astype(np.uint8))


@pytest.mark.parametrize("change", CHANGES)
def test_a_picture_and_its_changed_copy_are_in_one_split(rng, change):
    owner = {}
    for k in range(20):
        image = scene(rng)
        for suffix, copy in ("png", image), ("jpg", CHANGES[change](image)):
            name = f"{'ab'[k % 2]}/{rng.integers(10**9)}.{suffix}"
            owner[name] = k
            picture(f"set/{name}", np.asarray(copy))
    for settings in {}, {"train_size": 8}:
        data = load(**settings)
        assert_apart(data, owner.get)
        assert len(set(data.origins["test"].patients)) == len(data.test.names) / 2
    assert data.split_by == "image, with copies together"


def test_a_near_copy_in_given_splits_is_a_leak(rng):
    for k in range(24):
        image = np.asarray(scene(rng))
        picture(f"set/{'train' if k < 18 else 'test'}/{k % 2}/{k}.png", image)
        if k == 0:
            picture("set/test/0/again.jpg", image)
    data = load()
    leaked = [
        n
        for n, is_leaked in zip(data.test.names, data.origins["test"].leaked, strict=True)
        if is_leaked
    ]
    assert leaked == ["test/0/again.jpg"]
    assert data.notes[0].endswith("which flatters the test scores: test/0/again.jpg.")


def test_a_sketch_is_the_start_of_the_cosine_transform(rng):
    images = rng.random((3, 2, 12, 9, 5))
    expected = scipy.fft.dctn(images.sum(1), axes=(1, 2, 3))[:, :7, :7] / (8 * 12 * 9 * 5)
    np.testing.assert_allclose(sketch(images), expected, atol=1e-6)


def test_hashing_finds_what_comparing_all_pairs_does(rng):
    images = rng.normal(size=(3000, 1, 10, 10))
    images[:300] = images[300:600] + rng.normal(0, 0.15, (300, 1, 10, 10))
    close = np.corrcoef(images.reshape(3000, -1)) > 0.9
    assert joined(close.argmax(1)).tolist() == Likeness(sketch(images)).near_copies().tolist()
    assert close.sum() == 3000 + 600


def test_images_that_are_merely_alike_are_no_copies(rng):
    bars = np.zeros((200, 1, 16, 16))
    bars[::2, :, 6:9], bars[1::2, :, :, 6:9] = 1, 1
    for images in load_digits().images[:, None], bars + rng.normal(0, 0.05, bars.shape):
        assert len(set(Likeness(sketch(images)).near_copies())) == len(images)


def test_breastmnist_repeats_frames_across_its_splits(real_data):
    """Pixel correlation, which shares no code with the sketches, confirms each near-copy."""
    data = load(str(real_data("breastmnist.npz")))
    earlier = np.concatenate([data.train.images, data.val.images]).reshape(624, -1)
    best = np.corrcoef(data.test.images.flatten(1), earlier)[:156, 156:].max(1)
    leaked = np.array(data.origins["test"].leaked)
    assert leaked[best > 0.99].all()
    assert (best[leaked] > 0.9).all()
    assert leaked.sum() > 50
