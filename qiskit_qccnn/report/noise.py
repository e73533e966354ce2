"""The figure of how accuracy falls with fewer shots and more noise."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from qiskit_qccnn.experiments.robustness import Trial


def robustness_plot(trials: Sequence[Trial]) -> Figure:
    """Accuracy against shots for each noise strength, and against strength for exact values."""
    exact = [trial for trial in trials if not trial.shots]
    panels = min(len(exact), 2)
    figure = Figure((4.5 * panels + 0.7, 3.6), layout="constrained")
    by_shots, *others = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(exact)))
    for limit, colour in zip(exact, colours, strict=True):
        own = [trial for trial in trials if trial.strength == limit.strength and trial.shots]
        columns = [
            [getattr(trial, name) for trial in own] for name in ("shots", "accuracy", "deviation")
        ]
        by_shots.errorbar(
            *columns, color=colour, marker=".", capsize=2, label=f"{limit.strength:g}×"
        )
        by_shots.axhline(limit.accuracy, color=colour, linestyle=":", linewidth=1)
    counts = sorted({trial.shots for trial in trials if trial.shots})
    by_shots.set_xscale("log", base=2)
    by_shots.set_xticks(counts, map(str, counts))
    by_shots.set(xlabel="Shots for each window (dotted: exact values)", ylabel="Accuracy")
    figure.legend(title="Noise", frameon=False, loc="outside right upper")
    for by_strength in others:
        points = [trial.strength for trial in exact], [trial.accuracy for trial in exact]
        by_strength.plot(*points, color="grey", zorder=0)
        by_strength.scatter(*points, color=colours)
        by_strength.set(xlabel="Noise strength, with exact values (1 is the calibration)")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure
