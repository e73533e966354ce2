"""What a sweep found, as tables and a verdict. Nothing here draws."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from qiskit_qccnn._text import counted
from qiskit_qccnn.evaluation import Verdict, welch_test
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report.evidence import sweep_verdict, tested_title
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.tables import Interval, Spread, Table, chance

_SUMMARY = "val_accuracy", "test_accuracy", "test_auc"
_KULKARNI = "train_loss", "val_loss", "test_auc", "test_accuracy"


@dataclass(frozen=True)
class Findings:
    """A sweep's table of scores, and what follows from it.

    Attributes:
        sweep: The sweep.
        table: A row for each variant.
        judgement: The verdict, with every comparison.
    """

    sweep: Sweep
    table: Table
    judgement: Verdict

    @property
    def verdict(self) -> str:
        """The verdict, as a paragraph."""
        return str(self.judgement)

    @property
    def advantage(self) -> bool | None:
        """Whether a model beat all its controls, or ``None`` if nothing could be tested."""
        return self.judgement.advantage

    @property
    def notes(self) -> list[str]:
        """The runs' remarks on their data, each once."""
        return list(dict.fromkeys(note for run in self.sweep.runs for note in run.notes))

    @property
    def splits_by(self) -> list[str]:
        """What the runs' splits were made by, where they recorded it."""
        return list(dict.fromkeys(run.split_by for run in self.sweep.runs if run.split_by))

    @property
    def alarm(self) -> str | None:
        """What must be read before any score: that runs gave one answer to every image."""
        runs = self.sweep.runs
        if not (dead := sum(run.one_answer for run in runs)):
            return None
        which = "The model" if len(runs) == 1 else f"{dead} of the {len(runs)} runs"
        return f"{which} gave the same answer to every test image."

    def as_dict(self) -> dict[str, Any]:
        """Everything, in the types of JSON."""
        variants = [
            {"label": v.label, "values": v.values, "control": v.control, "seeds": len(v.runs)}
            | {name: _mean(MEASURES[name].scores(v)) for name in _SUMMARY}
            | {"scores": {name: measure.scores(v) for name, measure in MEASURES.items()}}
            | {"one_answer": sum(run.one_answer for run in v.runs), "failures": v.failures}
            for v in self.sweep.variants
        ]
        comparisons = [
            {"model": c.model, "control": c.control, **asdict(c.comparison)}
            | {"adjusted_p_value": c.adjusted, "significant": c.won}
            for c in self.judgement.contests
        ]
        return {
            "name": self.sweep.name,
            "measure": self.sweep.measure,
            "tested": tested_title(self.sweep),
            "advantage": self.advantage,
            "verdict": self.verdict,
            "notes": self.notes,
            "split_by": self.splits_by,
            "variants": variants,
            "comparisons": comparisons,
        }


def findings(sweep: Sweep) -> Findings:
    """The table and the verdict of a sweep, finished or not."""
    table = Table(
        "Scores at each run's chosen epoch, as the mean ± standard deviation over seeds. "
        "“One answer” counts the runs that gave every test image the same class.",
        ["Model", "Seeds", *(MEASURES[name].heading for name in _SUMMARY), "One answer"],
        [
            [
                variant.label,
                len(variant.runs),
                *(Spread.of(MEASURES[name].scores(variant)) for name in _SUMMARY),
                sum(run.one_answer for run in variant.runs),
            ]
            for variant in sweep.variants
        ],
        leak_caveat(sweep.runs),
    )
    return Findings(sweep, table, sweep_verdict(sweep))


def contests_table(found: Findings) -> Table:
    """Each model against each of its controls, on the measure of the verdict."""
    rows = []
    for contest in found.judgement.contests:
        test = contest.comparison
        interval = test.interval and Interval(*test.interval)
        figures = test.effect_size, chance(test.p_value), chance(contest.adjusted)
        rows.append([contest.model, contest.control, test.difference, interval, *figures])
    return Table(
        f"Each model's {tested_title(found.sweep)} minus its control's, without leaked images. The "
        f"intervals and the one-tailed p-values allow for both patients and seeds. Holm's "
        f"correction spans the table, and the intervals are not corrected.",
        ["Model", "Control", "Difference", "95% interval", "Hedges' g", "p", "Holm's p"],
        rows,
    )


def welch_table(model: Variant, controls: dict[str, Variant]) -> Table:
    """Table 1 of Kulkarni et al., for one model against each of its controls."""
    rows = []
    for kind, control in controls.items():
        for measure in map(MEASURES.__getitem__, _KULKARNI):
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
    columns: dict[str, Callable[[Run], float | None]] = {
        "Balanced accuracy": lambda run: run.test.balanced_accuracy
    }
    if first.task.binary and first.task.positive is None:
        about = "Neither class is known to be the positive one."
        for name in first.task.classes:
            columns[f"Recall of {name}"] = partial(_recall, name)
    else:
        positive = first.test.positive_class
        about = "Sensitivity is a mean over classes."
        if positive:
            about = f"Sensitivity is for the class “{positive}”."
        columns["Sensitivity"] = lambda run: run.test.sensitivity
        columns["Specificity"] = lambda run: run.test.specificity
    header, rows = ["Model", *columns], list[list[object]]()
    for variant in variants:
        scores = [list(map(column, variant.runs)) for column in columns.values()]
        rows.append(
            [variant.label, *(Spread.of([s for s in own if s is not None]) for own in scores)]
        )
    if all(len(variant.runs) == 1 for variant in variants):
        header.append(f"AUC, 95% interval over {'patients' if first.test.patients else 'images'}")
        for row, variant in zip(rows, variants, strict=True):
            interval = variant.runs[0].test.auc_interval
            row.append(interval and Interval(*interval))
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


def _recall(name: str, run: Run) -> float | None:
    return run.test.recalls.get(name)


def _mean(scores: list[float]) -> float | None:
    return float(np.mean(scores)) if scores else None
