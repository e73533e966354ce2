"""The sections of a sweep's page about the scores on one dataset."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation import Answers, Breakdown
from qiskit_qccnn.evaluation.subgroups import group_by
from qiskit_qccnn.experiments import Classifier, Run, Variant
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.report import diagnostics, figures, performance
from qiskit_qccnn.report.diagnostic_figures import Errors
from qiskit_qccnn.report.measures import Measure
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.score_tables import folds_table, more_scores_table, welch_table
from qiskit_qccnn.report.series import numeric_settings

MAX_ROWS = 60
"""A figure with a row for each model shows no more than this. The tables show all."""

_MOST_SETTINGS, _MOST_CURVES, _MOST_MAPS = 3, 8, 6
_LIKE_MONNETS = {
    "scale": ", as in Fig. 2 of Monnet et al",
    "layers": ", as in Fig. 3 of Monnet et al",
}
_BANDS = "Lines are means over seeds, and bands are one standard deviation."

_CLASSICAL_FIRST, _MOST_BESIDE = ("classical", "random_features"), 2
"""The controls whose intervals stand beside a model's, where it has them."""


class Maps(NamedTuple):
    """Images, what each is, their feature maps, and words on where they come from."""

    names: list[str]
    images: np.ndarray
    maps: np.ndarray
    source: str


class Sources(Protocol):
    """What a page needs beyond the runs' records. Where it is lacking, an error says why."""

    def model(self, run: Run) -> Classifier: ...
    def cells(self, run: Run) -> dict[str, list[str | None]]: ...
    def maps(self, run: Run) -> Maps: ...
    def errors(self, run: Run, answers: Answers) -> Errors: ...


class Leader(NamedTuple):
    """The model that the page follows.

    Attributes:
        variant: The model.
        controls: Its controls, by their kind.
        shown: It and the variants whose curves are drawn with its own.
        reason: Why it is this one, as a clause, if there were others.
    """

    variant: Variant
    controls: dict[str, Variant]
    shown: list[Variant]
    reason: str

    @classmethod
    def among(cls, variants: list[Variant], winners: Sequence[str], by: Measure) -> Leader:
        """The model with the best mean of a validation score. A winner comes first."""
        leader, *rivals = sorted(
            _models(variants),
            key=lambda model: (model.label not in winners, -fmean(by.scores(model) or [0])),
        )
        by_label = {variant.label: variant for variant in variants}
        kinds = sorted(leader.controls, key=lambda kind: kind not in _CLASSICAL_FIRST)
        labels = {kind: leader.controls[kind] for kind in kinds}
        controls = {kind: by_label[label] for kind, label in labels.items() if label in by_label}
        # Every figure takes its models in this order, so that each keeps its colour.
        order = [leader, *(controls.values() or rivals[:3])]
        if len(variants) <= _MOST_CURVES:
            order += variants
        shown = list({variant.label: variant for variant in order}.values())
        among = " among those with an advantage" if leader.label in winners else ""
        reason = f"has the best mean {by.title}{among}" if rivals else ""
        return cls(leader, controls, shown, reason)


def add_scores(page: Page, variants: list[Variant], measures: Sequence[Measure]) -> None:
    """The scores of the first table against each swept number, and seed by seed."""
    if sum(len(variant.runs) for variant in variants) == 1:
        return
    page.heading("Scores")
    keys = numeric_settings(_models(variants))[:_MOST_SETTINGS]
    for key in keys:
        varied = [model for model in _models(variants) if key in model.values]
        level = [variant for variant in variants if key not in variant.values]
        page.figure(
            f"scores-by-{key}",
            partial(performance.against_setting, varied, key, level, measures),
            f"The scores of Table 1 against the setting “{key}”{_LIKE_MONNETS.get(key, '')}.",
            _BANDS,
        )
    if not keys or len(variants) <= _MOST_CURVES:
        page.figure(
            "scores",
            partial(performance.by_variant, variants[:MAX_ROWS], measures),
            "The scores of Table 1 for each seed, and their mean as a bar. Controls are grey.",
            f"Only the first {MAX_ROWS} are drawn." if len(variants) > MAX_ROWS else "",
        )


