"""The page of a sweep, or of a single run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import counted, some
from qiskit_qccnn.analysis import Profile
from qiskit_qccnn.experiments import Sweep, Variant
from qiskit_qccnn.report import performance
from qiskit_qccnn.report.evidence import tested_title
from qiskit_qccnn.report.filters import add_fourier, add_metrics
from qiskit_qccnn.report.findings import Findings, findings
from qiskit_qccnn.report.measures import choosing_measure
from qiskit_qccnn.report.methods import add_methods
from qiskit_qccnn.report.page import Page, without_names
from qiskit_qccnn.report.score_tables import contests_table, runs_table
from qiskit_qccnn.report.sections import (
    MAX_ROWS,
    Leader,
    Sources,
    add_diagnostics,
    add_scores,
    add_training,
)
from qiskit_qccnn.report.tables import Table

_MOST_IN_ONE_TABLE = 16
_PRIVATE = "include", "exclude", "patient_pattern"
"""The settings whose values may name files or patients."""

_SOURCES = (
    "Monnet et al. (2024), “Understanding the effects of data encoding on quantum-classical "
    "convolutional neural networks”, arXiv:2405.03027. Kulkarni et al. (2022), arXiv:2202.10452. "
    "Expressibility and entangling capability follow Sim et al. (2019), and the effective "
    "dimension follows Abbas et al. (2021)."
)


def study_page(sweep: Sweep, profiles: Mapping[str, Profile | str], sources: Sources) -> Page:
    """The page, up to the record of the runs.

    Args:
        sweep: The results, with at least one finished run.
        profiles: For each quantum model's label, its filter's metrics, or why there are none.
        sources: Gives what needs a run's model or its dataset.
    """
    found, by_dataset = findings(sweep), dict[str, list[Variant]]()
    for variant in sweep.variants:
        if variant.runs:
            by_dataset.setdefault(variant.runs[0].settings["dataset"], []).append(variant)
    size = "One run" if len(sweep.runs) == 1 else f"{len(sweep.runs):,} runs"
    page = Page(sweep.name, f"{size} on {', '.join(Path(each).name for each in by_dataset)}")
    if found.alarm:
        page.box(found.alarm, "The accuracy of such a run shows no skill.")
    page.box(found.judgement.headline, *found.judgement.reasons)
    _add_results(page, found)
    _add_comparisons(page, found)
    known = {label: own for label, own in profiles.items() if isinstance(own, Profile)}
    # Only the scores on one dataset can share a plot.
    for number, (dataset, variants) in enumerate(by_dataset.items(), 1):
        part = page.part(number, Path(dataset).name) if len(by_dataset) > 1 else page
        leader = Leader.among(variants, found.judgement.winners, choosing_measure(sweep))
        add_scores(part.with_caveat(found.table.caveat), variants, found.measures)
        add_training(part, leader, sources)
        add_diagnostics(part, leader, sources)
        _add_methods(part, leader, found, sources)
        if profiled := [variant for variant in variants if variant.label in known]:
            add_metrics(part, profiled, known)
    for reason in dict.fromkeys(own for own in profiles.values() if isinstance(own, str)):
        labels = [label for label, own in profiles.items() if own == reason]
        page.text(f"No circuit metrics for {some(labels, 10, '; ')}. {reason}")
    add_fourier(page, [variant for variant in sweep.variants if variant.label in known], known)
    return page


def add_record(page: Page, sweep: Sweep) -> None:
    """Every run, its settings, and the versions that trained it."""
    runs, rows = sweep.runs, []
    page.heading("Record")
    if len(runs) > 1:
        page.table("runs", runs_table(sweep))
    for key in runs[0].settings:
        values = list(dict.fromkeys(_setting(run.settings.get(key)) for run in runs))
        if values != ["null"]:
            rows.append([key, "(run.json lists them)" if key in _PRIVATE else some(values, 10)])
    page.table("settings", Table("The settings, over all runs.", ["Setting", "Values"], rows))
    versions = dict.fromkeys(" ".join(pair) for run in runs for pair in run.versions.items())
    page.text(f"Trained with {', '.join(versions)}.")
    page.text(f"Sources: {_SOURCES}")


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
    for note in without_names(found.notes, "run.json"):
        page.text(note)
    failures = [
        [variant.label, seed, reason]
        for variant in found.sweep.variants
        for seed, reason in variant.failures.items()
    ]
    if failures:
        page.table("failures", Table("Runs without a result.", ["Model", "Seed", "Why"], failures))


def _add_comparisons(page: Page, found: Findings) -> None:
    if contests := found.judgement.contests:
        models = list(dict.fromkeys(contest.model for contest in contests))
        drawn = [contest for contest in contests if contest.model in models[:MAX_ROWS]]
        page.figure(
            "differences",
            partial(performance.differences, drawn, tested_title(found.sweep)),
            "Each model against each of its controls, with a 95% interval over patients and "
            "seeds. A filled dot is significantly better after Holm's correction.",
            f"Only the first {MAX_ROWS} models are drawn." if len(models) > MAX_ROWS else "",
        )
        page.table("comparisons", contests_table(found.sweep, contests))


def _add_methods(page: Page, leader: Leader, found: Findings, sources: Sources) -> None:
    try:
        model = sources.model(leader.variant.runs[0])
    except InputError, OSError:
        model = None
    study, contests = [], found.judgement.contests
    if leader.reason:
        count = sum(not variant.control for variant in found.sweep.variants)
        study.append(
            f"The study had {count} variants, and this one, “{leader.variant.label}”, "
            f"{leader.reason}."
        )
    if found.advantage is not None:
        kinds = dict.fromkeys(f"“{contest.control}”" for contest in contests)
        study.append(
            f"Each quantum model was compared in {tested_title(found.sweep)} with its controls "
            f"({', '.join(kinds)}), by a one-tailed t-test whose variance adds that between seeds "
            f"to that between patients. Holm's method held the error rate at 0.05 over "
            f"{counted(len(contests), 'test')}."
        )
    add_methods(page, leader.variant, model, study)


def _setting(value: object) -> str:
    """A setting as a job file spells it, without the folders of a path."""
    return Path(value).name if isinstance(value, str) else json.dumps(value)
