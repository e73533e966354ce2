from dataclasses import replace

import numpy as np
import pytest
import torch
from data.downloads import load, sheet
from data.samples import class_folders, picture, series

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_images, load_labelled, read_columns


def labelled(dataset, steps, split=None, relabel=lambda labels: labels):
    return load_labelled(DataSettings(dataset=dataset), steps, relabel, split=split)


@pytest.fixture
def steps():
    class_folders("training")
    return load("training", size=6, normalisation="standard").preprocessing


def test_a_sheet_gives_its_patients_and_other_columns_with_the_models_pixels(steps):
    paths = [picture(f"site/{k}.png") for k in range(6)]
    rows = [[k, "benign", f"P{k // 2}", "FM"[k // 4]] for k in range(6)]
    sheet("site/labels.csv", "file,label,patient,sex", rows)
    found = labelled("site", steps)
    assert (found.split, found.names) == ("all", [f"{k}.png" for k in range(6)])
    assert found.patients == ["P0", "P0", "P1", "P1", "P2", "P2"]
    assert found.columns["sex"] == list("FFFFMM")
    assert torch.equal(found.images, load_images(paths, steps)[1])
    assert read_columns(DataSettings(dataset="site"))["sex"]["4.png"] == "M"


def test_groups_that_only_may_be_patients_get_a_note(steps):
    for k in range(60):
        picture(f"site/{k}.png")
    rows = [[k, "ab"[k % 2], "q" * (1 + k // 3)] for k in range(60)]
    sheet("site/labels.csv", "file,label,who", rows)
    found = labelled("site", steps)
    assert len(set(found.patients)) == 60
    assert "`patient_column='who'` if they are" in found.notes[-1]


def test_a_model_of_pictures_gets_each_dicom_slice(rng):
    for k in range(6):
        series(f"ct/{'ab'[k % 2]}/{k}", rng.normal(0, 300, (3, 4, 4)), PatientID=f"P{k}")
    found = labelled("ct", load("ct", size="4x4").preprocessing)
    assert (found.images.shape, len(set(found.patients))) == ((18, 1, 4, 4), 6)


def test_the_test_split_is_taken_unless_another_is_named(rng):
    images, labels = rng.integers(256, size=(30, 6, 6), dtype=np.uint8), np.arange(30) % 2
    split = np.where(np.arange(30) % 3, "train", "test")
    np.savez("set.npz", images=images, labels=labels, split=split, site=np.arange(30) // 15)
    data = load("set.npz")
    found = labelled("set.npz", data.preprocessing)
    assert (found.split, found.names) == ("test", data.test.names)
    assert torch.equal(found.images, data.test.images)
    assert torch.equal(found.labels, data.test.labels)
    assert found.columns == {"site": list("0000011111")}
    assert len(labelled("set.npz", data.preprocessing, "all").images) == 30
    with pytest.raises(InputError, match="no val split"):
        labelled("set.npz", data.preprocessing, "val")


def test_labels_are_put_in_the_models_terms_before_any_image_is_read(steps):
    paths = class_folders("site")
    swapped = labelled("site", steps, relabel=lambda own: replace(own, values=1 - own.values))
    assert swapped.labels.tolist() == [1] * 6 + [0] * 6

    def refuse(labels):
        raise InputError("Other classes.")

    paths[0].write_text("never opened")
    with pytest.raises(InputError, match=r"^Other classes\.$"):
        labelled("site", steps, relabel=refuse)
