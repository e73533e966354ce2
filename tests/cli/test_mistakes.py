"""The slips of a newcomer. Each gets its cause and its remedy, and none passes in silence."""

import json
from pathlib import Path

import numpy as np
import pytest
from data.samples import class_folders, nifti, picture, series

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, Preprocessing, load_dataset, load_images
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.external_set import load_external
from qiskit_qccnn.experiments.job_file import read_job_file


def load(dataset="set", **settings):
    return load_dataset(DataSettings(dataset=dataset, **settings))


def write_sheet():
    """Twelve patients with two images each."""
    rows = ["file,patient,label"]
    for number in range(24):
        picture(f"set/images/{number}.png")
        rows.append(f"{number}.png,P{number // 2},{'ab'[number // 2 % 2]}")
    Path("set/labels.csv").write_text("\n".join(rows))


def write_volumes(rng):
    for number in range(6):
        nifti(f"set/{'ab'[number % 2]}/{number}.nii", rng.uniform(-900, 500, (6, 6, 6)))


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (r'dataset = "C:\Users\me"', "with / between"),
        ("augment = True", "small letters"),
        ("learning_rate = .01", "as 0.01"),
        ("learning_rate = 0,01", "as 0.01"),
        ("dataset = “scans”", "straight ones"),
        ("dataset: scans", "a line for each key"),
        ('epochs = 1\ndataset = "scans', "quotes"),
        ('out = "results"', "Give `out` beside the job"),
    ],
)
def test_a_faulty_job_file_is_told_how_to_write_its_line(text, remedy):
    Path("job.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=remedy):
        read_job_file("job.toml")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["run", "scans"], "use --dataset scans"),
        (["run", "study"], "Did you mean 'study.toml'"),
        (["run", "--augment", "true"], "--augment takes no value"),
        (["run", "--controls", "classical", "linear"], "a list has commas"),
        (["run", "--model", "resnet18"], "is a --backbone"),
        (["run", "--device", "gpu"], "give --device cuda"),
        (["run", "--device", "ibm_fez"], "is a --backend"),
        (["run", "--circuit", "old.qasm"], "qasm3.dump"),
        (["run", "--dataset", "scans"], "give the folder above it"),
        # The folder is no dataset either, so this fault is found before any image is read.
        (["run", "--dataset", "scans", "--out", "scans"], "Choose another --out"),
        (["predict", "model", "scans", "--out", "rows.xlsx"], "--out is a CSV file"),
    ],
)
def test_a_slip_on_the_command_line_gets_its_remedy(command, arguments, remedy):
    picture("scans/a.png")
    Path("study.toml").touch()
    Path("old.qasm").write_text("OPENQASM 2.0;")
    code, _, errors = command(*arguments)
    assert code == 1
    assert remedy in errors


def test_a_repeated_flag_adds_to_its_list(command):
    class_folders("set")
    excluded = ["--exclude", "b0.png", "--exclude", "m0.png,m1.png"]
    controls = ["--controls", "classical", "--controls", "linear"]
    _, output, _ = command("run", "--dataset", "set", *excluded, *controls, "--dry-run", "--json")
    found = json.loads(output)
    [left_out] = found["datasets"][0]["left_out"].values()
    assert left_out == ["benign/b0.png", "malignant/m0.png", "malignant/m1.png"]
    assert found["variants"] == 3


@pytest.mark.parametrize("has_sheet", [False, True])
@pytest.mark.parametrize("patterns", [{"exclude": "b0"}, {"include": "*.png,b0"}])
def test_a_pattern_that_matches_nothing_is_refused(has_sheet, patterns):
    if has_sheet:
        write_sheet()
    else:
        class_folders("set")
    with pytest.raises(InputError, match="clude='b0'` matches nothing"):
        load(**patterns)


def test_a_name_with_brackets_can_be_excluded():
    class_folders("set")
    picture("set/benign/scan[1].png")
    assert list(load(exclude="scan[1].png").left_out.values()) == [["benign/scan[1].png"]]


def test_a_column_of_names_is_no_label():
    write_sheet()
    with pytest.raises(InputError, match=r"^The labels look like names.*`label_column`"):
        load(label_column="patient")


@pytest.mark.parametrize(
    ("settings", "are_parted"),
    [
        ({"no_patients": True}, True),
        ({"patient_column": "file"}, True),
        ({"patient_column": "patient"}, False),
    ],
)
def test_settings_that_part_a_sheets_patients_get_a_note(settings, are_parted):
    write_sheet()
    assert any("may be in two splits" in note for note in load(**settings).notes) == are_parted


