import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from data.downloads import sheet
from data.samples import SPLITS, class_folders, dicom, picture, raw, rows, series, splits_of
from numpy.testing import assert_allclose

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset, load_images


def load(dataset="set", **settings):
    return load_dataset(DataSettings(dataset=dataset, **settings))


@pytest.mark.parametrize(
    "subset", [{}, {"train_size": 20}, {"train_size": 2, "val_size": 2, "test_size": 2}]
)
def test_each_image_keeps_its_name_and_class(subset):
    for k in range(40):
        picture(f"set/{'ab'[k % 2]}/{k}.png", np.full((5, 5), 6 * k, np.uint8))
    data = load(**subset)
    for name, pixels in raw(data).items():
        assert_allclose(pixels, np.full((1, 28, 28), 6 * int(Path(name).stem)), atol=1e-3)
        assert rows(data)[name][1] == name[0]
    for split, count in zip(SPLITS, (28, 6, 6), strict=True):
        half = subset.get(f"{split}_size", count) // 2
        assert getattr(data, split).labels.bincount().tolist() == [half, half]


def test_splits_are_stratified_and_follow_only_their_seed():
    class_folders("set", ["common"], 60)
    class_folders("set", ["rare"], 20)
    first = rows(load())
    assert Counter(label for split, label in first.values() if split == "test") == {
        "common": 9,
        "rare": 3,
    }
    assert first == rows(load(size=8)) != rows(load(split_seed=1))


def test_given_splits_are_kept_and_validation_comes_from_training():
    class_folders("set/Training", ["NORMAL", "PNEUMONIA"])
    class_folders("set/test", ["normal", "pneumonia"], 2)
    data = load()
    assert splits_of(data, lambda name: name[:4]) == {"Trai": {"train", "val"}, "test": {"test"}}
    assert data.task.classes == ("NORMAL", "PNEUMONIA")


def test_clutter_is_harmless_and_other_files_are_named():
    class_folders("set")
    clean = load()
    for name in ".DS_Store __MACOSX/benign/b0.png benign/._b0.png benign/Thumbs.db".split():
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).write_text("clutter")
    assert (load().digest, load().notes) == (clean.digest, ())
    Path("set/benign/scan.webp").touch()
    Path("set/sources.csv").write_text("hospital,year\nA,2020")
    picture("set/benign/b0_mask.png")
    assert load().digest == clean.digest
    assert load().notes == (
        "Not used: sources.csv, benign/scan.webp.",
        "Masks, so not used: benign/b0_mask.png.",
    )


@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        ("{label}/id{patient}/{k}.png", {}),
        ("{label}/Patient_{patient}_view{k}.png", {}),
        ("{label}/BACTERIA-{patient}-000{k}.png", {}),
        ("{label}/x{k}_{patient}.png", {"patient_pattern": r"_(\d+)"}),
        ("{label}/{k}x{patient}.dcm", {}),
    ],
)
def test_a_patient_stays_in_one_split(rng, layout, settings):
    owner = {}
    for patient, k in np.ndindex(12, 4):
        name = layout.format(label="ab"[(patient + (k == 3)) % 2], patient=patient, k=k)
        owner[name] = patient
        if name.endswith("dcm"):
            dicom(
                f"set/{name}",
                rng.integers(256, size=(4, 4), dtype=np.uint8),
                bits=8,
                PatientID=f"P{patient}",
            )
        else:
            picture(f"set/{name}")
    assert [len(splits) for splits in splits_of(load(**settings), owner.get).values()] == [1] * 12


def test_copies_of_an_image_stay_in_one_split():
    for path in class_folders("set", count=10):
        shutil.copy(path, f"{path}.png")
    assert {len(s) for s in splits_of(load(), lambda name: name.split(".")[0]).values()} == {1}


def test_an_image_or_patient_in_two_given_splits_is_reported():
    for split, label, k in np.ndindex(3, 2, 2):
        picture(f"set/{SPLITS[split]}/{label}/p{split}{label}{k}/scan.png")
    shutil.copy("set/train/0/p000/scan.png", "set/test/0/p200/copy.png")
    picture("set/val/1/p011/later.png")
    notes = " ".join(load().notes)
    assert (
        "1 image is in both train and test, which flatters the test scores: test/0/p200/copy"
        in notes
    )
    assert "1 patient is in both train and val, which flatters the val scores: p011" in notes


