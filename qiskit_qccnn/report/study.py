"""The page of a sweep, or of a single run."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._text import some
from qiskit_qccnn.analysis import Profile
from qiskit_qccnn.analysis.depth import Depth
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report import depth, figures, performance
from qiskit_qccnn.report.evidence import tested_title
from qiskit_qccnn.report.filters import add_fourier, add_metrics
from qiskit_qccnn.report.findings import (
    Findings,
    contests_table,
    findings,
    more_scores_table,
    runs_table,
    welch_table,
)
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.series import numeric_settings
from qiskit_qccnn.report.tables import Table

MAX_ROWS = 60
"""A figure with a row for each model shows no more than this. The tables show all."""

_MOST_SETTINGS, _MOST_CURVES, _MOST_IN_ONE_TABLE = 3, 8, 16
_MOST_MAPS = 6
_SOURCES = (
    "Monnet et al. (2024), “Understanding the effects of data encoding on quantum-classical "
    "convolutional neural networks”, arXiv:2405.03027. Kulkarni et al. (2022), arXiv:2202.10452. "
    "Expressibility and entangling capability follow Sim et al. (2019), and the effective "
    "dimension follows Abbas et al. (2021)."
)


class Maps(NamedTuple):
    """Images, what each is, their feature maps, and words on where they come from."""

    names: list[str]
    images: np.ndarray
    maps: np.ndarray
    source: str


def study_page(
    sweep: Sweep,
    profiles: Mapping[str, Profile | str],
    maps_of: Callable[[Run], Maps],
    depths: tuple[str, dict[str, list[Depth]]],
) -> Page:
    """The page.

    Args:
        sweep: The results, with at least one finished run.
        profiles: For each quantum model's label, its filter's metrics, or why there are none.
        maps_of: Gives a run's feature maps, or raises an error that says why there are none.
        depths: The name of a device, and the depths of the pooling filters on it.
    """
    found, groups = findings(sweep), dict[str, list[Variant]]()
    for variant in sweep.variants:
        if variant.runs:
            groups.setdefault(variant.runs[0].settings["dataset"], []).append(variant)
    runs = sweep.runs
    names = ", ".join(Path(dataset).name for dataset in groups)
    size = "One run" if len(runs) == 1 else f"{len(runs):,} runs"
    page = Page(sweep.name, f"{size} on {names}")
    if found.alarm:
        page.box(found.alarm, "The accuracy of such a run shows no skill.")
    page.box(found.judgement.headline, " ".join(found.judgement.reasons))
    _add_results(page, found)
    known = {label: own for label, own in profiles.items() if isinstance(own, Profile)}
    for number, (dataset, variants) in enumerate(groups.items(), 1):
        several = len(groups) > 1
        part = _Part(page, f"-{number}" * several, f": {Path(dataset).name}" * several, variants)
        part.add_scores()
        part.add_leader(found.judgement.winners, maps_of)
        if profiled := [variant for variant in variants if variant.label in known]:
            page.heading(f"Circuit metrics{part.tag}")
            add_metrics(page, part.suffix, profiled, known)
    for reason in dict.fromkeys(own for own in profiles.values() if isinstance(own, str)):
        labels = [label for label, own in profiles.items() if own == reason]
        page.text(f"No circuit metrics for {some(labels, 10, '; ')}. {reason}")
    add_fourier(page, [variant for variant in sweep.variants if variant.label in known], known)
    _add_depth(page, *depths)
    _add_record(page, sweep, runs)
    return page


def _add_results(page: Page, found: Findings) -> None:
    page.heading("Results")
    rows = list(zip(found.sweep.variants, found.table.cells, strict=True))
    models = [row for variant, row in rows if not variant.control]
    if len(rows) <= _MOST_IN_ONE_TABLE or len(models) == len(rows):
        page.table("scores", found.table)
    else:
        rows.sort(key=lambda pair: pair[0].control or "")
        controls = [row for variant, row in rows if variant.control]
        page.table("scores", replace(found.table, cells=models))
        page.table(
            "controls", replace(found.table, caption="The same for the controls.", cells=controls)
        )
    if found.splits_by:
        page.text(f"Split by: {'; '.join(found.splits_by)}.")
    for note in dict.fromkeys(map(_without_names, found.notes)):
        page.text(note)
    failures = [
        [variant.label, seed, reason]
        for variant in found.sweep.variants
        for seed, reason in variant.failures.items()
    ]
    if failures:
        page.table("failures", Table("Runs without a result.", ["Model", "Seed", "Why"], failures))
    if contests := found.judgement.contests:
        shown = list(dict.fromkeys(contest.model for contest in contests))[:MAX_ROWS]
        page.figure(
            "differences",
            partial(
                performance.differences,
                [contest for contest in contests if contest.model in shown],
                tested_title(found.sweep),
            ),
            "Each model against each of its controls, with a 95% interval over patients and "
            "seeds. A filled dot is significantly better after Holm's correction."
            + f" Only the first {MAX_ROWS} models are drawn."
            * (len(shown) == MAX_ROWS),
        )
        page.table("comparisons", contests_table(found))


class _Part:
    """The sections about one dataset, whose scores alone can share a plot."""

    def __init__(self, page: Page, suffix: str, tag: str, variants: list[Variant]) -> None:
        self._page, self.suffix, self.tag, self._variants = page, suffix, tag, variants
        self._models = [variant for variant in variants if not variant.control] or variants

    def add_scores(self) -> None:
        page, variants, models = self._page, self._variants, self._models
        if sum(len(variant.runs) for variant in variants) == 1:
            return
        page.heading(f"Scores{self.tag}")
        keys = numeric_settings(models)[:_MOST_SETTINGS]
        for key in keys:
            varied = [model for model in models if key in model.values]
            shared = [variant for variant in variants if key not in variant.values]
            like = {"scale": ", as in Fig. 2", "layers": ", as in Fig. 3"}.get(key, "")
            page.figure(
                f"scores-by-{key}{self.suffix}",
                partial(performance.against_setting, varied, key, shared),
                f"Scores against the setting “{key}”{like and like + ' of Monnet et al'}. Lines "
                f"are means over seeds, and bands are one standard deviation. The upper panels "
                f"take each run's best epoch, which flatters it; the lower ones score the test "
                f"split once.",
            )
        if not keys or len(variants) <= _MOST_CURVES:
            page.figure(
                f"scores{self.suffix}",
                partial(performance.by_variant, variants[:MAX_ROWS]),
                "Each seed's score, and their mean as a bar. Controls are grey."
                + f" Only the first {MAX_ROWS} are drawn." * (len(variants) > MAX_ROWS),
            )

    def add_leader(self, winners: Sequence[str], maps_of: Callable[[Run], Maps]) -> None:
        """The model with the best validation accuracy, beside its controls."""
        page, accuracy = self._page, MEASURES["val_accuracy"].scores
        ranked = sorted(self._models, key=lambda m: (m.label not in winners, -np.mean(accuracy(m))))
        leader, by_label = ranked[0], {variant.label: variant for variant in self._variants}
        controls = {k: by_label[label] for k, label in leader.controls.items() if label in by_label}
        others = list(controls.values()) if controls else ranked[1:4]
        if len(self._variants) <= _MOST_CURVES:
            others = [variant for variant in self._variants if variant is not leader]
        shown = list({variant.label: variant for variant in [leader, *others]}.values())
        page.heading(f"Training and testing{self.tag}")
        if len(ranked) > 1:
            among = " among those with an advantage" * (leader.label in winners)
            page.text(
                f"This section follows “{leader.label}”, which has the best mean validation "
                f"accuracy{among}."
            )
        page.figure(
            f"curves{self.suffix}",
            partial(performance.learning_curves, shown),
            "Loss and accuracy after each epoch, as in Fig. 4 of Kulkarni et al."
            + " Lines are means over seeds, and bands are one standard deviation."
            * (len(leader.runs) > 1),
        )
        if controls:
            page.table(f"welch{self.suffix}", welch_table(leader, controls))
        page.table(f"test{self.suffix}", more_scores_table(shown))
        self._add_roc(shown)
        self._add_maps(leader, maps_of)

    def _add_roc(self, shown: list[Variant]) -> None:
        task = shown[0].runs[0].task
        try:
            curves = {v.label: [performance.read_curves(run) for run in v.runs] for v in shown}
        except (ValueError, OSError) as error:
            self._page.text(f"No ROC curves. {_reason(error)}")
            return
        if task.positive is None:
            what = f"each class against the rest. Left: their mean. Right: for “{shown[0].label}”"
        else:
            what = f"the class “{task.classes[task.positive]}”"
        averaged = " Sensitivities are averaged over seeds." * (len(shown[0].runs) > 1)
        self._page.figure(
            f"roc{self.suffix}",
            partial(performance.roc, curves, task.classes),
            f"ROC curves on the test split, for {what}.{averaged}",
        )

    def _add_maps(self, leader: Variant, maps_of: Callable[[Run], Maps]) -> None:
        try:
            names, images, maps, source = maps_of(leader.runs[0])
        except (ValueError, OSError) as error:
            self._page.text(f"No feature maps. {_reason(error)}")
            return
        self._page.figure(
            f"feature-maps{self.suffix}",
            partial(figures.feature_maps, names, images, maps[:, :_MOST_MAPS]),
            f"Feature maps of “{leader.label}” after training, {source}. Each column has a "
            f"colour scale of its own, and each map is headed by its range."
            + f" These are the first {_MOST_MAPS} of {maps.shape[1]}."
            * (maps.shape[1] > _MOST_MAPS)
            + " Volumes show their middle slice." * (images.ndim == 5),
        )


def _add_depth(page: Page, device: str, depths: dict[str, list[Depth]]) -> None:
    page.heading("Circuit depth")
    page.figure(
        "depth",
        partial(depth.depth_figure, depths),
        f"Depth of the two pooling filters against the kernel size, for reference; it does not "
        f"depend on these runs. Left: as written, beside the n² products of a classical filter "
        f"and the ⌈log₂ n²⌉ levels of a pooling tree. Right: layers of two-qubit gates if all "
        f"qubits were coupled, and after routing on {device}.",
    )
    page.table("depth", depth.depth_table(depths, device))


def _add_record(page: Page, sweep: Sweep, runs: list[Run]) -> None:
    page.heading("Record")
    if len(runs) > 1:
        page.table("runs", runs_table(sweep))
    rows = []
    for key in runs[0].settings:
        values = dict.fromkeys(_setting(run.settings.get(key)) for run in runs)
        if list(values) != ["null"]:
            rows.append([key, some(list(values), 10)])
    page.table("settings", Table("The settings, over all runs.", ["Setting", "Values"], rows))
    versions = dict.fromkeys(f"{name} {v}" for run in runs for name, v in run.versions.items())
    page.text(f"Trained with {', '.join(versions)}.")
    page.text(f"Sources: {_SOURCES}")


def _setting(value: object) -> str:
    """A setting as a job file spells it, without the folders of a path."""
    return Path(value).name if isinstance(value, str) else json.dumps(value)


def _without_names(note: str) -> str:
    """A note on the data, without the list of files or patients that follows its colon."""
    remark, colon, _ = note.partition(": ")
    return f"About the data: {remark}" + " (run.json lists them)." * bool(colon)


def _reason(error: Exception) -> str:
    missing = isinstance(error, FileNotFoundError) and error.filename
    return f"{Path(error.filename).name} is missing." if missing else str(error)  # type: ignore[attr-defined]
