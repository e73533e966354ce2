"""How well a model's fingerprints recognise its training images, and how little they show of them.

Run it with ``QCCNN_DATA_DIR`` set to a folder that holds the MedMNIST files.
"""

import io

import numpy as np
import torch
from PIL import Image
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.data.pixels.likeness import Likeness, sketch
from qiskit_qccnn.evaluation import fingerprints
from qiskit_qccnn.evaluation.fingerprints import Fingerprints

COPIES = 500
RNG = np.random.default_rng(0)


def compressed(picture, quality):
    file = io.BytesIO()
    picture.save(file, "jpeg", quality=quality)
    return Image.open(file)


def cropped(picture, share):
    cut = share * picture.width
    left, top = RNG.uniform(0, cut, 2)
    box = left, top, left + picture.width - cut, top + picture.height - cut
    return picture.resize(picture.size, box=box)


CHANGES = {
    "the same": lambda picture: picture,
    "turned": lambda picture: picture.rotate(90),
    "resized": lambda picture: picture.resize((21, 21)).resize(picture.size),
    "gamma 0.8": lambda picture: 255 * (np.array(picture) / 255) ** 0.8,
    "JPEG 75": lambda picture: compressed(picture, 75),
    "JPEG 50": lambda picture: compressed(picture, 50),
    "noise of 4 grey levels": lambda picture: np.array(picture) + RNG.normal(0, 4, picture.size),
    "cropped by 2%": lambda picture: cropped(picture, 0.02),
    "cropped by 5%": lambda picture: cropped(picture, 0.05),
    "cropped by 10%": lambda picture: cropped(picture, 0.1),
    "shifted a pixel": lambda picture: picture.rotate(0, translate=(1, 0)),
}


def recognition(data, record):
    grey = ((data.train.images[:COPIES, 0] + 1) * 127.5).round().byte().numpy()
    for name, change in CHANGES.items():
        copies = np.array([np.array(change(Image.fromarray(each))) for each in grey], np.float32)
        print(f"  {name}: {record.recognise(torch.from_numpy(copies)[:, None]).mean():.1%}")


def false_alarms(data, record):
    """The test images that it flags, beside those for which the full sketches show a near-copy."""
    known = len(data.train.images) + len(data.val.images)
    everything = torch.cat([data.train.images, data.val.images, data.test.images]).numpy()
    groups = Likeness(sketch(everything)).near_copies()
    has_copy, flagged = np.isin(groups[known:], groups[:known]), record.recognise(data.test.images)
    print(
        f"  of {len(flagged)} test images, {has_copy.sum()} have a near-copy; it finds "
        f"{(flagged & has_copy).sum()} of those, and {(flagged & ~has_copy).sum()} others"
    )


def recovery(data, record):
    """The variance that someone with half of the training images can explain in the others."""
    images = data.train.images[RNG.permutation(len(data.train.images))[:2000]].numpy()
    shapes = fingerprints._shapes(sketch(images))
    steps, half = fingerprints._steps(shapes, record.centre, record.spread), len(images) // 2
    pixels = images.reshape(len(images), -1)
    guess = ExtraTreesRegressor(50, max_features=0.3, min_samples_leaf=3, random_state=0)
    guesses = guess.fit(steps[:half], pixels[:half]).predict(steps[half:])
    explained = r2_score(pixels[half:], guesses, multioutput="variance_weighted")
    print(f"  variance of the pixels that the fingerprints explain: {explained:.1%}")


if __name__ == "__main__":
    for dataset in "breastmnist", "pneumoniamnist", "vesselmnist3d":
        print(dataset)
        data = load_dataset(dataset)
        record = Fingerprints.of(data.train.images, data.val.images)
        false_alarms(data, record)
        if data.train.images.dim() == 4:
            recognition(data, record)
            recovery(data, record)
