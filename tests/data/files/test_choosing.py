"""Which files are the images, what their labels are, and the settings that nothing would read."""

from pathlib import Path

import numpy as np
import pytest
from data.downloads import load, names, offered, refusal, sheet, volume
from data.samples import class_folders, dicom, picture, rows, series

from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.data.layouts.sheets import sheet_images


def outline(rng):
    pixels = np.zeros((16, 16), np.uint8)
    pixels[rng.integers(2, 7) : rng.integers(9, 15), rng.integers(2, 7) : 12] = 255
    return pixels


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{c}/images/n{k}.png", "{c}/masks/n{k}.png"),
        ("{c}/n{k}.png", "{c}/n{k}_gt.png"),
        ("{c}/n{k}.png", "{c}/mask_n{k}.png"),
        ("{c}/{c} ({k}).png", "{c}/{c} ({k})_mask_1.png"),
        ("{c}/n{k}.png", "{c}/n{k}-Umriss.jpg"),
        ("{c}/n{k}/scan.png", "{c}/n{k}/outline.png"),
        ("pictures/{c}/n{k}.png", "drawn/{c}/n{k}.png"),
    ],
)
def test_masks_are_never_images(rng, image, mask):
    for k in range(12):
        picture("set/" + image.format(c="ab"[k % 2], k=k))
    clean = load()
    for k in range(12):
        picture("set/" + mask.format(c="ab"[k % 2], k=k), outline(rng))
    data = load()
    assert (data.digest, len(data.left_out["Masks, so not used"])) == (clean.digest, 12)


def test_drawings_and_a_class_called_seg_are_images(rng):
    for k in range(8):
        picture(f"set/drawn/{k}.png", outline(rng))
        picture(f"set/SEG/{k}.png")
        picture(f"set/LYM/{k}.png")
    assert len(names(load())) == 24


def test_a_sheets_ids_name_images_and_not_their_masks(rng):
    for k in range(12):
        picture(f"set/scans/{k}.png")
        picture(f"set/lungs/{k}.png", outline(rng))
    sheet("set/labels.csv", "id,label", [(k, k % 2) for k in range(12)])
    by_id = load()
    assert by_id.left_out["Masks, so not used"][0] == "lungs/0.png"
    cells = [(f"lungs/{k}.png", f"scans/{k}.png", k % 2) for k in range(12)]
    sheet("set/labels.csv", "region of interest,whole picture,label", cells)
    assert load().digest == by_id.digest


def test_a_study_of_several_sequences_asks_for_the_label_and_the_sequence(rng):
    for who in range(8):
        for kind in "T1w", "T2w", "FLAIR":
            volume(f"set/sub-{who:02}/anat/sub-{who:02}_{kind}.nii.gz")
        volume(f"set/sub-{who:02}/anat/sub-{who:02}_dseg.nii.gz", rng.integers(3, size=(4, 4, 4)))
    assert "look like patients, not classes" in refusal()
    sheet(
        "set/participants.tsv",
        "participant_id,arm",
        [(f"sub-{k:02}", "AB"[k % 2]) for k in range(8)],
    )
    message = refusal()
    assert offered(message, "label_column")[-1] == "arm"
    assert offered(message, "include") == ["*_FLAIR.nii.gz", "*_T1w.nii.gz", "*_T2w.nii.gz", "*"]
    data = load(label_column="arm", include="*_T1w.nii.gz", size=4)
    assert (data.task.classes, {name[-10:] for name in names(data)}) == (("A", "B"), {"T1w.nii.gz"})
    assert len(names(load(label_column="arm", include="*", size=4))) == 24


def test_sequences_in_class_folders_are_asked_about_too():
    for who in range(8):
        for kind in "t1", "t2":
            volume(f"set/{['HGG', 'LGG'][who % 2]}/B_{who}_1/B_{who}_1_{kind}.nii")
    assert offered(refusal(), "include") == ["*_1_t1.nii", "*_1_t2.nii", "*"]


def test_dicom_series_are_chosen_by_their_description(rng):
    for who, k in np.ndindex(6, 2):
        tags = {"SeriesDescription": ["lung 1mm", "soft 5mm"][k], "StudyInstanceUID": f"1.{who}"}
        series(f"set/{who % 2}/S{who}/{10 + who + k}", rng.integers(-999, 400, (2, 4, 4)), **tags)
    assert offered(refusal(size=4), "series") == ["lung 1mm", "soft 5mm"]
    assert len(names(load(size=4, series="LUNG*"))) == 6


def test_two_formats_in_folders_beside_the_sheets(rng):
    for k in range(12):
        picture(f"set/jpeg/train/IM_{k}.jpg")
        dicom(f"set/train/IM_{k}.dcm", rng.integers(256, size=(4, 4), dtype=np.uint8), bits=8)
    sheet("set/truth/answers.csv", "image_name,target", [(f"IM_{k}", k % 2) for k in range(12)])
    assert offered(refusal("set/truth/answers.csv"), "image_folder") == ["set/jpeg", "set/train"]
    data = load("set/truth/answers.csv", image_folder="set/jpeg")
    assert {Path(name).suffix for name in names(data)} == {".jpg"}
    assert load("set/truth/answers.csv", image_folder="../jpeg").digest == data.digest
    pictures, others = offered(refusal(), "include")
    assert load(include=pictures).digest == data.digest != load(include=others).digest


