import io
import json

import numpy as np
import pytest
import scipy
import torch
from PIL import Image
from torch.nn.functional import normalize

from qiskit_qccnn import workflows
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.evaluation.fingerprints import Fingerprints, _may_match
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.classifier import load_tensors, save_tensors


def clouds(rng, count, size=(28, 28)):
    """Smooth images that share most of their looks, as the scans of one organ do."""
    noise = rng.normal(size=(count + 1, 1, *size))
    smooth = scipy.ndimage.gaussian_filter(noise, 1.5, axes=range(2, noise.ndim))
    return torch.tensor(smooth[1:] + 2 * smooth[0]).float()


def as_jpeg(image):
    file = io.BytesIO()
    picture = Image.fromarray((128 + 70 * image[0]).clamp(0, 255).byte().numpy())
    picture.resize((90, 90)).save(file, "jpeg")
    return torch.tensor(np.array(Image.open(file).resize((28, 28))))[None].float()


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x.flip(2), lambda x: x.rot90(1, (1, 2)), lambda x: x / 2 + 1, as_jpeg],
)
def test_copies_are_recognised_and_others_are_not(change, rng):
    images = clouds(rng, 300)
    found = Fingerprints.of(images[:150], images[150:200]).recognise(
        torch.stack([change(image) for image in images])
    )
    assert found.tolist() == [True] * 200 + [False] * 100


def test_slightly_cropped_copies_of_smooth_images_are_recognised(rng):
    noise = rng.normal(size=(300, 1, 28, 28))
    images = torch.tensor(scipy.ndimage.gaussian_filter(noise, 3, axes=(2, 3))).float()
    pictures = [Image.fromarray(image[0].numpy()) for image in images]
    crops = np.array([picture.resize((28, 28), box=(0.9, 0.1, 27.9, 27.1)) for picture in pictures])
    found = Fingerprints.of(images[:200]).recognise(torch.tensor(crops)[:, None])
    assert found[:200].mean() > 0.95
    assert not found[200:].any()


@pytest.mark.parametrize(("size", "count"), [((12, 10, 8), 50), ((4, 4), 50), ((9, 30), 3)])
def test_volumes_tiny_images_and_tiny_sets(size, count, rng):
    images = torch.tensor(rng.normal(size=(count + 50, 2, *size))).float()
    found = Fingerprints.of(images[:count]).recognise(images.flip(-1))
    assert found.tolist() == [True] * count + [False] * 50


@pytest.mark.parametrize("spread", [0, 0.3, 0.8, 5])
def test_passing_over_far_rows_finds_what_comparing_all_does(spread, rng):
    def scattered(rows, count):
        return normalize(rows + spread * torch.tensor(rng.normal(size=(count, *rows.shape))), dim=2)

    # In so few dimensions, many correlations lie on either side of the limit.
    known = normalize(torch.tensor(rng.normal(size=(40, 8))))
    families = [scattered(torch.tensor(rng.normal(size=(200, 8))), count) for count in (1, 4, 17)]
    families[1][:, 0] = 0  # a blank image
    expected = (torch.cat(families) @ known.T).amax(2) >= 0.849
    assert 0.01 < expected.double().mean() < 0.5
    assert torch.equal(_may_match(families, known), expected)


def test_an_image_with_many_copies_is_recognised_and_a_blank_one_never(rng):
    images = clouds(rng, 60)
    images[:20] = images[0] + 0.003 * torch.randn(20, 1, 28, 28)
    images[20:22] = torch.tensor([0.0, 0.7])[:, None, None, None]
    found = Fingerprints.of(images[1:]).recognise(images[[0, 20, 21]])
    assert found.tolist() == [True, False, False]
    assert Fingerprints.of(images[20:22]) is Fingerprints.of(images[..., :3, :3]) is None


def test_quite_different_images_leave_the_same_record(rng):
    """So the record cannot say which of them there were. Too few to average have no centre."""
    images = clouds(rng, 5)
    frequencies = scipy.fft.dctn(images.numpy(), axes=(2, 3))
    signs = rng.choice([-1, 1], frequencies.shape)
    others = torch.tensor(scipy.fft.idctn(signs * frequencies, axes=(2, 3))).float()
    assert np.corrcoef(images.flatten(), others.flatten())[0, 1] < 0.3
    first, second = (Fingerprints.of(each).tensors() for each in (images, others.flip(0)))
    torch.testing.assert_close(first, second)


def test_a_model_file_knows_its_training_and_validation_images():
    sizes = {"train_size": 40, "val_size": 20, "test_size": 30}
    run = workflows.run(model="linear", epochs=1, **sizes)
    data, path = load_dataset("digits"), run.folder / "model.safetensors"
    record = load_model(path).fingerprints
    assert [record.recognise(split.images).sum() for split in (data.train, data.val)] == [40, 20]
    assert not record.recognise(data.test.images).any()

    tensors, fields = load_tensors(path, "model file", 99)
    tensors["fingerprints/codes"] = tensors["fingerprints/codes"][:, 1:]
    save_tensors(path, tensors, json.dumps(fields))
    with pytest.raises(ValueError, match="record of its training images is damaged"):
        load_model(path)