@pytest.mark.parametrize(("window", "is_doubted"), [("-600,1500", True), ("-600,400", False)])
def test_a_usual_level_and_width_as_the_window_get_a_note(rng, window, is_doubted):
    write_volumes(rng)
    notes = load(size=4, window=window).notes
    assert any("`window='lung'`" in note for note in notes) == is_doubted


def test_a_spacing_in_metres_is_refused(rng):
    write_volumes(rng)
    with pytest.raises(InputError, match="in millimetres"):
        load(size=4, spacing=0.01)


@pytest.mark.parametrize("sweep", [[], ["--seeds", 2]])
def test_a_backbone_refuses_volumes_before_they_are_decoded(command, rng, sweep):
    write_volumes(rng)
    Path("set/b/5.nii").write_text("damaged")
    _, _, errors = command("run", "--dataset", "set", "--backbone", "resnet18", *sweep)
    assert "takes 2D images, and set holds volumes" in errors


def test_a_wide_filter_gets_a_note_before_it_runs(command, caplog):
    class_folders("set")
    command("run", "--dataset", "set", "--kernel-size", 4, "--dry-run")
    assert "has 16 qubits" in caplog.text


def test_predictions_for_a_folder_take_no_split():
    picture("set/train/a.png")
    with pytest.raises(InputError, match="`split` chooses among the arrays"):
        load_images("set", Preprocessing(size=(8, 8)), split="test")
    np.savez("set.npz", val_images=np.zeros((2, 8, 8), np.uint8))
    assert len(load_images("set.npz", Preprocessing(size=(8, 8)), split="val")[0]) == 2


def test_a_mistyped_split_is_not_swallowed_by_the_star():
    write_sheet()
    with pytest.raises(InputError, match="has P12, but the column 'patient' holds only P0, P1"):
        load(split_column="patient", split_names="P12=test,*=train")


def test_a_series_that_is_not_there_is_told_those_that_are(rng):
    for number in range(6):
        voxels = rng.integers(-900, 500, (4, 6, 6))
        series(f"set/{'ab'[number % 2]}/{number}", voxels, SeriesDescription="Chest")
    with pytest.raises(InputError, match=r"`series='T1'` matches no series.*as 'Chest'"):
        load(size=4, series="chest,T1")
    with pytest.raises(InputError, match=r"and 1 more are each.*give their folder"):
        load_images(sorted(Path("set/a/0").iterdir()), Preprocessing(size=(4, 4, 4)))


def test_files_that_are_not_read_are_named_where_they_are_missed():
    Path("set/scans").mkdir(parents=True)
    Path("set/scans/1.nrrd").write_text("NRRD0004")
    with pytest.raises(InputError, match=r"It has scans/1\.nrrd, and the formats are PNG"):
        load()
    picture("set/scans/1.png")
    Path("set/labels.xls").write_text("old")
    with pytest.raises(InputError, match=r"No labels were found in labels\.xls"):
        load()


def test_labels_that_are_python_objects_are_told_how_to_be_saved(rng):
    np.savez("set.npz", images=rng.random((6, 8, 8)), labels=np.array(list("ababab"), object))
    with pytest.raises(InputError, match=r"astype\(str\)"):
        load("set.npz")


@pytest.mark.parametrize(("white", "is_doubted"), [(255, True), (4095, False)])
def test_a_pixel_range_that_whitens_the_images_gets_a_note(rng, caplog, white, is_doubted):
    path = picture("deep.png", rng.integers(4096, size=(8, 8), dtype=np.uint16))
    load_images(path, Preprocessing(size=(8, 8)), settings=DataSettings(pixel_range=(0, white)))
    assert ("of the pixels white" in caplog.text) == is_doubted


def test_a_run_can_be_scored_after_the_file_that_it_excluded_is_deleted():
    first, *_ = class_folders("set")
    run = workflows.run(dataset="set", exclude=first.name, model="linear", size=4, epochs=1)
    first.unlink()
    model = load_model(run.folder)
    assert len(load_external(model, run.folder, "set", keep_seen=True).data.names) == 11
    with pytest.raises(InputError, match="matches nothing"):
        load_external(model, run.folder, "set", exclude="b0")