def test_the_column_whose_cells_are_files_is_the_file_column():
    cells = [(f"P_{k}", 11 - k, f"Calc_P_{k}/1.png", f"Calc_P_{k}/2.png", k % 2) for k in range(12)]
    for _, number, whole, cropped, _ in cells:
        picture(f"set/{whole}")
        picture(f"set/{cropped}")
        picture(f"set/other/{number}.png")
    sheet(
        "set/cases.csv",
        "patient_id,density,the full path,x,label",
        [(*c[:3], "", c[4]) for c in cells],
    )
    assert {Path(name).name for name in names(load())} == {"1.png"}
    sheet("set/cases.csv", "patient_id,density,full,cropped,label", cells)
    assert offered(refusal(), "file_column") == ["full", "cropped"]


@pytest.mark.parametrize(
    ("cell", "name"), [("OAS_{:03}", "OAS_{:03}_mpr-1"), ("{}", "IXI{:03}-Guys")]
)
def test_an_id_may_be_a_part_of_the_name(cell, name):
    for k in range(1, 13):
        picture(f"set/{name.format(k)}.png")
    sheet("set/labels.csv", "ID,label", [(cell.format(k), k % 2) for k in range(1, 13)])
    assert rows(load())[f"{name.format(11)}.png"][1] == "1"


def test_a_sheet_without_a_header():
    sheet("set/list.csv", "", [(picture(f"set/{k}.png").name, "ab"[k % 2]) for k in range(12)])
    assert offered(refusal(), "label_column")[-1] == "2"
    assert len(names(load(label_column="2"))) == 12


def test_folders_that_are_parts_of_a_download_do_not_become_classes():
    cells = [(picture(f"set/part_{k // 6}/{k}.png").name, "xy"[k % 2]) for k in range(12)]
    sheet("set/info.csv", "file,outcome", cells)
    message = refusal()
    assert (offered(message, "label_column")[-1], offered(message, "label_folder")) == (
        "outcome",
        ["1"],
    )
    assert load(label_folder=1).task.classes == ("part_0", "part_1")


