import csv
import shutil
import tracemalloc
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from data.samples import picture, rows, series, splits_of

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset

HEADER = ["file", "label", "patient"]
ROWS = [[f"{k:03}.png", ["benign", "malignant"][k // 2 % 2], f"{k // 2:02}"] for k in range(16)]
CLEAN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])


@pytest.fixture
def clean():
    for name, *_ in ROWS:
        picture(f"set/images/{name}")
    return load(CLEAN)


def load(text, encoding="utf-8", **settings):
    Path("set/labels.csv").write_bytes(text.encode(encoding))
    return load_dataset(DataSettings(dataset="set/labels.csv", **settings))


def workbook(*sheets):
    book = openpyxl.Workbook()
    for content in sheets:
        sheet = book.create_sheet()
        for row in content:
            sheet.append(row)
    book.save("set/labels.XLSX")
    return "set/labels.XLSX"


def test_a_sheet_gives_labels_and_patients(clean):
    assert {name: label for name, (_, label) in rows(clean).items()} == {r[0]: r[1] for r in ROWS}
    assert {len(s) for s in splits_of(clean, lambda name: int(name[:3]) // 2).values()} == {1}
    assert (clean.task.positive, clean.notes) == (1, ())


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Labels, by patient\nExported 2024,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "spellings": CLEAN.replace("0.png,benign", "0.png,Benign").replace(
        "1.png,benign", "1.png,benign "
    ),
    "spaces": CLEAN.replace(",", "\u00a0, "),
    "quotes": "\n".join(";".join(f'"{cell}"' for cell in row) for row in [HEADER, *ROWS]),
    "no extensions": CLEAN.replace(".png", ""),
    "upper case": CLEAN.replace(".png", ".PNG"),
    "zeros lost": CLEAN.replace(".png", "").replace("\n00", "\n").replace("nt,0", "nt,"),
    "floats": CLEAN.replace(".png", ".0"),
    "invisible marks": CLEAN.replace("0.png,benign", "0.png,benign\u200b"),
    "other names": CLEAN.replace("file,label,patient", "Image ID,Diagnosis,Subject_ID"),
    "sorted": "\n".join(",".join(row) for row in [HEADER, *ROWS[::-1]]),
    "Windows paths": CLEAN.replace("\n0", "\nC:\\Users\\me\\scans\\0"),
    "dotted paths": CLEAN.replace("\n0", "\n./images/0"),
    "totals and units": CLEAN.replace("\n", "\n,,(no.)\n", 1) + "Total,,8\n",
    "repeated row": CLEAN + ",".join(ROWS[0]),
    "index column": "\n".join(f"{k or ''},{line}" for k, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_sheet_as_people_save_it_gives_the_clean_result(clean, how):
    data = load(SAVED[how])
    assert (data.digest, data.task) == (clean.digest, clean.task)


def test_a_workbook_with_numbers_for_ids(clean):
    table = [["Study"], [], HEADER, *([int(f[:3]), label, int(p)] for f, label, p in ROWS)]
    assert load_dataset(workbook([["Notes"], ["none"]], table)).digest == clean.digest


def test_a_workbook_that_is_ambiguous_or_damaged_is_named(clean):
    with pytest.raises(InputError, match="several worksheets"):
        load_dataset(workbook([HEADER, *ROWS[:8]], [HEADER, *ROWS[8:]]))
    Path("set/labels.XLSX").write_text(CLEAN)
    with pytest.raises(InputError, match="not an xlsx workbook"):
        load_dataset("set/labels.XLSX")


def test_a_number_is_one_class_however_it_is_written(clean):
    ones = ["1", "1.0", "01", "1.000000000000000000e+00"]
    data = load("file,label\n" + "".join(f"{k},{ones[k] if k < 4 else 0}\n" for k in range(16)))
    assert data.task.classes == ("0", "1")


def test_columns_can_be_named(clean):
    text = CLEAN.replace("file,label,patient", "Bild,Befund,Fall")
    named = load(text, file_column="bild", label_column="Befund", patient_column="Fall")
    assert named.digest == clean.digest


def test_a_folder_stands_for_its_sheet_even_beside_several_folders(clean):
    Path("set/part2").mkdir()
    for name, *_ in ROWS[8:]:
        shutil.move(f"set/images/{name}", "set/part2")
    assert load_dataset("set").digest == clean.digest
    shutil.copy("set/labels.csv", "set/old.csv")
    with pytest.raises(InputError, match="several label sheets"):
        load_dataset("set")


FAULTS = {
    "line 4: 'label' is empty": CLEAN.replace("002.png,malignant", "002.png,"),
    r"line 4: 'label' is empty \(N/A\)": CLEAN.replace("002.png,malignant", "002.png,N/A"),
    r"line 4: 'label' is empty \(#REF!\)": CLEAN.replace("002.png,malignant", "002.png,#REF!"),
    r"line 4: 'label' is empty \(\|\)": CLEAN.replace("002.png,malignant", "002.png,|"),
    r"not below set: '099.png' \(line 18\)": CLEAN + "099.png,benign,50",
    "'malignnt' has 1 training example": CLEAN.replace("2.png,malignant", "2.png,malignnt"),
    "line 18: 000.png has another label on line 2": CLEAN + "000.png,malignant,00",
    "line 18: 000.png has another patient on line 2": CLEAN + "000.png,benign,77",
    "only images/000.png is found for both": CLEAN + "0,benign,00",
    "line 18: the row has more cells": CLEAN + "001.png,benign,probably,00",
    "line 3: a quotation mark is never closed": CLEAN.replace(
        "001.png,benign,", '001.png,benign,"'
    ),
    "could be the label: label, class": CLEAN.replace("patient", "class"),
    "no label column .* from: file, grade, patient": CLEAN.replace("label", "grade"),
    "the split must be train, val or test, got '00'": CLEAN.replace("patient", "split"),
    "no rows below its header": "file,label\n",
    "is empty": "\n",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(clean, message):
    with pytest.raises(InputError, match=message):
        load(FAULTS[message])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_each_encoding_that_excel_writes_gives_the_same_classes(clean, encoding):
    data = load(CLEAN.replace("benign", "bénin €").replace("\n", "\r\n"), encoding)
    assert (data.digest, data.task.classes) == (clean.digest, ("bénin €", "malignant"))


@pytest.mark.parametrize(
    ("header", "row", "count", "message"),
    [
        ("file,label\n", "1,0\n", 2**20 + 1, "more rows than the limit"),
        ("file,label\n1", ",", 2**24 + 1, "more cells than the limit"),
        ("file,label" + ",x" * 5000 + "\n", "1,0\n", 4000, "more cells than the limit"),
    ],
    ids=["short rows", "one long row", "short rows under a wide header"],
)
def test_a_sheet_of_too_many_cells_is_refused_in_little_memory(clean, header, row, count, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load(header + row * count)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_huge_sheet_is_refused(clean):
    with open("set/labels.csv", "wb") as file:
        file.truncate(2**27)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        load_dataset("set/labels.csv")


def test_what_the_sheet_leaves_out_is_noted(clean):
    picture("set/images/extra.png")
    assert load(CLEAN.replace("001.png,benign,00", "001.png,benign,")).notes == (
        "Not in the sheet, so not used: images/extra.png.",
        "Images without a patient count as one patient each: 001.png.",
    )


def test_accents_match_however_the_file_system_spells_them(clean):
    Path("set/images/000.png").rename(unicodedata.normalize("NFD", "set/images/0é.png"))
    assert len(rows(load(CLEAN.replace("000.png", "0é")))) == 16


def test_splits_come_from_a_column_or_from_folders():
    split = {k: ["train", "train", "Validation", "test"][k // 2] for k in range(8)}
    for k in split:
        picture(f"set/{split[k]}/{k}.png")
    by_folder = load("id,label,subset\n" + "".join(f"{k},{k % 2},A\n" for k in split))
    assert by_folder.val.names == ["Validation/4.png", "Validation/5.png"]
    by_column = load("id,label,split\n" + "".join(f"{k},{k % 2},{split[7 - k]}\n" for k in split))
    assert by_column.test.names == ["train/0.png", "train/1.png"]


def test_patients_in_folders():
    for k in range(16):
        picture(f"set/scans/P{k // 2}/{k % 2}.png")
    by_patient = load("patient_id,label\n" + "".join(f"P{k},{k % 2}\n" for k in range(8)))
    assert [len(s) for s in splits_of(by_patient, lambda name: name[:2]).values()] == [1] * 8
    lines = "".join(f"{k % 2}.png,{k // 2 % 2},P{k // 2}\n" for k in range(16))
    assert load("file,label,patient\n" + lines).digest == by_patient.digest
    assert load("file,label,Mappe\n" + lines).digest == by_patient.digest
    with pytest.raises(InputError, match=r"line 2: '0.png' could be any of scans/P0/0.png"):
        load("file,label,note\n" + lines.replace("P", "Q"))


def test_numbers_name_files_or_folders_as_the_whole_column_does():
    sheet = "id,label\n" + "".join(f"{k},{k % 2}\n" for k in range(8))
    for k in range(8):
        picture(f"set/{k % 2}/{k}.png")
    assert len(rows(load(sheet))) == 8
    shutil.rmtree("set")
    for k in range(8):
        picture(f"set/{k}/1.png")
    picture("set/2/3.png")
    assert rows(load(sheet))["2/3.png"][1] == "0"


def test_images_may_lie_outside_the_sheets_folder(clean):
    assert load(CLEAN.replace("\n0", f"\n{Path.cwd()}/set/images/0")).notes == ()
    shutil.move("set/images", "elsewhere")
    for folder in "../elsewhere", Path("elsewhere").absolute():
        assert load(CLEAN.replace("\n0", f"\n{folder}/0")).digest == clean.digest


def test_a_missing_image_is_not_replaced_by_its_namesake():
    picture("set/P1/a.png")
    picture("set/P2/b.png")
    with pytest.raises(InputError, match=r"not below set: 'P2/a.png'"):
        load("file,label\nP2/a.png,0\nP2/b.png,1")


def test_rows_name_dicom_series_or_their_slices(rng):
    for k in range(6):
        series(f"set/P{k}/study/1.2.{k}", rng.integers(-999, 400, (2, 4, 4)))
    for name in "P{}", "1.2.{}":
        data = load("id,label\n" + "".join(f"{name.format(k)},{k % 2}\n" for k in range(6)), size=4)
        assert data.train.images.shape == (2, 1, 4, 4, 4)
        assert not any("not used" in note for note in data.notes)
    data = load("id,label\n" + "".join(f"1.2.{k}/0,{k % 2}\n" for k in range(6)), size=4)
    assert data.train.images.shape == (2, 1, 4, 4)


def test_several_labels_in_one_cell_or_in_columns(clean):
    flags = {name: [k % 2, int(k % 3 == 0 or k % 2 == 0)] for k, (name, *_) in enumerate(ROWS)}
    joined = "".join(
        f"{name},{'|'.join(['Edema'] * a + ['Mass'] * b)}\n" for name, (a, b) in flags.items()
    )
    columns = "".join(f"{name},{a}.0,{['no', 'YES'][b]}\n" for name, (a, b) in flags.items())
    for data in (
        load("file,findings\n" + joined),
        load("file,Edema,Mass\n" + columns, label_column="Edema,Mass"),
    ):
        assert (data.task.multilabel, data.task.classes) == (True, ("Edema", "Mass"))
        assert {name: label for name, (_, label) in rows(data).items()} == flags


def test_names_and_labels_stay_text_in_the_predictions(command):
    for k in range(6):
        picture(f"set/=1+{k}.png")
    load("file,label\n" + "".join(f"=1+{k}.png,{['@SUM(A1)', '+cmd'][k % 2]}\n" for k in range(6)))
    assert command("run", "--dataset", "set", "--size", 4, "--epochs", 1, "--out", "run")[0] == 0
    _, *written = csv.reader(Path("run/test_predictions.csv").read_text().splitlines())
    assert [cell[0] for row in written for cell in row[:3]] == ["'"] * 6


@pytest.mark.parametrize("name", ["PatID", "pt_no", "Subj Code", "Patient name"])
def test_a_shortened_name_still_keeps_patients_together(clean, name):
    assert load(CLEAN.replace("patient", name)).digest == clean.digest


def test_a_column_that_could_name_the_patients_is_kept_together_and_pointed_out(clean):
    data = load(CLEAN.replace("patient", "Fallnummer"))
    assert data.digest == clean.digest
    assert "`patient_column='Fallnummer'`" in data.notes[0]
    assert not load(CLEAN.replace("patient", "Fallnummer"), patient_column="Fallnummer").notes