def add_training(page: Page, leader: Leader, sources: Sources) -> None:
    """How the leader and the models beside it learned, and how their scores scatter."""
    model, run = leader.variant, leader.variant.runs[0]
    page.heading("Training and testing")
    if leader.reason:
        page.text(f"Up to its methods, the page follows “{model.label}”, which {leader.reason}.")
    lengths = [{len(each.history) for each in variant.runs} for variant in leader.shown]
    page.with_caveat(leak_caveat(model.runs)).figure(
        "curves",
        partial(performance.learning_curves, leader.shown),
        "Loss and accuracy after each epoch, as in Fig. 4 of Kulkarni et al.",
        _BANDS if len(model.runs) > 1 else "",
        "A run's curve is the mean over its folds." if run.folds else "",
        "A run that stopped early counts with its last epoch from then on."
        if any(len(own) > 1 for own in lengths)
        else "",
    )
    if leader.controls:
        page.table("welch", welch_table(model, leader.controls))
    page.table("test", more_scores_table(leader.shown))
    if run.folds:
        page.table("folds", folds_table(leader.shown))
    with page.or_else("No feature maps."):
        _add_maps(page, model, sources.maps(run))


def add_diagnostics(page: Page, leader: Leader, sources: Sources) -> None:
    """The leader's scores with intervals beside its classical controls', and its worst errors."""
    model, run = leader.variant, leader.variant.runs[0]
    page.heading("Diagnostic performance")
    with page.or_else("No scores with intervals, and no curves."):
        compared = [model, *list(leader.controls.values())[:_MOST_BESIDE]]
        answers = {variant.label: read_answers(variant) for variant in leader.shown}
        own = answers[model.label]
        cells = sources.cells(run)
        groups = {name: group_by(name, cells[name], own.patients) for name in cells}
        scores = {each.label: Breakdown.of(answers[each.label], groups) for each in compared}
        marked = page.with_caveat(leak_caveat(model.runs))
        diagnostics.add_assessment(marked, scores, own)
        diagnostics.add_curves(marked, answers)
        moved = (run.settings.get(key) for key in ("fit_threshold", "class_weights"))
        diagnostics.add_reliability(marked, scores, run.task, diagnostics.on_probabilities(*moved))
        diagnostics.add_subgroups(marked, scores, own)
        whose = f"“{model.label}” with seed {run.settings['seed']}"
        errors = partial(sources.errors, run, own)
        diagnostics.add_errors(page, errors, whose, "that run's test_predictions.csv")


def read_answers(variant: Variant) -> Answers:
    """The test predictions of a variant's runs. Without their patients, each image is one."""
    stored = [run.predictions() for run in variant.runs]
    first = stored[0]
    if not all(each.labels.equal(first.labels) for each in stored):
        raise InputError(f"The runs of “{variant.label}” have different test images.")
    patients = first.origins.patients if first.origins else range(len(first.labels))
    logits, run = [each.predictions.logits for each in stored], variant.runs[0]
    return Answers.of(logits, first.labels, run.task, patients, run.widening)


def _models(variants: list[Variant]) -> list[Variant]:
    """The variants that are not controls, unless only controls have finished."""
    return [variant for variant in variants if not variant.control] or variants


def _add_maps(page: Page, leader: Variant, found: Maps) -> None:
    count = found.maps.shape[1]
    page.figure(
        "feature-maps",
        partial(figures.feature_maps, found.names, found.images, found.maps[:, :_MOST_MAPS]),
        f"Feature maps of “{leader.label}” after training, {found.source}. Each column has a "
        f"colour scale of its own, and each map is headed by its range.",
        f"These are the first {_MOST_MAPS} of {count}." if count > _MOST_MAPS else "",
        "Volumes show their middle slice." if found.images.ndim == 5 else "",
    )
