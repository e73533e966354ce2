"""Figures of how well the models of a sweep did."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from qiskit_qccnn.evaluation.verdict import Contest
from qiskit_qccnn.experiments.sweep import Variant
from qiskit_qccnn.report.measures import Measure
from qiskit_qccnn.report.series import series
from qiskit_qccnn.report.style import (
    COLOURS,
    band,
    legend_below,
    looks,
    name_rows,
    panels,
    plain,
    wrapped,
)

_DASHES = "--", ":", "-.", (0, (6, 2)), (0, (3, 1, 1, 1, 1, 1))


def against_setting(
    models: Sequence[Variant], key: str, controls: Sequence[Variant], measures: Sequence[Measure]
) -> Figure:
    """Scores against one setting, with a level line for each control that does not have it."""
    figure, grid = panels(2, math.ceil(len(measures) / 2), 4.6)
    for spare in grid[len(measures) :]:
        spare.remove()
    level = controls if len(controls) <= len(_DASHES) else []  # More could not be told apart.
    for axes, measure in zip(grid, measures, strict=False):
        for (name, own), look in zip(series(models, key).items(), looks(), strict=False):
            places = [variant.values[key] for variant in own]
            band(axes, places, list(map(measure.scores, own)), label=plain(name), **look)
        for control, dashes in zip(level, _DASHES, strict=False):
            if scores := measure.scores(control):
                label = plain(control.label)
                axes.axhline(float(np.mean(scores)), color="0.25", lw=0.9, ls=dashes, label=label)
        axes.set_ylabel(measure.heading)
        _mark_values(axes, key, sorted({variant.values[key] for variant in models}))
    legend_below(figure, grid[0])
    return figure


def by_variant(variants: Sequence[Variant], measures: Sequence[Measure]) -> Figure:
    """A row for each variant, with each seed's score and their mean."""
    figure, grid = panels(1, len(measures), 0.8 + 0.22 * len(variants), sharey=True)
    for axes, measure in zip(grid, measures, strict=True):
        for row, variant in enumerate(variants):
            if scores := measure.scores(variant):
                colour = "0.4" if variant.control else COLOURS[0]
                axes.plot(scores, [row] * len(scores), "o", color=colour, alpha=0.45, mew=0)
                axes.plot(np.mean(scores), row, "|", color="black", ms=9, mew=1.4)
        axes.set_xlabel(wrapped(measure.heading, 14))
        axes.xaxis.set_major_locator(MaxNLocator(2))
    name_rows(grid[0], [variant.label for variant in variants])
    return figure


def differences(contests: Sequence[Contest], measure: str) -> Figure:
    """Each model's lead over each kind of control, with its interval."""
    models = list(dict.fromkeys(contest.model for contest in contests))
    kinds = list(dict.fromkeys(contest.control for contest in contests))
    figure, grid = panels(1, len(kinds), 0.85 + 0.16 * len(models), sharex=True, sharey=True)
    for contest in contests:
        axes, row = grid[kinds.index(contest.control)], models.index(contest.model)
        if contest.comparison.interval:
            axes.plot(contest.comparison.interval, [row, row], color=COLOURS[0], lw=0.9)
        if contest.comparison.difference is not None:
            fill = COLOURS[0] if contest.won else "white"
            axes.plot(contest.comparison.difference, row, "o", color=COLOURS[0], mfc=fill)
    for axes, kind in zip(grid, kinds, strict=True):
        axes.axvline(0, color="0.4", lw=0.6, zorder=0)
        axes.set_title(plain(kind))
        axes.xaxis.set_major_locator(MaxNLocator(max(2, 7 - len(kinds))))
    name_rows(grid[0], models)
    figure.supxlabel(f"The model's {measure} minus the control's", fontsize=8)
    return figure


def learning_curves(variants: Sequence[Variant]) -> Figure:
    """Loss and accuracy by epoch, on the training and the validation split."""
    figure, grid = panels(2, 2, 4.4, sharex=True, sharey="row")
    fields = [(split, kind) for kind in ("loss", "accuracy") for split in ("train", "val")]
    for axes, (split, kind) in zip(grid, fields, strict=True):
        for variant, look in zip(variants, looks(), strict=False):
            histories = [run.history for run in variant.runs]
            numbers = range(1, 1 + max(map(len, histories)))
            # Leaving out the runs that have stopped would make the mean jump.
            epochs = [[history[:number][-1] for history in histories] for number in numbers]
            columns = [[getattr(each, f"{split}_{kind}") for each in own] for own in epochs]
            style = {"label": plain(variant.label), "markevery": 1 + len(epochs) // 10, "ms": 2.5}
            band(axes, numbers, columns, **style, **look)
        axes.set_ylabel(f"{'Training' if split == 'train' else 'Validation'} {kind}")
        axes.tick_params(labelleft=True)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    for axes in grid[2:]:
        axes.set_xlabel("Epoch")
    legend_below(figure, grid[0])
    return figure


def _mark_values(axes: Axes, key: str, values: list[float]) -> None:
    axes.set_xlabel(key.replace("_", " ").capitalize())
    steps = np.diff(values)
    # Values that span a wide range in growing steps were meant for a logarithmic axis.
    if values[0] > 0 and values[-1] >= 8 * values[0] and steps.max() > 1.5 * steps.min():
        axes.set_xscale("log")
    if len(values) <= 10:
        axes.set_xticks(values, [_in_pi(value) for value in values])
        axes.xaxis.set_minor_locator(NullLocator())


def _in_pi(value: float) -> str:
    """A number, as a simple fraction of π if it is one."""
    share = Fraction(value / math.pi).limit_denominator(16)
    if (
        isinstance(value, int)
        or share <= 0
        or not math.isclose(share * math.pi, value, rel_tol=1e-4)
    ):
        return f"{value:.4g}"
    top, bottom = share.as_integer_ratio()
    multiple = f"{top}π" if top > 1 else "π"
    return f"{multiple}/{bottom}" if bottom > 1 else multiple
