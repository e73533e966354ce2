import numpy as np
import pytest
import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset

SPLITS = "train", "val", "test"


def study(rng, patients=(20, 10), name="study.npz", dtype=np.uint8):
    """One to four images of each patient, with this many patients in each class."""
    ill = np.repeat(np.arange(len(patients)), patients)
    owners = np.repeat(np.arange(len(ill)), rng.integers(1, 5, len(ill)))
    images = rng.integers(256, size=(len(owners), 8, 8)).astype(dtype)
    arrays = {"images": images, "labels": ill[owners], "patient_id": owners}
    np.savez(name, **arrays)
    return arrays


def load(dataset="study.npz", **settings):
    return load_dataset(DataSettings.checked({"dataset": dataset, **settings}))


def given_splits(rng):
    sizes = {"train": 40, "val": 8, "test": 12}
    images = {
        f"{s}_images": rng.integers(256, size=(n, 8, 8), dtype="u1") for s, n in sizes.items()
    }
    np.savez("study.npz", **images, **{f"{s}_labels": np.arange(n) % 2 for s, n in sizes.items()})


def held_out(data):
    return [name for fold in data.folds for name in fold.test.names]


@pytest.mark.parametrize(("patients", "folds"), [((20, 10), 5), ((4, 4), 2), ((9, 3, 3), 3)])
def test_each_image_is_tested_once_and_no_patient_is_in_two_splits(rng, patients, folds):
    count = len(study(rng, patients)["labels"])
    data = load(folds=folds)
    assert len(data.folds) == folds
    assert len(held_out(data)) == len(set(held_out(data))) == count
    for fold in data.folds:
        people = [set(fold.origins[split].patients) for split in SPLITS]
        assert sum(map(len, people)) == len(set.union(*people)) == sum(patients)
        assert len(fold.val.labels)
        assert len(fold.train.labels.unique()) == len(fold.test.labels.unique()) == len(patients)
        assert not fold.leaks


def test_near_copies_stay_in_one_fold(rng):
    originals = np.kron(rng.integers(30, 220, size=(30, 7, 7)), np.ones((4, 4)))
    images = np.concatenate([originals, originals + rng.integers(-2, 3, originals.shape)])
    np.savez("study.npz", images=images.astype("u1"), labels=np.arange(60) % 2)
    for fold in load(folds=5).folds:
        rows = [int(name.rpartition("[")[2][:-1]) for name in fold.test.names]
        assert sorted(rows) == sorted((row + 30) % 60 for row in rows)


def test_a_folds_test_patients_do_not_reach_its_pixel_scale(rng):
    arrays = study(rng, dtype=np.float32)
    before = load(folds=3, normalisation="standard").folds[1]
    is_tested = np.isin(arrays["patient_id"].astype(str), before.origins["test"].patients)
    arrays["images"][is_tested] *= 1.5
    np.savez("study.npz", **arrays)
    first, after, _ = load(folds=3, normalisation="standard").folds
    assert after.test.names == before.test.names
    assert (after.preprocessing.centre, after.preprocessing.spread) == (
        before.preprocessing.centre,
        before.preprocessing.spread,
    )
    assert torch.equal(after.train.images, before.train.images)
    assert first.preprocessing.centre > after.preprocessing.centre + 10


def test_one_fold_alone_is_the_same_as_among_the_others(rng):
    study(rng)
    whole = load(folds=3)
    for number, fold in enumerate(whole.folds, 1):
        alone = load(folds=3, fold=number)
        assert alone.folds is None
        assert alone.digest == fold.digest != whole.digest
        assert torch.equal(alone.test.images, fold.test.images)
    assert torch.equal(whole.test.images, whole.folds[0].test.images)
    assert held_out(load(folds=3, split_seed=1)) != held_out(whole)


def test_given_splits_are_replaced_and_it_is_said(rng):
    given_splits(rng)
    data = load(folds=3)
    assert len(held_out(data)) == 60
    assert "in 3 folds in place of the dataset's own splits" in data.split_by
    assert "The folds replace the dataset's own splits" in data.notes[0]
    assert "No patients are known" in data.notes[1]


def test_the_given_test_split_can_be_kept_out(rng):
    given_splits(rng)
    data = load(folds=3, keep_test=True)
    assert len(held_out(data)) == 48
    used = {name for fold in data.folds for s in SPLITS for name in getattr(fold, s).names}
    assert not any(name.startswith("test") for name in used)
    assert "The 12 images of the dataset's own test split are in no fold" in data.notes[0]
    assert not data.left_out


def test_several_labels_are_dealt_too(rng):
    labels = (rng.random((40, 3)) < [0.5, 0.3, 0.2]).astype(int)
    labels[:4, 2] = 1
    np.savez("study.npz", images=rng.integers(256, size=(40, 8, 8), dtype="u1"), labels=labels)
    assert len(set(held_out(load(folds=4)))) == 40


def test_a_class_too_rare_for_the_folds_can_be_dropped(rng):
    study(rng, (10, 10, 4))
    assert load(folds=5, rare_classes="drop").task.classes == ("0", "1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 4}, r"class '1' has .* `folds=4` needs 4 patients in each class"),
        ({"folds": 2}, r"`folds=2` needs 4 patients in each class"),
        ({"folds": 1}, "folds: Input should be greater than or equal to 2"),
        ({"fold": 1}, "`fold` needs `folds` too"),
        ({"keep_test": True}, "`keep_test` needs `folds` too"),
        ({"folds": 3, "fold": 4}, "one of 1 to 3, got 4"),
        ({"folds": 3, "test_size": 5}, "leave out `test_size`"),
        ({"folds": 3, "keep_test": True}, "has no test split for `keep_test`"),
        ({"folds": 3, "train_size": 500}, r"Fold 1 of study.npz has \d+ images for train"),
    ],
)
def test_what_cannot_be_dealt_gets_one_message(rng, settings, message):
    study(rng, (20, 3))
    with pytest.raises(InputError, match=message) as error:
        load(**settings)
    assert "\n" not in str(error.value)
