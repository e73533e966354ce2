"""What a sweep found, as tables and a verdict. Nothing here draws."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qiskit_qccnn.analysis import Verdict, judge, welch_test
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report.tables import Interval, Spread, Table, chance


class Measure(NamedTuple):
    """A score of a run."""

    title: str
    of: Callable[[Run], float | None]
    higher_is_better: bool = True

    @property
    def heading(self) -> str:
        """The title, for the start of a line."""
        return self.title[0].upper() + self.title[1:]

    def scores(self, variant: Variant) -> list[float]:
        """The score of each of a variant's runs that has one."""
        return [score for run in variant.runs if (score := self.of(run)) is not None]


MEASURES = {
    "val_accuracy": Measure("validation accuracy", lambda run: run.val_accuracy),
    "test_accuracy": Measure("test accuracy", lambda run: run.test_accuracy),
    "test_auc": Measure("test AUC", lambda run: run.test_auc),
    "test_balanced_accuracy": Measure(
        "balanced test accuracy", lambda run: run.test.balanced_accuracy
    ),
    "best_train_accuracy": Measure(
        "best training accuracy", lambda run: max(epoch.train_accuracy for epoch in run.history)
    ),
    "best_val_accuracy": Measure(
        "best validation accuracy", lambda run: max(epoch.val_accuracy for epoch in run.history)
    ),
    "train_loss": Measure("last training loss", lambda run: run.history[-1].train_loss, False),
    "val_loss": Measure("last validation loss", lambda run: run.history[-1].val_loss, False),
}

_SUMMARY = "val_accuracy", "test_accuracy", "test_auc"
_KULKARNI = "train_loss", "val_loss", "test_auc", "test_accuracy"
_CLASSICAL = {"classical", "bounded", "linear"}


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

    def as_dict(self) -> dict[str, Any]:
        """Everything, in the types of JSON."""
        variants = [
            {"label": v.label, "values": v.values, "control": v.control, "seeds": len(v.runs)}
            | {name: _mean(MEASURES[name].scores(v)) for name in _SUMMARY}
            | {"scores": {name: measure.scores(v) for name, measure in MEASURES.items()}}
            | {"one_answer": sum(map(gives_one_answer, v.runs)), "failures": v.failures}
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
            "advantage": self.advantage,
            "verdict": self.verdict,
            "variants": variants,
            "comparisons": comparisons,
        }


def findings(sweep: Sweep) -> Findings:
    """The table and the verdict of a sweep, finished or not."""
    measure = MEASURES[sweep.measure]
    verdict = judge(
        {variant.label: measure.scores(variant) for variant in sweep.variants},
        {variant.label: variant.controls for variant in sweep.variants},
        measure=measure.title,
        higher_is_better=measure.higher_is_better,
    )
    table = Table(
        "Scores at each run's chosen epoch, as the mean ± standard deviation over seeds. "
        "“One answer” counts the runs that gave every test image the same class.",
        ["Model", "Seeds", *(MEASURES[name].heading for name in _SUMMARY), "One answer"],
        [
            [
                variant.label,
                len(variant.runs),
                *(Spread.of(MEASURES[name].scores(variant)) for name in _SUMMARY),
                sum(map(gives_one_answer, variant.runs)),
            ]
            for variant in sweep.variants
        ],
    )
    reasons = (*verdict.reasons, *_caveats(sweep, verdict))
    return Findings(sweep, table, replace(verdict, reasons=reasons))


def gives_one_answer(run: Run) -> bool:
    """Whether a run predicted the same for every test image, as a dead network does."""
    counts = np.array(run.test.confusion)
    if run.task.multilabel:
        return bool(np.isin(counts[:, 1] + counts[:, 3], [0, run.test.count]).all())
    return bool(counts.sum(0).max() == run.test.count)


def contests_table(found: Findings) -> Table:
    """Each model against each of its controls, on the measure of the verdict."""
    rows = []
    for contest in found.judgement.contests:
        test = contest.comparison
        interval = test.interval and Interval(*test.interval)
        figures = test.effect_size, chance(test.p_value), chance(contest.adjusted)
        rows.append([contest.model, contest.control, test.difference, interval, *figures])
    return Table(
        f"Each model's {MEASURES[found.sweep.measure].title} minus its control's. The p-values "
        f"are from one-tailed Welch tests; Holm's correction spans the table. The intervals are "
        f"not corrected.",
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
        f"The interval is for the model minus the control. The one-tailed p-values are not "
        f"corrected, so they do not replace the verdict.",
        ["Control", "Measure", "Control's", "Model's", "95% interval", "Hedges' g", "p"],
        rows,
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
    )


def _caveats(sweep: Sweep, verdict: Verdict) -> list[str]:
    """What a reader should know before quoting the verdict."""
    caveats, variants = [], {variant.label: variant for variant in sweep.variants}
    if not verdict.contests:
        caveats.append('To add some, put controls = ["classical", "frozen"] in the job.')
    if missing := sweep.missing:
        total = missing + sum(len(variant.runs) for variant in sweep.variants)
        caveats.append(f"{missing} of the {total} runs have no result, and are left out.")
    if not verdict.advantage:
        return caveats
    winners = [variants[label] for label in verdict.winners]
    if not any(_CLASSICAL & winner.controls.keys() for winner in winners):
        caveats.append("None of these controls is a classical model.")
    beaten = {label for winner in winners for label in winner.controls.values()}
    if dead := sum(gives_one_answer(run) for label in beaten for run in variants[label].runs):
        caveats.append(f"In {dead} of their runs the controls gave one answer to every image.")
    if sweep.measure == "val_accuracy":
        caveats.append("The validation split can also choose the epoch, so check the test scores.")
    caveats.append(
        "The seeds share one split, so this is evidence about training on these images, and not "
        "about other patients."
    )
    return caveats


def _mean(scores: list[float]) -> float | None:
    return float(np.mean(scores)) if scores else None
