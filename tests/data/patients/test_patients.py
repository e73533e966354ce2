"""Patients are found by evidence, under any name and in any place."""

import re
from pathlib import Path

import numpy as np
import pytest
from data.downloads import assert_apart, load, offered, refusal, sheet
from data.random_layouts import SIDE, parted_patients, random_layout
from data.samples import class_folders, dicom, picture

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.data.cases.groups import NONE, grouped, joined
from qiskit_qccnn.data.patients.path_clues import path_clues

SICK = np.random.default_rng(1).permutation(24) % 2
"""The random label of each of 24 patients."""


def test_random_layouts_keep_their_patients_apart_and_mostly_need_no_flag():
    loaded = 0
    for seed in range(36):
        layout = random_layout(f"set{seed}", seed, has_patients=True)
        try:
            data = load(layout.dataset, size=SIDE)
        except InputError as error:
            refused = str(error)
        else:
            loaded += 1
            assert parted_patients(layout, data) == [], layout.description
            continue
        assert "`patient_" in refused, layout.description
    assert loaded >= 0.9 * 36


def test_random_layouts_without_patients_load_and_claim_none():
    for seed in range(12):
        data = load(random_layout(f"set{seed}", seed, has_patients=False).dataset, size=SIDE)
        assert len(set(data.origins["test"].patients)) == len(data.test.names), data.split_by


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/Q{who:03}_cut{k}.png",
        "{label}/cut{k}-Q{who:03}.png",
        "{label}/{label}_cut{k}_Q{who:03}.png",
        "{label}/angle{k}/Q{who:03}_{k}.png",
        "{label}/angle{k}/Q{who:03}.png",
        "slides/breast/{label}/biopsy/type{kind}/B_09-Q{who:03}/{zoom}X/{serial}.png",
        "{label}/Mass_Q{who:03}_{side}_CC/1.3.{serial}/1-1.png",
        "{label}/{subtype}/S_{label}_{subtype}_14-Q{who:03}/{zoom}X/{serial}.png",
        "Q{who:03}/{label}/{serial}.png",
        "{label}/Q{who:03}{k:02}.png",
    ],
)
def test_patients_in_any_part_of_a_path(layout):
    for who, k in np.ndindex(24, 4):
        label, serial = ["benign", "malignant"][SICK[who]], (who * 4 + k) * 7919 % 1009
        parts = {"kind": SICK[who] * 2 + who % 2, "zoom": 40 + k % 2 * 60, "side": "LR"[k % 2]}
        parts["subtype"] = ["tube", "duct", "lobe", "gland"][who % 4] + "sy"[SICK[who]]
        picture("set/" + layout.format(label=label, who=who, k=k, serial=serial, **parts))
    data = load()
    assert data.task.classes == ("benign", "malignant")
    assert_apart(data, r"Q(\d{3})")
    assert sum(len(set(origins.patients)) for origins in data.origins.values()) == 24
    assert data.split_by.startswith("patient (")
    assert not re.search(r"Q\d", data.split_by + "".join(n.split(": ")[0] for n in data.notes))


def test_both_eyes_stay_together_although_their_grades_may_differ(rng):
    grades = rng.integers(3, size=(60, 1)).repeat(2, 1)
    grades[::4, 1] = rng.integers(3, size=15)
    rows = [
        (f"{10 + 3 * who}_{['left', 'right'][k]}", grades[who, k]) for who, k in np.ndindex(60, 2)
    ]
    for name, _ in rows:
        picture(f"set/train/{name}.jpeg")
    sheet("set/trainLabels.csv", "image,level", rows)
    assert offered(refusal(), "label_column")[-1] == "level"
    assert_apart(load(label_column="level"), r"(\d+)")


def test_without_evidence_a_leading_code_wins_over_numbers_that_repeat_by_chance(rng):
    for who, _ in np.ndindex(24, 5):
        time, cell = rng.integers(10**5, 10**6), rng.integers(150)
        picture(f"set/{'ab'[rng.integers(2)]}/C{30 + who}thin_{time}_cell_{cell}.png")
    assert_apart(load(), r"(C\d+)")


def test_names_of_several_forms_in_one_set():
    for who, k in np.ndindex(12, 3):
        picture(f"set/sick/person{who}_{['virus', 'bacteria'][k % 2]}_{3 * who + k}.png")
        picture(f"set/well/IM-{100 + who:04}-{k:04}.png")
        picture(f"set/well/NORMAL2-IM-{300 + who:04}-{k:04}.png")
    data = load()
    assert_apart(data, r"(person\d+|IM-\d+)")
    assert sum(len(set(origins.patients)) for origins in data.origins.values()) == 36


def numbered_images(count=72):
    return [picture(f"set/images/{k}.png").name for k in range(count)]


