"""The ``evaluate`` command, from a folder of images to its page."""

import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy
import torch
from PIL import Image
from sklearn import metrics

from qiskit_qccnn import workflows
from qiskit_qccnn.experiments.external_set import claim_new_folder

FORMAT_1 = Path(__file__).parents[1] / "experiments/format_1/run"

pytestmark = pytest.mark.usefixtures("undrawn")


def write_set(folder, seed, patients, classes=("normal", "lesion")):
    """Two images a patient. Those of every second patient are a little brighter."""
    rng, rows = np.random.default_rng(seed), ["file,patient,site,age,label"]
    Path(folder).mkdir()
    for number in range(2 * patients):
        patient, name = number // 2, f"scan{rng.integers(2**40):x}.png"
        cloud = scipy.ndimage.gaussian_filter(rng.normal(size=(16, 16)), 1)
        pixels = 110 + 100 * cloud + 12 * (patient % 2)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(Path(folder, name))
        site = "Ann Smith's" if patient == 7 else ["<b>$x_{$", "=north"][patient // 2 % 2]
        rows.append(f"{name},Who{seed}x{patient},{site},{20 + patient},{classes[patient % 2]}")
    Path(folder, "labels.csv").write_text("\n".join(rows))


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_set(folder / "study", 0, 30)
    return workflows.run(dataset=folder / "study", size=16, epochs=2, out=folder / "run")


@pytest.fixture
def with_a_copy(trained):
    """A set whose first image is a training image, mirrored, enlarged and compressed."""
    write_set("other", 1, 24)
    study, tested = Path(trained.settings["dataset"]), trained.predictions().predictions.names
    original = next(path for path in sorted(study.glob("*.png")) if path.name not in tested)
    copy = Image.open(original).transpose(Image.FLIP_LEFT_RIGHT).resize((64, 64))
    copy.save("copy.jpg", quality=90)
    Image.open("copy.jpg").save(Path("other", table("other/labels.csv")[0]["file"]))


def test_scores_are_those_of_predict_and_the_page_names_nobody(trained, command, read_page):
    write_set("other", 1, 24, classes=("Healthy", "LESION"))
    flags = "--class-map", "healthy=normal", "--by", "site", "--by", "Age", "--json"
    code, out, _ = command("evaluate", trained.folder, "other", *flags)
    result, rows = json.loads(out), table("other/labels.csv")
    assert (code, result["overlap"]["copies"], result["caveat"]) == (0, 0, "")
    files = [Path("other", row["file"]) for row in rows]
    chances = workflows.predict(trained.folder, files).probabilities[:, 0].numpy()
    truth, scores = np.array([row["label"] == "LESION" for row in rows]), result["scores"]
    assert scores["by_image"]["auc"][0] == pytest.approx(metrics.roc_auc_score(truth, chances))
    by_patient = metrics.brier_score_loss(truth[::2], chances.reshape(-1, 2).mean(1))
    assert scores["by_patient"]["brier"][0] == pytest.approx(by_patient)
    north = np.array([row["site"] == "=north" for row in rows])
    area = metrics.roc_auc_score(truth[north], chances[north])
    assert scores["by_column"]["site"]["=north"]["auc"][0] == pytest.approx(area)
    assert json.loads(Path(result["folder"], "evaluation.json").read_text())["scores"] == scores

    page = read_page(Path(result["page"]))
    figures = "confusion roc precision-recall reliability groups-1 groups-2 errors"
    assert page.names("figures") == set(figures.split())
    assert "<b>$x_{$" in page.text
    assert "no single image is shown" in page.text
    shared = page.text + "".join(path.read_text() for path in page.path.parent.glob("tables/*"))
    for private in "Who1", ".png", "Smith", str(Path.cwd()):
        assert private not in shared


def test_a_copy_is_left_out_with_its_patient(trained, with_a_copy, command):
    code, out, _ = command("evaluate", trained.folder, "other", "--out", "result")
    assert code == 0
    assert "leave out 1 image that the model met in training, and 1 more of patients" in out
    assert "46 images" in out
    leaked = [row["patient"] for row in table("result/predictions.csv") if row["leaked"] == "1"]
    assert leaked == ["Who1x0"] * 2


def test_scores_with_a_copy_are_marked_in_every_file(trained, with_a_copy, monkeypatch):
    titles = []
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig",
        lambda self, *_, **__: titles.append(self.get_suptitle()),
    )
    result = workflows.evaluate(trained.folder, "other", keep_seen=True, by="site")
    assert result.scores.by_image.count == 48
    assert "flatter" in json.loads((result.folder / "evaluation.json").read_text())["caveat"]
    for path in result.page.parent.glob("tables/*"):
        assert ("flatter" in path.read_text()) == (path.stem != "claim"), path
    # Each figure is saved twice, and the last one shows errors but no score.
    assert ["flatter" in title for title in titles] == [True] * 10 + [False] * 2


