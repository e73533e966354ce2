import os
import shutil
from pathlib import Path

import medmnist
import numpy as np
import pytest
import torch
from data.samples import SPLITS, rows
from numpy.testing import assert_allclose

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset, load_images
from qiskit_qccnn.evaluation.scores import loss


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """Stands in for MedMNIST's download, which breaks off unless ``source.npz`` exists."""
    calls = []

    def download(self):
        calls.append(target := Path(self.root, f"{self.flag}{self.size_flag}.npz"))
        target.write_text("half a file")
        if not Path("source.npz").exists():
            raise RuntimeError("Automatic download failed!")
        shutil.copy("source.npz", target)

    monkeypatch.setattr(medmnist.dataset.MedMNIST, "download", download)
    monkeypatch.delenv("QCCNN_DATA_DIR", raising=False)
    return calls


@pytest.fixture
def npz(rng):
    def write(path="set.npz", shape=(6, 6), labels=None, **changes):
        labels = np.arange(12)[:, None] % 2 if labels is None else labels
        content = {}
        for split in SPLITS:
            content[f"{split}_images"] = rng.integers(
                256, size=(len(labels), *shape), dtype=np.uint8
            )
            content[f"{split}_labels"] = labels
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{k: v for k, v in (content | changes).items() if v is not None})
        return content

    return write


@pytest.mark.parametrize(
    ("shape", "colour", "expected"),
    [
        ((6, 8), False, (1, 6, 8)),
        ((6, 8), True, (3, 6, 8)),
        ((6, 8, 1), False, (1, 6, 8)),
        ((6, 8, 3), False, (1, 6, 8)),
        ((6, 8, 3), True, (3, 6, 8)),
        ((3, 6, 8), True, (3, 6, 8)),
        ((5, 6, 8), False, (1, 5, 6, 8)),
        ((1, 5, 6, 8), False, (1, 5, 6, 8)),
    ],
)
def test_each_layout_trains_and_predicts_on_the_same_input(npz, shape, colour, expected):
    content = npz(shape=shape)
    data = load_dataset(DataSettings(dataset="set.npz", colour=colour))
    assert data.test.images.shape == (12, *expected)
    before = content["test_images"].copy()
    for source in "set.npz", content["test_images"]:
        assert torch.equal(load_images(source, data.preprocessing)[1], data.test.images)
    assert np.array_equal(before, content["test_images"])


def test_pixels_reach_the_model_between_minus_one_and_one(npz):
    content = npz()
    data = load_dataset("set.npz")
    assert_allclose(data.val.images[:, 0], content["val_images"] / 127.5 - 1, atol=1e-6)
    with pytest.raises(InputError, match="uint8"):
        load_images(content["val_images"] / 255, data.preprocessing)
    with pytest.raises(InputError, match="looks like one image"):
        load_images(np.zeros((6, 6, 3), np.uint8), data.preprocessing)


def test_fourteen_columns_are_several_labels_and_one_is_a_class(npz, rng):
    npz("many.npz", labels=rng.integers(2, size=(12, 14)))
    npz("one.npz", labels=np.arange(12)[:, None] % 3)
    npz("hot.npz", labels=np.eye(3)[np.arange(12) % 3])
    many, one, hot = map(load_dataset, ["many.npz", "one.npz", "hot.npz"])
    assert (many.task.multilabel, one.task.multilabel) == (True, False)
    assert one.train.labels.tolist() == hot.train.labels.tolist() == [0, 1, 2] * 4
    assert loss(torch.zeros(12, 14), many.train.labels, many.task) == pytest.approx(np.log(2))
    assert loss(torch.zeros(12, 3), one.train.labels, one.task) == pytest.approx(np.log(3))


def test_a_file_without_splits_and_with_text_labels(rng):
    labels = np.array(["Sick", "well"] * 10)
    np.savez("set.npz", images=rng.normal(size=(20, 6, 6)), labels=labels)
    data = load_dataset("set.npz")
    assert [rows(data)[f"train[{k}]"][1] for k in range(20)] == labels.tolist()
    assert data.task.positive == 0


def test_the_encoding_papers_subset(npz):
    npz(shape=(5, 5), labels=np.arange(2200) % 11)
    data = load_dataset(DataSettings(dataset="set.npz", train_size=1000, val_size=600))
    assert [len(getattr(data, split).labels) for split in SPLITS] == [1000, 600, 2200]
    assert set(data.train.labels.bincount().tolist()) == {90, 91}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_images": None, "train_labels": None}, "must hold train_images"),
        ({"val_labels": None}, "val_labels"),
        ({"val_labels": np.zeros(5)}, "val has 12 images, but labels of shape"),
        ({"val_labels": np.full(12, np.nan)}, "without NaN"),
        ({"val_labels": np.array(["a", ""] * 6)}, r"val_labels\[1\] is empty"),
        ({"val_labels": np.array([{}] * 12)}, "Cannot read set.npz"),
        ({f"{split}_images": np.full((12, 6, 6), np.nan) for split in SPLITS}, "images holds NaN"),
        ({"val_images": np.zeros((12, 36))}, "must be shaped"),
        ({"val_images": np.zeros((12, 6, 6, 4))}, "RGBA"),
        ({"val_images": np.zeros((12, 7, 7), np.uint8)}, "splits differ"),
    ],
)
def test_a_fault_is_named(npz, changes, message):
    npz(**changes)
    with pytest.raises(InputError, match=message):
        load_dataset("set.npz")


def test_a_file_cut_short_or_too_large_is_named(npz, monkeypatch):
    npz()
    monkeypatch.setattr("qiskit_qccnn.data.formats.arrays.MAX_WHOLE_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more than"):
        load_dataset("set.npz")
    os.truncate("set.npz", 500)
    with pytest.raises(InputError, match=r"Cannot read set\.npz"):
        load_dataset("set.npz")


@pytest.mark.parametrize("name", ["breastmnist", "breastmnist_64"])
def test_a_name_is_looked_for_in_the_data_folder(npz, monkeypatch, downloads, name):
    npz(f"store/{name}.npz")
    monkeypatch.setenv("QCCNN_DATA_DIR", "store")
    task = load_dataset(name.title()).task
    assert (task.classes, task.positive) == (("malignant", "normal, benign"), 0)
    assert not downloads


def test_other_names_are_files_in_the_data_folder_or_local_folders(npz, monkeypatch):
    npz("store/mymnist.npz")
    monkeypatch.setenv("QCCNN_DATA_DIR", "store")
    assert load_dataset("mymnist").task.classes == ("0", "1")
    with pytest.raises(InputError, match="Did you mean 'breastmnist'"):
        load_dataset("brestmnist")


def test_a_download_happens_once(npz, downloads):
    npz("source.npz")
    assert load_dataset("pneumoniamnist").digest == load_dataset("pneumoniamnist").digest
    assert len(downloads) == 1


def test_a_failed_download_says_which_file_to_put_where(command):
    code, _, err = command("run", "--dataset", "organamnist")
    home = Path.home() / ".medmnist"
    assert code == 1
    for part in "organamnist.npz", medmnist.INFO["organamnist"]["url"], str(home), "QCCNN_DATA_DIR":
        assert part in err
    assert not list(home.iterdir())
