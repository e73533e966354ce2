"""The sections of a sweep's page about the scores on one dataset."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.experiments import Run, Variant
from qiskit_qccnn.report import figures, performance, roc
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.score_tables import more_scores_table, welch_table
from qiskit_qccnn.report.series import numeric_settings

MAX_ROWS = 60
"""A figure with a row for each model shows no more than this. The tables show all."""

_MOST_SETTINGS, _MOST_CURVES, _MOST_MAPS = 3, 8, 6
_LIKE_MONNETS = {
    "scale": ", as in Fig. 2 of Monnet et al",
    "layers": ", as in Fig. 3 of Monnet et al",
}
_BANDS = "Lines are means over seeds, and bands are one standard deviation."


class Maps(NamedTuple):
    """Images, what each is, their feature maps, and words on where they come from."""

    names: list[str]
    images: np.ndarray
    maps: np.ndarray
    source: str


def add_scores(page: Page, variants: list[Variant]) -> None:
    """The scores against each swept number, and seed by seed."""
    if sum(len(variant.runs) for variant in variants) == 1:
        return
    page.heading("Scores")
    keys = numeric_settings(_models(variants))[:_MOST_SETTINGS]
    for key in keys:
        varied = [model for model in _models(variants) if key in model.values]
        level = [variant for variant in variants if key not in variant.values]
        page.figure(
            f"scores-by-{key}",
            partial(performance.against_setting, varied, key, level),
            f"Scores against the setting “{key}”{_LIKE_MONNETS.get(key, '')}. {_BANDS} The upper "
            f"panels take each run's best epoch, which flatters it; the lower ones score the test "
            f"split once.",
        )
    if not keys or len(variants) <= _MOST_CURVES:
        page.figure(
            "scores",
            partial(performance.by_variant, variants[:MAX_ROWS]),
            "Each seed's score, and their mean as a bar. Controls are grey.",
            f"Only the first {MAX_ROWS} are drawn." if len(variants) > MAX_ROWS else "",
        )


def add_leader(
    page: Page, variants: list[Variant], winners: Sequence[str], maps_of: Callable[[Run], Maps]
) -> None:
    """The model with the best validation accuracy, beside its controls. A winner comes first."""
    accuracy = MEASURES["val_accuracy"].scores
    leader, *rivals = sorted(
        _models(variants), key=lambda model: (model.label not in winners, -mean(accuracy(model)))
    )
    by_label = {variant.label: variant for variant in variants}
    controls = {k: by_label[label] for k, label in leader.controls.items() if label in by_label}
    others = list(controls.values()) or rivals[:3]
    if len(variants) <= _MOST_CURVES:
        others = variants
    shown = list({variant.label: variant for variant in [leader, *others]}.values())
    page.heading("Training and testing")
    if rivals:
        among = " among those with an advantage" if leader.label in winners else ""
        page.text(
            f"This section follows “{leader.label}”, which has the best mean validation "
            f"accuracy{among}."
        )
    page.figure(
        "curves",
        partial(performance.learning_curves, shown),
        "Loss and accuracy after each epoch, as in Fig. 4 of Kulkarni et al.",
        _BANDS if len(leader.runs) > 1 else "",
    )
    if controls:
        page.table("welch", welch_table(leader, controls))
    page.table("test", more_scores_table(shown))
    _add_or_explain(page, "ROC curves", partial(_add_roc, page, shown))
    _add_or_explain(page, "feature maps", lambda: _add_maps(page, leader, maps_of(leader.runs[0])))


def _models(variants: list[Variant]) -> list[Variant]:
    """The variants that are not controls, unless only controls have finished."""
    return [variant for variant in variants if not variant.control] or variants


def _add_or_explain(page: Page, what: str, add: Callable[[], None]) -> None:
    """Add something that needs more files than the runs' records, or say why it is missing."""
    try:
        add()
    except InputError as error:
        page.text(f"No {what}. {error}")
    except OSError as error:  # Its message would put the whole path on the page.
        page.text(f"No {what}. {Path(error.filename or 'A file').name} cannot be read.")


def _add_roc(page: Page, shown: list[Variant]) -> None:
    task = shown[0].runs[0].task
    curves = {variant.label: list(map(roc.read_curves, variant.runs)) for variant in shown}
    if task.positive is None:
        what = f"each class against the rest. Left: their mean. Right: for “{shown[0].label}”"
    else:
        what = f"the class “{task.classes[task.positive]}”"
    page.figure(
        "roc",
        partial(roc.roc, curves, task.classes),
        f"ROC curves on the test split, for {what}.",
        "Sensitivities are averaged over seeds." if len(shown[0].runs) > 1 else "",
    )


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