def test_a_runs_own_dataset_gives_its_test_scores(trained):
    result = workflows.evaluate(trained.folder, trained.settings["dataset"])
    found = result.scores.by_image
    assert (found.count, found.confusion) == (trained.test.count, trained.test.confusion)
    assert found.auc == pytest.approx((trained.test.auc, *trained.test.auc_interval))


def test_a_patient_whom_the_run_found_in_two_splits_is_left_out():
    write_set("given", 2, 15)
    header, *rows = Path("given/labels.csv").read_text().splitlines()
    splits = ["test", *["train"] * 15, *["val"] * 4, *["test"] * 10]
    lines = [f"{header},split", *map(",".join, zip(rows, splits, strict=True))]
    Path("given/labels.csv").write_text("\n".join(lines))
    run = workflows.run(dataset="given", model="linear", size=16, epochs=1)
    result = workflows.evaluate(run.folder, "given")
    assert (run.test.count, result.scores.by_image.count) == (11, 10)
    assert "leave out 1 image of patients whom it met" in result.overlap.statement


def test_a_model_without_fingerprints_says_that_it_cannot_tell(rng):
    np.savez(
        "few.npz", images=rng.integers(256, size=(30, 8, 8), dtype="u1"), labels=np.arange(30) % 10
    )
    result = workflows.evaluate(FORMAT_1, "few.npz")
    assert not result.overlap.compared
    assert "no record of its training" in (result.page.parent / "tables/classes.tex").read_text()


@pytest.mark.parametrize(
    ("classes", "flags", "words"),
    [
        ("ab", [], "The dataset has 'a', 'b', and the model 'lesion', 'normal'. Say which"),
        ("ab", ["--class-map", "a"], "takes each class once"),
        (None, ["--by", "patient"], "would name them"),
        (None, ["--by", "sight"], "Did you mean 'site'"),
        (None, ["--split", "test"], "no test split"),
        (None, ["--out", "other"], "nothing was overwritten"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(classes, flags, words, trained, command):
    write_set("other", 1, 12, classes or ("normal", "lesion"))
    code, out, errors = command("evaluate", trained.folder, "other", *flags)
    assert (code, out, errors.count("Error: ")) == (1, "", 1)
    assert words in errors
    assert not list(Path().glob("evaluations/*"))


def test_only_training_images_are_refused(trained):
    shutil.copytree(trained.settings["dataset"], "same")
    tested = trained.predictions().predictions.names
    with pytest.raises(ValueError, match="Nothing in same is new"):
        workflows.evaluate(trained.folder, "same", exclude=tested)


def test_no_two_evaluations_share_a_folder():
    with claim_new_folder(None, Path("x")) as first, claim_new_folder(None, Path("x")) as second:
        (first / "result").touch()
        with pytest.raises(FileExistsError, match="in use"), claim_new_folder(second, Path("x")):
            pass
    with claim_new_folder(None, Path("x")) as third:
        assert (first.name, second.name, third.name) == ("x", "x-2", "x-2")


def test_volumes_with_some_of_a_models_labels(rng, read_page):
    def write(name, count, columns):
        Path(name).mkdir()
        rows = [",".join(["file", *columns])]
        for number in range(count):
            volume = nibabel.Nifti1Image(rng.normal(size=(6, 6, 6)).astype("f4"), np.eye(4))
            nibabel.save(volume, f"{name}/{number}.nii")
            rows.append(",".join([f"{number}.nii", *map(str, rng.integers(2, size=len(columns)))]))
        Path(name, "labels.csv").write_text("\n".join(rows))

    write("study", 30, ["mass", "nodule", "oedema"])
    write("other", 14, ["oedema", "mass"])
    settings = {"size": 6, "epochs": 1, "classical": True, "no_patients": True}
    run = workflows.run(dataset="study", label_column="mass,nodule,oedema", **settings)
    result = workflows.evaluate(run.folder, "other", label_column="oedema,mass", images=True)
    logits = workflows.predict(run.folder, [f"other/{k}.nii" for k in range(14)]).logits
    truth = [row["oedema"] == "1" for row in table("other/labels.csv")]
    area = metrics.roc_auc_score(truth, torch.sigmoid(logits[:, 2]))
    assert result.scores.by_class["oedema"].auc.value == pytest.approx(area)
    assert list(result.scores.by_class) == ["mass", "oedema"]
    for words in "lacks the model's labels 'nodule'", "slice with the most colour":
        assert words in read_page(result.page).text
