"""A split that comes with a dataset is never replaced."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from data.downloads import load, names, offered, refusal, sheet
from data.samples import picture

from qiskit_qccnn.data import load_images

FILES = [f"{700 + k // 2:05}_{k % 2:03}.png" for k in range(32)]
TRAIN, TEST = FILES[:22], FILES[22:]


def rows(files, *columns):
    return [
        (name, FILES.index(name) // 2 % 2, *cells)
        for name, *cells in zip(files, *columns, strict=True)
    ]


@pytest.fixture
def images():
    for name in FILES:
        picture(f"set/part1/images/{name}")
    sheet("set/entries.csv", "file,label", rows(FILES))


@pytest.mark.parametrize(
    ("column", "train", "test"),
    [
        ("usage", "train", "test"),
        ("Gruppe", "Training set", "HOLD-OUT"),
        ("x", "TR", "TE"),
        ("phase", "train_val", "eval"),
        ("note", "", "testing"),
        ("is_test", "0", "1"),
        ("isTrain", "TRUE", "FALSE"),
    ],
)
def test_a_column_of_any_name(images, column, train, test):
    sheet("set/entries.csv", f"file,label,{column}", rows(FILES, [train] * 22 + [test] * 10))
    data = load()
    assert (data.test.names, len(names(data))) == (TEST, 32)
    assert data.split_by.startswith(f"the dataset's own splits (the column {column!r}); val by")


def test_values_that_could_mean_anything_are_asked_about(images):
    sheet("set/entries.csv", "file,label,partition", rows(FILES, [0] * 18 + [1] * 4 + [2] * 10))
    assert "`split_names" in refusal()
    data = load(split_names="2=test,1=drop,*=train")
    assert (data.test.names, len(names(data))) == (TEST, 28)


def test_folds_are_used_when_asked_for(images):
    sheet("set/entries.csv", "file,label,fold", rows(FILES, [k // 11 for k in range(32)]))
    assert "`split_column" in load().notes[0]
    assert load(split_column="fold", split_names="2=test,*=train").test.names == TEST


def test_two_columns_that_differ_are_asked_about(images):
    first = ["train"] * 22 + ["test"] * 10
    sheet("set/entries.csv", "file,label,a,b", rows(FILES, first, first[::-1]))
    assert offered(refusal(), "split_column") == ["a", "b"]
    assert load(split_column="a").test.names == TEST


LISTS = {
    "names": {"train_val_list.txt": "\n".join(TRAIN), "test_list.txt": "\n".join(TEST)},
    "only the test": {"splits/testset.lst": "\r\n".join(name[:-4] for name in TEST)},
    "paths and labels": {"test.txt": "".join(f"images\\{name} 1\n" for name in TEST)},
    "patients": {"test_ids.txt": "\n".join(str(700 + who) for who in range(11, 16))},
    "a bare csv": {"holdout.csv": "\n".join(name[:-4] for name in TEST)},
    "json": {"splits.json": json.dumps({"training": TRAIN, "test": TEST})},
    "a second sheet": {
        "official.csv": "id,set\n"
        + "".join(f"{n},{'test' if n in TEST else 'train'}\n" for n in FILES)
    },
}


@pytest.mark.parametrize("how", LISTS)
def test_lists(images, how):
    for name, text in LISTS[how].items():
        Path("set", name).parent.mkdir(exist_ok=True)
        Path("set", name).write_text(text)
    for dataset in "set", "set/entries.csv":
        data = load(dataset)
        assert (data.test.names, len(names(data))) == (TEST, 32)


def test_images_in_no_list_are_left_out_and_those_in_two_refused(images):
    Path("set/train.txt").write_text("\n".join(TRAIN[2:]))
    Path("set/test.txt").write_text("\n".join(TEST))
    assert load().left_out == {"In no given split, so not used": TRAIN[:2]}
    Path("set/train.txt").write_text("\n".join(FILES[:23]))
    assert f"in the test split and in another: part1/images/{TEST[0]}" in refusal()


def test_lists_beside_class_folders():
    for k, name in enumerate(FILES):
        picture(f"set/{'ab'[k // 2 % 2]}/{name}")
    Path("set/lists").mkdir()
    Path("set/lists/test.txt").write_text("\n".join(TEST))
    assert sorted(Path(name).name for name in load().test.names) == TEST


def test_a_sheet_or_worksheet_for_each_split(images):
    Path("set/entries.csv").unlink()
    sheet("set/cases_train.csv", "file,label", rows(TRAIN))
    sheet("set/cases_test.csv", "label,file", [row[::-1] for row in rows(TEST)])
    assert load().test.names == load("set/cases_train.csv").test.names == TEST
    assert sorted(names(load("set/cases_train.csv", exclude="cases_test.csv"))) == TRAIN

    book = openpyxl.Workbook()
    for title, files in ("Training", TRAIN), ("Test", TEST):
        worksheet = book.create_sheet(title)
        for row in [("file", "label"), *rows(files)]:
            worksheet.append(row)
    book.save("set/book.xlsx")
    assert load("set/book.xlsx", exclude="*.csv").test.names == TEST


def test_a_competitions_unlabelled_test_sheet_is_no_split(images):
    Path("set/entries.csv").unlink()
    sheet("set/train.csv", "file,label", rows(TRAIN))
    sheet("set/test.csv", "file", [[name] for name in TEST])
    sheet("set/sample_submission.csv", "file,label", [(name, 0) for name in TEST])
    for dataset in "set", "set/train.csv":
        assert sorted(names(load(dataset))) == TRAIN


def test_our_own_results_are_no_split(images, command):
    before = load().digest
    assert command("run", "--dataset", "set", "--size", 4, "--epochs", 1, "--out", "set/r")[0] == 0
    Path("set/test.csv").write_bytes(Path("set/r/test_predictions.csv").read_bytes())
    assert (load("set/entries.csv").digest, load().notes) == (before, load("set/entries.csv").notes)
    assert "own splits" not in load("set/entries.csv").split_by


@pytest.mark.parametrize(
    "layout",
    [
        "a. {split}ing Set/{label}/{name}",
        "download/seg_{split}/seg_{split}/{label}/{name}",
        "{label}/{split}/{name}",
        "{label}/{split}_{name}",
    ],
)
def test_folders_and_file_names(layout):
    for name, label in rows(FILES):
        split = "test" if name in TEST else "train"
        picture("set/" + layout.format(split=split, label="ab"[label], name=name))
    data = load()
    assert (sorted(name[-13:] for name in data.test.names), data.task.classes) == (TEST, ("a", "b"))


@pytest.mark.parametrize(
    ("images_key", "labels_key", "splits"),
    [
        ("{}_images", "{}_labels", "train valid test"),
        ("x_{}", "y_{}", "train val test"),
        ("{}X", "{}Y", "training validation testing"),
        ("X{}", "y{}", "train dev test"),
        ("scans_{}", "diagnoses_{}", "tr va te"),
    ],
)
def test_any_usual_spelling_in_an_npz(rng, images_key, labels_key, splits):
    content = {}
    for count, split in zip((12, 4, 6), splits.split(), strict=True):
        content[images_key.format(split)] = rng.integers(256, size=(count, 6, 6), dtype=np.uint8)
        content[labels_key.format(split)] = np.arange(count) % 2
    np.savez("set.npz", **content)
    data = load("set.npz")
    assert [len(data.train.names), len(data.val.names), len(data.test.names)] == [12, 4, 6]
    assert load_images("set.npz", data.preprocessing)[1].equal(data.test.images)


@pytest.mark.parametrize(
    "marks",
    [
        {"which": np.array(["train"] * 14 + ["test"] * 6)},
        {"test_mask": np.arange(20) >= 14},
        {"train_idx": np.arange(14), "test_idx": np.arange(14, 20)},
    ],
)
def test_an_array_that_marks_the_splits(rng, marks):
    images = rng.integers(256, size=(20, 6, 6), dtype=np.uint8)
    np.savez("set.npz", images=images, labels=np.arange(20) % 2, **marks)
    assert load("set.npz").test.names == [f"images[{k}]" for k in range(14, 20)]
