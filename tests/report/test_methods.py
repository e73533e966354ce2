"""The page of a study with folds, named variants and the keys for training."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qiskit_qccnn import workflows
from qiskit_qccnn.evaluation import assess
from qiskit_qccnn.report.back_ends import on_device
from qiskit_qccnn.report.findings import findings
from qiskit_qccnn.report.sections import read_answers
from qiskit_qccnn.workflows.run_sources import RunSources


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("folds"), np.random.default_rng(0)
    rows = ["file,patient,sex,label"]
    for number in range(60):
        name, patient = f"{rng.integers(2**40):x}.png", number // 2
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(folder / name)
        rows.append(f"{name},Who{patient},{'FM'[patient // 2 % 2]},{['no', 'yes'][patient % 2]}")
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "Who99.txt").touch()
    return workflows.sweep(
        dataset=str(folder / "labels.csv"),
        out=tmp_path_factory.mktemp("runs"),
        variants=[{"name": "Two $uploads"}],
        exclude="Who99*",
        controls=["random_features"],
        **{"model": "hybrid", "size": 8, "epochs": 2, "flips": False, "best_by": "auc"},
        **{"patience": 1, "folds": 2, "seeds": 2, "workers": 1},
    )


def test_the_page_describes_what_was_done(study, read_page, undrawn):
    page = read_page(workflows.report(study.folder, by="sex"))
    counts = study.runs[0].parameters
    for words in (
        "In 2-fold cross-validation, each of 60 images of 30 patients was tested once",
        "brought to 8×8 pixels",
        f"{counts.total:,} parameters, of which 32 were in quantum circuits",
        "AdamW with a one-cycle schedule",
        "classes weighted equally",
        "randomly turned by up to",
        "stopped early after 1 epoch",
        "highest validation AUC was kept",
        "threshold was fitted on the validation images",
        "those for equally common classes",
        "multiplied by 1.41",
    ):
        assert words in page.text
    assert "Who" not in page.text
    assert {"errors", "feature-maps", "groups-1"} <= page.names("figures")

    def table(name):
        text = (page.path.parent / f"tables/{name}.csv").read_text(encoding="utf-8")
        return list(csv.DictReader(text.splitlines()))

    assert sum(int(row["Parameters"]) for row in table("layers")) == counts.total
    assert [row["Images"] for row in table("groups-1")] == ["32", "28"] * 2
    assert {"20", "31"} <= {row["Item"] for row in table("claim")}
    pooled = float(table("scores")[0]["Test AUC mean"])
    assert float(table("patients")[0]["Two $uploads value"]) != pytest.approx(pooled)
    assert float(table("diagnostic")[0]["Two $uploads value"]) == pytest.approx(pooled)
    assert float(table("folds")[2]["Two $uploads mean"]) == pytest.approx(pooled)


def test_pooled_intervals_are_the_runs_own(study):
    variant = study.variants[0]
    answers = read_answers(type(variant)("one", {}, None, {}, variant.runs[:1], {}))
    assert assess(answers).auc[1:] == pytest.approx(variant.runs[0].test.auc_interval)
    assert findings(study).judgement.contests[0].comparison.p_value is not None


def test_each_error_is_explained_by_the_fold_that_made_it(study):
    variant = study.variants[0]
    run = variant.runs[0]
    found = RunSources([], images=True).errors(run, read_answers(variant))
    names = run.predictions().predictions.names
    for row, image in zip(found.rows, found.images, strict=True):
        pixels = np.array(Image.open(Path(run.settings["dataset"]).parent / names[row]))
        np.testing.assert_allclose(image[0], pixels / 127.5 - 1, atol=1e-5)
    assert {row < run.folds[0].split_sizes["test"] for row in found.rows} == {False, True}


def test_a_column_of_patients_stops_the_report(study):
    with pytest.raises(ValueError, match="would name them"):
        workflows.report(study.folder, by="patient", out="page")
    assert not Path("page").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backend": "fake_fez"}, "on fake_fez, a local rehearsal of a device, with 64 shots a"),
        ({"grid": True}, "with 64 shots for each node of a grid"),
        ({"plan": "fitted"}, "for the error of 64 shots a window"),
        ({"plan": "fitted", "shots": None, "fit_error": 0.02}, "for an RMS error of 0.02"),
        ({"zne": [1, 3], "twirling": "off", "mitigation": True}, "readout mitigation and zero-no"),
    ],
)
def test_a_devices_plan_and_options_are_named(settings, words):
    assert words in on_device({"backend": "ibm_fez", "shots": 64} | settings)