@pytest.mark.parametrize(
    "spell", ["H{}x".format, lambda who: 5000 + who, "ABCDEFGHIJKLMNOPQRSTUVWX".__getitem__]
)
@pytest.mark.parametrize("labels_by", ["patient", "image"])
def test_patients_in_a_column_of_any_name(rng, spell, labels_by):
    owner = dict(zip(numbered_images(), rng.permutation(72) // 3, strict=True))
    labels = [
        SICK[who] if labels_by == "patient" else k % 2 for k, who in enumerate(owner.values())
    ]
    rows = [
        (name, spell(who), label) for (name, who), label in zip(owner.items(), labels, strict=True)
    ]
    sheet("set/labels.csv", "file,Akte,label", rows)
    data = load()
    assert_apart(data, owner.get)
    assert "the column 'Akte'" in data.split_by


def test_a_code_may_lack_digits_but_a_common_word_is_no_patient():
    codes = ["QXZA", "KLMN", *(f"A{who}ZQ" for who in range(14))]
    cells = [*np.repeat(codes, 3), *["not known"] * 24]
    rows = [(name, cells[k], k // 3 % 2) for k, name in enumerate(numbered_images())]
    sheet("set/labels.csv", "file,code,label", rows)
    assert sum(len(set(origins.patients)) for origins in load().origins.values()) == 16 + 24


def test_patients_in_a_second_sheet_by_image_or_through_a_shared_column():
    files = numbered_images()
    sheet("set/truth.csv", "image,MEL,NV", [(k, SICK[k // 3], 1 - SICK[k // 3]) for k in range(72)])
    sheet(
        "set/info/more.csv", "picture,Herd", [(name, f"H{k // 3}") for k, name in enumerate(files)]
    )
    assert_apart(load("set/truth.csv", label_column="MEL,NV"), lambda name: int(name[:-4]) // 3)

    sheet("set/truth.csv", "image,visit,label", [(k, f"V{k}", k % 2) for k in range(72)])
    sheet("set/info/more.csv", "visit,subject_id", [(f"V{k}", k // 3) for k in range(72)])
    assert_apart(load("set/truth.csv"), lambda name: int(name[:-4]) // 3)


def test_a_sheet_beside_class_folders_gives_their_patients():
    rows = [(picture(f"set/{'ab'[k % 2]}/{k}.png").stem, 30 + k // 6) for k in range(48)]
    sheet("set/info.csv", "scan,Nummer", rows)
    for settings in {}, {"patient_column": "nummer"}:
        data = load(**settings)
        assert data.task.classes == ("a", "b")
        assert_apart(data, lambda name: int(Path(name).stem) // 6)


def test_lesions_are_not_taken_for_patients_where_something_coarser_shows():
    rows = [
        (name, f"L{k // 2}", f"U{k // 4}", k // 2 % 2) for k, name in enumerate(numbered_images())
    ]
    sheet("set/labels.csv", "file,lesion_id,owner,label", rows)
    assert_apart(load(), lambda name: int(name[:-4]) // 4)


def test_patients_in_an_array(rng):
    images, who = rng.integers(256, size=(72, 6, 6), dtype=np.uint8), rng.permutation(72) // 3
    np.savez("set.npz", X=images, y=SICK[who], groups=who)
    assert_apart(load("set.npz"), lambda name: who[int(name[6:-1])])
    np.savez("set.npz", X=images, y=SICK[who], groups=who.astype(object))
    assert "`no_patients=True`" in refusal("set.npz")


def test_patients_in_a_dicom_tag_when_the_id_is_anonymised(rng):
    for k in range(36):
        pixels = rng.integers(256, size=(4, 4), dtype=np.uint8)
        tags = {"PatientID": "ANON", "StudyInstanceUID": f"1.2.{k // 3 + 1}"}
        dicom(f"set/{'ab'[k % 2]}/{k}.dcm", pixels, bits=8, **tags)
    for settings in {}, {"patient_column": "StudyInstanceUID"}:
        assert_apart(load(**settings), lambda name: int(Path(name).stem) // 3)


def test_looks_tell_patients_from_a_column_that_crosses_them(rng):
    faces, rows = rng.integers(256, size=(20, 10, 10)), []
    for who, k in np.ndindex(20, 5):
        pixels = (faces[who] + rng.integers(256, size=(10, 10))) // 2
        name = picture(f"set/{5 * who + k}.png", pixels.astype(np.uint8)).name
        rows.append((name, f"A{(who + 7 * k) % 25}", f"B{who}", rng.integers(2)))
    sheet("set/labels.csv", "file,first,second,label", rows)
    data = load()
    assert data.split_by == "patient (the column 'second')"
    assert_apart(data, lambda name: int(name[:-4]) // 5)


def test_two_like_claims_are_refused_with_a_flag_for_each():
    cells = list(np.ndindex(2, 7, 7))
    files = numbered_images(len(cells))
    rows = [(f, f"R{c}{r}", f"C{c}{k}", c) for f, (c, r, k) in zip(files, cells, strict=True)]
    sheet("set/labels.csv", "file,reihe,spalte,label", rows)
    message = refusal()
    assert offered(message, "patient_column") == ["reihe", "spalte"]
    assert_apart(load(patient_column="spalte"), lambda name: cells[int(name[:-4])][::2])
    assert "`no_patients=True`" in message
    assert load(no_patients=True).split_by == "image"


def test_too_few_patients_are_refused_rather_than_parted():
    for who, k in np.ndindex(4, 10):
        picture(f"set/{'ab'[who % 2]}/K{70 + who}_{k}.png")
    message = refusal()
    assert "20 training examples (2, counting each patient once)" in message
    assert "`no_patients=True`" in message


def test_age_sex_scanner_and_subtype_change_nothing(rng):
    files = numbered_images(120)
    sheet("set/labels.csv", "file,label", [(name, k % 2) for k, name in enumerate(files)])
    plain = load()
    rows = [
        (
            name,
            k % 2,
            rng.integers(20, 80),
            "FM"[k % 3 % 2],
            f"GE-{k % 4}",
            f"{rng.random():.2f}",
            "abcd"[k % 4],
        )
        for k, name in enumerate(files)
    ]
    sheet("set/labels.csv", "file,label,Patient Age,sex,scanner,dose,subtype", rows)
    data = load()
    assert (data.digest, data.split_by, data.notes) == (plain.digest, "image", ())


def test_coarse_groups_in_given_splits_are_no_leaks():
    rows = [
        (name, k % 2, 20 + k % 30, f"CT{k % 7}", "test" if k >= 90 else "train")
        for k, name in enumerate(numbered_images(120))
    ]
    sheet("set/labels.csv", "file,label,age,scanner,split", rows)
    data = load()
    assert data.origins["test"] == (data.test.names, [False] * 30)
    assert not any("flatters" in note for note in data.notes)

    # Eight scanners that each saw one class might be eight patients, so the user is warned.
    rows = [(*row[:3], f"CT{k % 8}", row[4]) for k, row in enumerate(rows)]
    sheet("set/labels.csv", "file,label,age,scanner,split", rows)
    data = load()
    assert not any(data.origins["test"].leaked)
    assert any("flatters the test scores if they are patients" in note for note in data.notes)


@pytest.mark.parametrize("name", ["{k}", "{label}_{k}", "{label} ({k})"])
def test_numbers_that_start_again_in_each_folder_are_no_patients(name):
    for split, count in ("train", 20), ("test", 8):
        for label, k in np.ndindex(2, count):
            picture(f"set/{split}/{label}/{name.format(label='xy'[label], k=k + 1)}.png")
    data = load()
    assert (data.notes, data.split_by.split("; ")[1]) == ((), "val by image")


def test_given_splits_that_share_patients_are_kept_and_marked():
    rows = [
        (name, f"U{k // 3}", SICK[k // 3], "test" if k < 9 or k in (9, 12) else "train")
        for k, name in enumerate(numbered_images())
    ]
    sheet("set/labels.csv", "file,Akte,label,Teil", rows)
    data = load()
    patients, leaked = data.origins["test"]
    assert {who for who, is_leaked in zip(patients, leaked, strict=True) if is_leaked} == {
        "U3",
        "U4",
    }
    assert len(patients) == 11
    assert any("which flatters the test scores: U" in note for note in data.notes)


def test_flags_name_the_patients():
    for who, k in np.ndindex(8, 2):
        picture(f"set/{'ab'[who % 2]}/x{k}/{'ABCDEFGH'[who]}/scan.png")
    for settings in {"patient_folder": 3}, {"patient_folder": -1}, {"patient_pattern": "/([A-H])/"}:
        assert_apart(load(**settings), "/([A-H])/")
    assert "no folder at level 4" in refusal(patient_folder=4)
    assert "only one of" in refusal(patient_folder=3, no_patients=True)


def test_a_patient_column_without_any_sheet_is_refused():
    class_folders("set")
    assert "`patient_folder" in refusal(patient_column="patient")
    stored = DataSettings(dataset="set", patient_column="patient")
    assert load_dataset(stored, ignore_unread=True).digest == load().digest


def test_each_offered_pattern_gives_its_clues_grouping():
    paths = [
        f"a/S{k % 3}-{k % 5}.v{k % 2}/{'x/' * (k % 2)}T{k % 4}_{k % 7}/case{k % 6}_{k % 9}b.nii.gz"
        for k in range(200)
    ]
    clues = path_clues(paths, np.zeros(200, int), np.zeros(200, int))
    checked = 0
    for clue in clues:
        for pattern in offered(clue.setting, "patient_pattern"):
            if NONE not in clue.groups:
                found = [re.search(pattern, Path(p).name) or re.search(pattern, p) for p in paths]
                groups = grouped(match[1] for match in found)[0]
                assert joined(groups).tolist() == joined(clue.groups).tolist(), pattern
                checked += 1
    assert checked > 15
