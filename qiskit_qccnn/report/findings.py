"""What a sweep found, as tables and a verdict. Nothing here draws."""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from qiskit_qccnn.evaluation import Verdict
from qiskit_qccnn.experiments.classifier import ParameterCounts
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report.evidence import sweep_verdict, tested_title
from qiskit_qccnn.report.measures import MEASURES, SUMMARY, Measure, shown_measures
from qiskit_qccnn.report.tables import Spread, Table


@dataclass(frozen=True)
class Findings:
    """A sweep's table of scores, and what follows from it.

    Attributes:
        sweep: The sweep.
        measures: The scores that its table and its figures show.
        table: A row for each variant.
        judgement: The verdict, with every comparison.
    """

    sweep: Sweep
    measures: list[Measure]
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
            "variants": [_as_dict(variant) for variant in self.sweep.variants],
            "comparisons": comparisons,
        }


def findings(sweep: Sweep) -> Findings:
    """The table and the verdict of a sweep, finished or not."""
    measures, counts = shown_measures(sweep), list(map(_parameters, sweep.variants))
    sizes = {"Parameters": "total"} if any(counts) else {}
    # A frozen filter changes the count too little for a column, but a frozen backbone does not.
    if any(own and own.trainable < 0.9 * own.total for own in counts):
        sizes["Trained"] = "trainable"
    rows = [
        [
            variant.label,
            *(own and getattr(own, name) for name in sizes.values()),
            len(variant.runs),
            *(Spread.of(measure.scores(variant)) for measure in measures),
            sum(run.one_answer for run in variant.runs),
        ]
        for variant, own in zip(sweep.variants, counts, strict=True)
    ]
    caption = "Scores at each run's chosen epoch, as the mean ± standard deviation over seeds."
    if any(measure.title.startswith(("best", "last")) for measure in measures):
        caption += " A best or last score is that of the best or the last epoch instead."
    if any(run.folds for run in sweep.runs):
        caption += " Test scores are pooled over the folds, and the others are means over them."
    table = Table(
        f"{caption} “One answer” counts the runs that gave every test image the same class.",
        ["Model", *sizes, "Seeds", *(measure.heading for measure in measures), "One answer"],
        rows,
        leak_caveat(sweep.runs),
    )
    return Findings(sweep, measures, table, sweep_verdict(sweep))


def _parameters(variant: Variant) -> ParameterCounts | None:
    return next((run.parameters for run in variant.runs if run.parameters), None)


def _as_dict(variant: Variant) -> dict[str, Any]:
    scores = {name: measure.scores(variant) for name, measure in MEASURES.items()}
    counts = _parameters(variant)
    return {
        "label": variant.label,
        "values": variant.values,
        "control": variant.control,
        "parameters": counts and counts.model_dump(),
        "seeds": len(variant.runs),
        **{name: fmean(scores[name]) if scores[name] else None for name in SUMMARY},
        "scores": scores,
        "one_answer": sum(run.one_answer for run in variant.runs),
        "failures": variant.failures,
    }
