"""The tables of a sweep's page that compare its runs."""

from collections.abc import Sequence

from qiskit_qccnn._text import counted
from qiskit_qccnn.evaluation import Scores, welch_test
from qiskit_qccnn.evaluation.verdict import Contest
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report.evidence import tested_title
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.tables import Interval, Spread, Table, chance

_KULKARNI = [MEASURES[name] for name in ("train_loss", "val_loss", "test_auc", "test_accuracy")]


def contests_table(sweep: Sweep, contests: Sequence[Contest]) -> Table:
    """Each model against each of its controls, on the measure of the verdict."""
    rows = []
    for contest in contests:
        test = contest.comparison
        interval = test.interval and Interval(*test.interval)
        figures = test.effect_size, chance(test.p_value), chance(contest.adjusted)
        rows.append([contest.model, contest.control, test.difference, interval, *figures])
    return Table(
        f"Each model's {tested_title(sweep)} minus its control's, without leaked images. The "
        f"intervals and the one-tailed p-values allow for both patients and seeds. Holm's "
        f"correction spans the table, and the intervals are not corrected.",
        ["Model", "Control", "Difference", "95% interval", "Hedges' g", "p", "Holm's p"],
        rows,
    )


def welch_table(model: Variant, controls: dict[str, Variant]) -> Table:
    """Table 1 of Kulkarni et al., for one model against each of its controls."""
    rows = []
    for kind, control in controls.items():
        for measure in _KULKARNI:
            scores = measure.scores(model), measure.scores(control)
            test = welch_test(*scores, higher_is_better=measure.higher_is_better)
            interval = test.interval and Interval(*test.interval)
            figures = *test.means[::-1], interval, test.effect_size, chance(test.p_value)
            rows.append([kind, measure.heading, *figures])
    return Table(
        f"Means over seeds for “{model.label}” and its controls, as in Table 1 of Kulkarni et al. "
        f"The interval is for the model minus the control. It and the one-tailed p-value allow for "
        f"the seeds alone, not for the patients, so they do not replace the verdict.",
        ["Control", "Measure", "Control's", "Model's", "95% interval", "Hedges' g", "p"],
        rows,
        leak_caveat(model.runs),
    )


def more_scores_table(variants: list[Variant]) -> Table:
    """The test scores that the first table leaves out, for variants on one dataset."""
    first = variants[0].runs[0]
    rows: list[list[object]] = []
    for variant in variants:
        by_run = [_more_scores(run.test, run.task.binary) for run in variant.runs]
        columns = zip(*(scores.values() for scores in by_run), strict=True)
        known = [[score for score in column if score is not None] for column in columns]
        rows.append([variant.label, *map(Spread.of, known)])
    header = ["Model", *_more_scores(first.test, first.task.binary)]
    if all(len(variant.runs) == 1 for variant in variants):
        header.append(f"AUC, 95% interval over {'patients' if first.test.patients else 'images'}")
        for row, variant in zip(rows, variants, strict=True):
            interval = variant.runs[0].test.auc_interval
            row.append(interval and Interval(*interval))
    if first.test.positive_class:
        about = f"Sensitivity is for the class “{first.test.positive_class}”."
    elif first.task.binary:
        about = "Neither class is known to be the positive one."
    else:
        about = "Sensitivity is a mean over classes."
    images = counted(first.test.count, "test image")
    if first.test.patients:
        images += f" of {counted(first.test.patients, 'patient')}"
    return Table(
        f"More scores on the {images}, where always giving the commonest answer has an accuracy "
        f"of {first.test.majority_rate:.3f}. {about}",
        header,
        rows,
        leak_caveat([first]),
    )


def folds_table(variants: list[Variant]) -> Table:
    """Each fold's own test AUC and the pooled one, for the variants with the first one's folds."""
    folds = variants[0].runs[0].folds
    alike = [variant for variant in variants if len(variant.runs[0].folds) == len(folds)]
    rows: list[list[object]] = []
    for place in range(len(folds)):
        by_variant = ([run.folds[place].test_auc for run in variant.runs] for variant in alike)
        known = [[area for area in areas if area is not None] for areas in by_variant]
        rows.append([str(place + 1), *map(Spread.of, known)])
    rows.append(["Pooled", *(Spread.of(MEASURES["test_auc"].scores(each)) for each in alike)])
    return Table(
        "The test AUC of each fold and of the pooled predictions. The pooled one is the lower "
        "where the folds' models put their probabilities on different scales.",
        ["Fold", *(variant.label for variant in alike)],
        rows,
        leak_caveat(alike[0].runs),
    )


def runs_table(sweep: Sweep) -> Table:
    """Every score of every run."""
    return Table(
        "Every run, with the name of its folder among the sweep's runs.",
        ["Model", "Seed", "Chosen epoch", *(each.heading for each in MEASURES.values()), "Folder"],
        [
            [
                v.label,
                run.settings["seed"],
                run.best_epoch,
                *(measure.of(run) for measure in MEASURES.values()),
                run.folder.name,
            ]
            for v in sweep.variants
            for run in v.runs
        ],
        leak_caveat(sweep.runs),
    )


def _more_scores(test: Scores, binary: bool) -> dict[str, float | None]:
    rates = {"Sensitivity": test.sensitivity, "Specificity": test.specificity}
    if binary and test.positive_class is None:
        rates = {f"Recall of {name}": recall for name, recall in test.recalls.items()}
    return {"Balanced accuracy": test.balanced_accuracy, **rates}