def test_dicom_folders_are_volumes_unless_the_size_is_flat(rng):
    for k in range(6):
        series(f"set/{k % 2}/scan{k}", rng.integers(-999, 400, (3, 4, 4)), PatientID=f"P{k}")
    assert load(size=4).train.images.shape == (2, 1, 4, 4, 4)
    slices = load(size="4x4")
    assert slices.train.images.shape == (6, 1, 4, 4)
    assert {len(s) for s in splits_of(slices, lambda name: Path(name).parent).values()} == {1}
    assert len(load_images("set/0/scan0", slices.preprocessing)[0]) == 3
    assert len(load_images("set/0/scan0", load(size=4).preprocessing)[0]) == 1


def test_normalisation_is_fitted_to_training_alone():
    class_folders("set/train")
    class_folders("set/test", count=1)
    before = load(normalisation="standard")
    assert_allclose(torch.std_mean(before.train.images, correction=0), (1, 0), atol=1e-5)
    picture("set/test/benign/white.png", np.full((8, 8), 255, np.uint8))
    after = load(normalisation="standard")
    assert after.preprocessing == before.preprocessing
    assert after.digest != before.digest


def test_unit_normalisation_divides_by_255_and_colour_repeats_grey():
    for k in range(8):
        picture(
            f"set/{k % 2}/{k}.png", np.full((9, 7, 3) if k < 4 else (5, 6), 20 + 30 * k, np.uint8)
        )
    data = load(size=128, colour=True, normalisation="unit")
    for name, image in zip(data.train.names, data.train.images, strict=True):
        expected = (20 + 30 * int(Path(name).stem)) / 255
        assert_allclose(image, np.full((3, 128, 128), expected), atol=1e-5)


def test_twelve_bits_stored_as_sixteen_fill_the_range(rng):
    for k in range(8):
        picture(f"set/{k % 2}/{k}.png", rng.integers(4096, size=(8, 8), dtype=np.uint16))
    assert_allclose(load().train.images.aminmax(), (-1, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("set/benign/b3.png").write_text("no"), "Cannot read set/benign/b3.png"),
        (lambda: Path("set/benign/gone.png").symlink_to("nowhere"), "gone.png"),
        (lambda: picture("set/rare/a.png"), "'rare' has 1 training example, and needs 3"),
        (lambda: Path("set/empty").mkdir(), "set/empty holds no images"),
        (lambda: shutil.rmtree("set/benign"), "needs two classes"),
        (lambda: picture("set/train/a.png"), "a.png has no class"),
    ],
)
def test_a_fault_is_one_line_that_names_it(command, spoil, message):
    class_folders("set")
    spoil()
    code, out, err = command("run", "--dataset", "set")
    assert (code, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 5000}, "1024"),
        ({"size": "4x4x4"}, "one number or 2"),
        ({"spacing": 1}, "only to NIfTI"),
        ({"window": "lungs"}, "Did you mean 'lung'"),
        ({"window": "300,400"}, "equal after the window"),
        ({"train_size": 100}, "8 images for train, fewer than `train_size=100`"),
        ({"patient_pattern": "z"}, "does not match"),
        ({"file_column": "a"}, "no use for `file_column"),
        ({"positive_class": "bening"}, "Did you mean 'benign'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    class_folders("set")
    with pytest.raises(InputError, match=message):
        load_dataset(DataSettings.checked({"dataset": "set", **settings}))


def test_progress_goes_to_standard_error(capsys):
    class_folders("set")
    load_dataset("set", progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err


@pytest.mark.parametrize(
    "layout", ["{name}", "{split}/{name}", "{name}/{split}", "download/{name}/scan{k}"]
)
@pytest.mark.parametrize("classes", [("invalid", "valid"), ("control", "test"), ("car", "train")])
def test_a_class_may_be_named_like_a_split(layout, classes):
    expected = {}
    for k in range(24):
        name, split = classes[k % 2], SPLITS[k % 3]
        picture(f"set/{layout.format(name=name, split=split, k=k)}/{k}.png")
        expected[f"{k}.png"] = split, name
    data = load()
    found = {name.rpartition("/")[2]: row for name, row in rows(data).items()}
    assert data.task.classes == classes
    if "split" in layout:
        assert found == expected
    else:
        assert [len(split.names) for split in (data.train, data.val, data.test)] == [16, 4, 4]
    assert any("taken for classes" in note for note in data.notes)


def test_a_third_folder_called_test_is_a_class_only_if_the_user_says_so():
    class_folders("set", ("benign", "malignant", "test"))
    with pytest.raises(InputError, match="If test is a class, give `label_folder=1`"):
        load()
    data = load(label_folder=1)
    assert sorted(data.test.labels.tolist()) == [0, 1, 2]


def test_a_sheets_class_folder_is_no_split():
    paths = class_folders("set", ("invalid", "valid"))
    sheet("set/labels.csv", "file,label", [[path.name, path.parent.name] for path in paths])
    assert sorted(load("set/labels.csv").val.labels.tolist()) == [0, 1]