def test_sheets_about_class_folders_leave_them_classes():
    cells = [(picture(f"set/grade{k % 2}/{k}.png").name, "FM"[k // 6]) for k in range(12)]
    plain = load()
    sheet("set/about.csv", "file,sex", cells)
    sheet("set/classes.csv", "id,class", [(0, "mild"), (1, "severe")])
    assert (load().digest, load().task.classes) == (plain.digest, ("grade0", "grade1"))


def test_a_sheet_of_studies_with_a_sheet_of_splits():
    """The cells are the numbers in the folders' names."""
    studies = [(100 + k // 2, 500 + k, k // 2 % 2) for k in range(20)]
    for who, study, _ in studies:
        picture(f"set/files/p{who}/s{study}/{study * 7:x}.png")
    sheet("set/findings.csv", "subject_id,study_id,label", studies)
    sheet(
        "set/more.csv",
        "study_id,part",
        [(s, "test" if s < 504 else "train") for _, s, _ in studies],
    )
    data = load()
    assert [name[:9] for name in data.test.names] == [
        "p100/s500",
        "p100/s501",
        "p101/s502",
        "p101/s503",
    ]
    assert data.test.labels.tolist() == [0, 0, 1, 1]


def test_classes_inside_the_patients_folders():
    for who, label in np.ndindex(8, 2):
        picture(f"set/{8860 + who}/{label}/x{who}{label}.png")
    assert offered(refusal(), "label_folder") == ["2", "1"]
    data = load(label_folder=2)
    assert (data.task.classes, data.split_by.count("level 1")) == (("0", "1"), 1)


@pytest.fixture
def findings():
    """Each pair of blank, 0, 1 and -1, three times."""
    values = ["", "0.0", "1.0", "-1.0"]
    cells = [(picture(f"set/{k}.png").name, values[k % 4], values[k // 4 % 4]) for k in range(48)]
    sheet("set/labels.csv", "Path,Edema,Mass", cells)
    return {name: own for name, *own in cells}


@pytest.mark.parametrize("blank", ["drop", "negative"])
@pytest.mark.parametrize("uncertain", ["drop", "negative", "positive"])
def test_blank_and_uncertain_labels_follow_their_policy(findings, blank, uncertain):
    meaning = {"drop": None, "negative": 0, "positive": 1}
    value = {"": meaning[blank], "0.0": 0, "1.0": 1, "-1.0": meaning[uncertain]}
    expected = {name: [value[cell] for cell in own] for name, own in findings.items()}
    data = load(label_column="Edema,Mass", blank_labels=blank, uncertain_labels=uncertain)
    found = {name: label for name, (_, label) in rows(data).items()}
    assert found == {name: own for name, own in expected.items() if None not in own}


def test_blank_and_uncertain_labels_are_refused_together(findings):
    for column in "Edema,Mass", "Edema":
        message = refusal(label_column=column)
        assert offered(message, "blank_labels") == ["drop", "negative"]
        assert offered(message, "uncertain_labels")[:3] == ["drop", "negative", "positive"]
    data = load(label_column="Edema", blank_labels="drop", uncertain_labels="keep")
    assert data.task.classes == ("-1", "0", "1")


def test_minus_one_and_one_are_two_classes():
    sheet(
        "set/a.csv",
        "file,label",
        [(picture(f"set/{k}.png").name, k % 2 * 2 - 1) for k in range(12)],
    )
    assert load().task.classes == ("-1", "1")


def test_one_message_names_every_fault_with_its_setting():
    labels = ["flu", "mould"] * 7 + ["odd", "", "unknown", "flu"]
    sheet("set/labels.csv", "file,label", [(f"{k}.png", label) for k, label in enumerate(labels)])
    for k in range(17):
        picture(f"set/{k}.png")
    lines = refusal(patient_column="who", channel_axis="last").splitlines()
    named = [
        "`channel_axis`",
        "`missing_files='drop'`",
        "`blank_labels='drop'`",
        "`uncertain_labels='drop'`",
        "`patient_column='who'`",
        "`rare_classes='drop'`",
    ]
    assert [each in line for each, line in zip(named, lines, strict=True)] == [True] * 6
    policies = ["missing_files", "blank_labels", "uncertain_labels", "rare_classes"]
    data = load(**dict.fromkeys(policies, "drop"))
    assert {name: label for name, (_, label) in rows(data).items()} == {
        f"{k}.png": labels[k] for k in range(14)
    }
    assert [len(left_out) for left_out in data.left_out.values()] == [1, 1, 1, 1]


def test_a_class_of_too_few_patients_can_be_dropped():
    cells = [(picture(f"set/{k}.png").name, "bca"[min(k // 6, 2)], min(k, 12)) for k in range(18)]
    sheet("set/labels.csv", "file,label,patient", cells)
    assert "`rare_classes='drop'`" in refusal()
    found = {name: label for name, (_, label) in rows(load(rare_classes="drop")).items()}
    assert found == {name: label for name, label, _ in cells[:12]}


def test_a_remark_in_one_cell_does_not_make_several_labels():
    cells = [(picture(f"set/{k}.png").name, ["benign", "malignant"][k % 2]) for k in range(14)]
    sheet("set/labels.csv", "file,label", [*cells[:-1], ("13.png", "malignant; ask again")])
    assert "'malignant; ask again' has 1 training example" in refusal()
    assert not load(rare_classes="drop").task.multilabel


@pytest.mark.parametrize("value", [lambda k: f"{10 + k * 0.37:.2f}", lambda k: 40 + k])
def test_measurements_are_not_classes(value):
    sheet("set/a.csv", "file,size", [(picture(f"set/{k}.png").name, value(k)) for k in range(14)])
    assert refusal(label_column="size").startswith("The labels are measurements, not classes")


@pytest.mark.parametrize(
    ("dataset", "setting", "value"),
    [
        ("set", "label_column", "a"),
        ("set", "missing_files", "drop"),
        ("set", "blank_labels", "drop"),
        ("set", "split_column", "a"),
        ("set", "split_names", "a=test"),
        ("set", "series", "T1"),
        ("set", "channel_axis", "last"),
        ("set.csv", "label_folder", 1),
        ("set.npz", "file_column", "a"),
        ("set.npz", "include", "a"),
        ("set.npz", "patient_pattern", "a"),
        ("set.npz", "patient_column", "a"),
        ("set.npz", "split_seed", 1),
        ("digits", "label_column", "a"),
        ("digits", "patient_folder", 1),
    ],
)
def test_a_setting_that_the_dataset_does_not_read_is_refused(rng, dataset, setting, value):
    sheet("set.csv", "file,label", [(path, path.parent.name) for path in class_folders("set")])
    arrays = {"images": rng.random((4, 6, 6)), "labels": np.arange(4) % 2}
    np.savez(
        "set.npz", **{f"{s}_{k}": v for s in ("train", "val", "test") for k, v in arrays.items()}
    )
    assert f"`{setting}" in refusal(dataset, **{setting: value})


def test_a_sheets_images_are_listed_in_its_order_without_labels():
    files = [picture(f"set/images/{k}.png") for k in (2, 0, 1)]
    sheet("set/new.csv", "scan", [[file.stem] for file in files] + [["9"]])
    settings = DataSettings(missing_files="drop")
    found, notes = sheet_images(Path("set/new.csv"), settings, volumes=False)
    assert (found, notes) == (files, ["No image was found for 1 row: '9' (line 5)."])
