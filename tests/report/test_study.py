import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import auc

from qiskit_qccnn import workflows
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Predictions, assess, score
from qiskit_qccnn.experiments.sweep import Variant, load_sweep
from qiskit_qccnn.experiments.sweep_plan import Measure
from qiskit_qccnn.report import curves, performance
from qiskit_qccnn.report.findings import findings
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.score_tables import welch_table
from qiskit_qccnn.report.sections import read_answers
from qiskit_qccnn.report.series import numeric_settings, series
from qiskit_qccnn.report.tables import Spread
from qiskit_qccnn.workflows.reporting import report
from qiskit_qccnn.workflows.run_sources import RunSources

JOB = """
dataset = "digits"
train_size = 60
val_size = 30
test_size = 40
epochs = 2
seeds = 2
controls = ["classical"]
[sweep]
encoding = ["rx", "amplitude"]
layers = [1, 2]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(JOB)
    return workflows.sweep(folder / "study.toml", out=folder / "runs", workers=1)


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_sweep_ends_with_its_verdict_and_its_page(study, command, read_page):
    code, out, _ = command(
        "run", study.folder.parent / "study.toml", "--out", study.folder, "--json"
    )
    result = json.loads(out)
    assert (code, result["advantage"]) == (0, False)
    page = read_page(Path(result["report"]))
    page.check_whole()
    assert result["verdict"] in page.text
    figures = "differences scores scores-by-layers curves roc feature-maps correlations spectra"
    figures += " confusion precision-recall reliability errors"
    assert page.names("figures") == {*figures.split(), "fourier-1", "fourier-2"}
    assert "no finite Fourier series" in page.text
    assert str(study.folder.parent) not in page.text

    tables, variants = page.path.parent / "tables", {v.label: v for v in study.variants}
    scores = {label: [run.test_auc for run in v.runs] for label, v in variants.items()}
    for row in table(tables / "scores.csv"):
        assert float(row["Test AUC mean"]) == pytest.approx(np.mean(scores[row["Model"]]))
    rows = table(tables / "comparisons.csv")
    for row in rows:
        twin = scores[variants[row["Model"]].controls["classical"]]
        assert float(row["Difference"]) == pytest.approx(
            np.mean(scores[row["Model"]]) - np.mean(twin)
        )
    best = min(rows, key=lambda row: float(row["p"]))
    assert float(best["Holm's p"]) == pytest.approx(min(1, 4 * float(best["p"])))

    metrics = table(tables / "metrics.csv")
    assert [row["Degree"] for row in metrics] == ["4", "6", "", ""]
    accuracy = [
        np.mean([max(e.val_accuracy for e in run.history) for run in variants[row["Model"]].runs])
        for row in metrics
    ]
    rho = stats.spearmanr([float(row["Expressibility"]) for row in metrics], np.round(accuracy, 9))
    assert float(table(tables / "correlations.csv")[0]["Spearman's ρ"]) == pytest.approx(rho[0])


@pytest.mark.parametrize("kind", [curves.ROC, curves.PRECISION_RECALL])
def test_a_curve_has_the_area_of_its_legend_and_of_the_table(study, kind):
    variant = study.variants[0]
    answers = read_answers(variant)
    scores, (line, _) = assess(answers), curves.draw(kind, {"m": answers}).axes[0].lines
    assert scores.auc.value == pytest.approx(np.mean([run.test_auc for run in variant.runs]))
    area = (scores.auc if kind is curves.ROC else scores.average_precision).value
    assert line.get_label() == f"{area:.3f}  m"
    assert auc(*line.get_data()) == pytest.approx(area, abs=0.01)


def test_the_figure_of_scores_has_the_numbers_of_the_table(study):
    found = findings(study)
    figure = performance.by_variant(study.variants, found.measures)
    first = dict(zip(found.table.header, found.table.cells[0], strict=True))
    means = {name: cell.mean for name, cell in first.items() if isinstance(cell, Spread)}
    drawn = {a.get_xlabel().replace("\n", " "): a.lines[1].get_xdata()[0] for a in figure.axes}
    assert drawn == pytest.approx(means)
    assert first["Parameters"] == 4 + 4 * 16 * 10 + 10


def test_runs_that_stopped_early_cut_no_curve_short(study):
    variant = study.variants[0]
    early, late = variant.runs
    runs = [early.model_copy(update={"history": early.history[:1]}), late]
    line = performance.learning_curves([replace(variant, runs=runs)]).axes[0].lines[0]
    last = (early.history[0].train_loss + late.history[1].train_loss) / 2
    assert line.get_xydata()[-1].tolist() == pytest.approx([2, last])


@pytest.mark.parametrize("multilabel", [False, True])
def test_roc_curves_of_classes_named_like_formulas(study, multilabel, rng):
    task = Task(classes=("-1", "=a", "b, c"), multilabel=multilabel)
    logits = torch.tensor(rng.normal(size=(40, 3)))
    labels = torch.tensor(rng.integers(2, size=(40, 3)) if multilabel else rng.integers(3, size=40))
    Predictions(["image"] * 40, logits, task).write_csv(Path("test_predictions.csv"), labels)
    own = {"folder": Path(), "task": task, "test": score(logits, labels, task)}
    run = study.variants[0].runs[0].model_copy(update=own)
    answers = read_answers(replace(study.variants[0], runs=[run]))
    line = curves.draw(curves.ROC, {"m": answers}).axes[0].lines[0]
    assert line.get_label() == f"{run.test.auc:.3f}  m"


def test_lines_join_the_models_that_differ_in_one_setting(study):
    models = [variant for variant in study.variants if not variant.control]
    shown = [MEASURES["test_auc"]]
    assert numeric_settings(models) == ["layers"]
    assert list(series(models, "layers")) == ["encoding=rx", "encoding=amplitude"]
    named = [replace(m, label=f"Mine, layers={m.values['layers']}") for m in models[:2]]
    assert list(series([*named, *models[2:]], "layers")) == ["Mine", "encoding=amplitude"]
    line = performance.against_setting(models, "layers", [], shown).axes[0].lines[1]
    means = [np.mean([run.test_auc for run in model.runs]) for model in models[2:]]
    np.testing.assert_allclose(line.get_xydata(), np.c_[[1, 2], means])
    scales = [replace(m, values={"scale": np.pi * 4**k / 4}) for k, m in enumerate(models[:3])]
    labels = performance.against_setting(scales, "scale", [], shown).axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == ["π/4", "π", "4π"]


def test_a_loss_is_better_when_lower(study):
    model, twin = study.variants[0], study.variants[-1]
    losses = [[run.history[-1].train_loss for run in v.runs] for v in (model, twin)]
    row = welch_table(model, {"classical": twin}).cells[0]
    assert row[2:4] == pytest.approx([np.mean(losses[1]), np.mean(losses[0])])
    assert row[-1] == pytest.approx(
        stats.ttest_ind(*losses, equal_var=False, alternative="less")[1]
    )


def test_an_unfinished_sweep_with_odd_names_is_reported_as_text(study, read_page, undrawn):
    shutil.copytree(study.folder, "copy", ignore=shutil.ignore_patterns("report"))
    manifest = Path("copy/sweep.json")
    odd = '=1 <script>"$x_{$"</script> 5% & more'
    fields = json.loads(manifest.read_text())
    fields["name"] = fields["variants"][0]["label"] = odd
    manifest.write_text(json.dumps(fields))
    variants = load_sweep("copy").variants
    for run in *variants[1].runs, *variants[2].runs, variants[3].runs[0]:
        shutil.rmtree(run.folder)
    page = read_page(report("copy"))
    assert odd in page.text
    assert "script" not in page.tags
    assert "5 of the 12 runs have no result" in page.text
    assert table(Path("copy/report/tables/scores.csv"))[0]["Model"] == f"'{odd}"
    assert r"5\% \& more" in Path("copy/report/tables/scores.tex").read_text()
    performance.by_variant(
        variants[:1], [MEASURES["test_auc"]]
    ).draw_without_rendering()  # mathtext would refuse it


@pytest.fixture
def own_run(rng):
    images = rng.integers(0, 255, (80, 8, 8), dtype=np.uint8)
    np.savez("clinic.npz", images=images, labels=np.arange(80) % 2)
    return workflows.run(dataset="clinic.npz", epochs=1, out="one")


def test_a_users_own_images_are_shown_only_as_averages_unless_asked(own_run):
    shared, own = RunSources([], images=False), RunSources([], images=True)
    answers = read_answers(Variant("model", {}, None, {}, [own_run], {}))
    assert shared.errors(own_run, answers).images.std() < 0.2
    assert own.errors(own_run, answers).images.std() > 0.5
    averaged, single = shared.maps(own_run), own.maps(own_run)
    assert averaged.images.std() < 0.2 < 0.5 < single.images.std()
    assert averaged.maps.shape == (2, 4, 4, 4)
    np.savez("clinic.npz", images=np.arange(80 * 64).reshape(80, 8, 8), labels=np.arange(80) % 2)
    with pytest.raises(ValueError, match="has changed"):
        RunSources([], images=False).maps(own_run)


def test_one_run_without_its_data_still_gets_a_page(own_run, read_page, undrawn):
    assert "feature-maps" in read_page(report("one")).names("figures")
    Path("clinic.npz").unlink()
    Path("one/test_predictions.csv").write_text("image\n")
    Path("one/report/figures/mine.png").touch()
    page = read_page(report("one"))
    for words in (
        "No verdict.",
        "No feature maps.",
        "No scores with intervals",
        "interval over patients",
    ):
        assert words in page.text
    assert page.names("figures") == {"curves", "spectra", "fourier-1", "mine"}


def test_depths_are_drawn_for_runs_of_a_pooling_filter(read_page, undrawn, monkeypatch):
    for module in "analysis", "report":
        monkeypatch.setattr(f"qiskit_qccnn.{module}.depth.KERNEL_SIZES", (2, 3))
    workflows.run(circuit="pooling", train_size=20, epochs=1, out="one")
    assert "depth" in read_page(report("one")).names("figures")
    rows = table(Path("one/report/tables/depth.csv"))
    assert [row["Qubits"] for row in rows] == ["4", "9", "4", "9"]
    assert not list(Path.home().rglob("*.json"))


def test_other_files_are_never_overwritten(study):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    with pytest.raises(FileExistsError, match="nothing was overwritten"):
        report(study.folder, out="site")
    assert Path("site/index.html").read_text() == "mine"
    with pytest.raises(FileNotFoundError, match="neither a sweep nor a finished run"):
        report("site")


def test_failed_runs_are_named_and_fail_the_command(command, undrawn):
    Path("job.toml").write_text(
        'train_size = 20\nepochs = 2\nmodel = "linear"\noptimiser = "sgd"\n'
        "[sweep]\nlearning_rate = [0.1, 1e38]\n"
    )
    code, out, errors = command("run", "job.toml", "--workers", 1)
    assert code == 1
    assert "Failed: learning_rate=1e+38, seed 0: Training diverged" in errors
    assert "No verdict." in out
    assert Path(out.split("Report: ")[1].strip()).is_file()


def test_a_verdict_can_test_each_measure_that_a_job_may_name():
    assert set(get_args(Measure)) == set(MEASURES)


def test_a_slip_in_naming_the_folder_or_the_page_is_explained(study):
    with pytest.raises(FileNotFoundError, match=r"Name one that it contains, such as .*runs\.$"):
        report(study.folder.parent)
    Path("evaluation.json").touch()
    with pytest.raises(FileNotFoundError, match="has its page already"):
        report(".")
    with pytest.raises(ValueError, match=r"is the folder for index\.html"):
        report(study.folder, out="page.html")
