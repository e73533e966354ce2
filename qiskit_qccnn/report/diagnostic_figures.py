"""Figures of the confusion matrix, of reliability, of subgroups and of the worst errors."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Assessment
from qiskit_qccnn.evaluation.breakdown import Breakdown
from qiskit_qccnn.evaluation.saliency import Mistake
from qiskit_qccnn.report.diagnostic_tables import TITLES, group_scores
from qiskit_qccnn.report.figures import pictures
from qiskit_qccnn.report.style import (
    WIDTH,
    class_title,
    legend_below,
    looks,
    name_rows,
    panels,
    plain,
)
from qiskit_qccnn.report.tables import MeanCount


class Errors(NamedTuple):
    """A model's worst errors.

    Attributes:
        rows: The place of each among the predictions, from 0.
        mistakes: What is wrong with each.
        images: The input to show for each.
        heat: Its Grad-CAM, at the size of the input.
        are_own: Whether those inputs are the images themselves, and not a stand-in.
    """

    rows: list[int]
    mistakes: list[Mistake]
    images: np.ndarray
    heat: np.ndarray
    are_own: bool


def confusion(scores: Assessment, classes: Sequence[str]) -> Figure:
    """The counts, each shaded by its share of its row."""
    counts, names = np.array(scores.confusion), [plain(class_title(name), 24) for name in classes]
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = min(1.7 + 0.35 * len(classes), 5.5)
    figure, (axes,) = panels(1, 1, side, width=side + 0.8)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        text = f"{count:,.0f}" if (counts % 1 == 0).all() else str(MeanCount(count))
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=7)
    middles = np.arange(len(classes)) + 0.5
    axes.set_xticks(middles, names)
    if len(classes) > 2:
        axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
    axes.set_yticks(middles, names)
    axes.set(xlabel="Predicted class", ylabel="True class", ylim=(len(classes), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)
    return figure


def reliability(models: Mapping[str, Breakdown]) -> Figure:
    """The share of answers that came true against their probability, for each model."""
    figure, (axes,) = panels(1, 1, 3.2, width=3.6)
    axes.plot([0, 1], [0, 1], color="0.6", lw=0.6, ls=":")
    for (label, scores), look in zip(models.items(), looks(), strict=False):
        predicted = [each.predicted for each in scores.reliability]
        values, lows, highs = np.array([each.observed for each in scores.reliability], float).T
        axes.plot(predicted, values, label=plain(label), clip_on=False, **look)
        axes.vlines(predicted, lows, highs, color=look["color"], lw=0.7, alpha=0.6)
    axes.set(xlabel="Mean probability", ylabel="Share that came true", xlim=(0, 1), ylim=(0, 1))
    if len(models) > 1:
        legend_below(figure, axes)
    return figure


def groups(models: Mapping[str, Breakdown], column: str, task: Task) -> Figure:
    """A row for each group of a column, with each model's scores and their intervals."""
    titles, names = list(next(iter(models.values())).by_column[column]), group_scores(task)
    height = 0.7 + (0.14 + 0.1 * len(models)) * len(titles)
    figure, grid = panels(1, len(names), height, sharex=True, sharey=True)
    for axes, name in zip(grid, names, strict=True):
        for place, ((label, scores), look) in enumerate(zip(models.items(), looks(), strict=False)):
            found = [getattr(own, name) or [None] * 3 for own in scores.by_column[column].values()]
            values, lows, highs = np.array(found, float).T
            rows = np.arange(len(titles)) + 0.2 * (place - (len(models) - 1) / 2)
            axes.plot(values, rows, ls="", label=plain(label), **look)
            axes.hlines(rows, lows, highs, color=look["color"], lw=0.9)
        axes.set_xlabel(TITLES[name])
        axes.xaxis.set_major_locator(MaxNLocator(4))
    name_rows(grid[0], titles)
    grid[0].set_ylabel(plain(column, 16))
    if len(models) > 1:
        legend_below(figure, grid[0])
    return figure


def errors(found: Errors) -> Figure:
    """A column for each error: the image, and under it the image with its Grad-CAM."""
    images, heat = found.images, found.heat
    if heat.ndim == 4:
        hottest = heat.sum((1, 2)).argmax(1)
        images, heat = (each[np.arange(len(each)), ..., hottest] for each in (images, heat))
    shown, count = pictures(images), len(found.rows)
    rows, side = 2 if found.are_own else 1, WIDTH / 6
    height = 0.5 + rows * side * min(shown.shape[1] / shown.shape[2], 2)
    figure, grid = panels(rows, count, height, width=max(side * count, 2.5))
    for place, (row, mistake) in enumerate(zip(found.rows, found.mistakes, strict=True)):
        for axes in grid[place::count]:
            axes.imshow(shown[place], cmap="grey", vmin=0, vmax=1)
            axes.set_axis_off()
        # Channels that are not colours stand side by side, and each gets the map.
        own = np.tile(heat[place], math.ceil(shown.shape[2] / heat.shape[2]))
        own = own / (own.max() or 1)
        grid[place - count].imshow(own, cmap="autumn", vmin=0, vmax=1, alpha=0.6 * own)
        truth, answer = (plain(class_title(name), 18) for name in mistake[:2])
        title = f"Row {row + 1:,}\n{answer} ({mistake.probability:.0%})\ninstead of {truth}"
        grid[place].set_title(title, fontsize=6)
    return figure
