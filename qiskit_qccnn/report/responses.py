"""Figures of how a trained filter answers windows."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from qiskit_qccnn.report.style import COLOURS, WIDTH, panels

_COLUMNS = 4


class Change(NamedTuple):
    """A layer's response before and after training.

    Attributes:
        levels: ``(L,)``; the values of flat windows.
        before: ``(channels, L)``; the outputs for those windows at the initial weights.
        after: The same at the trained weights.
        means: ``(channels, W)``; the mean pixel of some real windows.
        outputs: ``(channels, W)``; the trained outputs for those.
        correlations: For each channel, that of before and after on real windows, if both vary.
    """

    levels: np.ndarray
    before: np.ndarray
    after: np.ndarray
    means: np.ndarray
    outputs: np.ndarray
    correlations: list[float | None]


class Extremes(NamedTuple):
    """The windows that excite each channel least and most.

    Attributes:
        windows: ``(channels, 2, count, rows, columns)``; the lowest, then the highest. The first of
            each kind is a mean, and any others are single windows.
        averaged: How many windows are in a mean.
    """

    windows: np.ndarray
    averaged: int


def change_figure(change: Change) -> Figure:
    """A panel for each channel."""
    count = len(change.after)
    rows, columns = math.ceil(count / _COLUMNS), min(count, _COLUMNS)
    width = min(WIDTH, 3.0 * columns)
    figure, grid = panels(rows, columns, 0.4 + 1.45 * rows, width, sharex=True, sharey=True)
    for channel, axes in enumerate(grid[:count]):
        dots = change.means[channel], change.outputs[channel]
        axes.plot(*dots, ".", ms=2, mew=0, alpha=0.25, color=COLOURS[0], rasterized=True)
        axes.plot(change.levels, change.before[channel], color="0.5", ls="--", zorder=3)
        axes.plot(change.levels, change.after[channel], color=COLOURS[0])
        r = change.correlations[channel]
        title = f"Channel {channel}" if r is None else f"Channel {channel}, r = {r:z.2f}"
        axes.set_title(title.replace("-", "−"))
    for axes in grid[count:]:
        axes.set_axis_off()
    figure.supxlabel("Value of the pixels", size=8)
    figure.supylabel("Output", size=8)
    return figure


def extremes_figure(extremes: Extremes) -> Figure:
    """A row for each channel, with its lowest windows on the left and its highest on the right."""
    channels, _, count, rows, columns = extremes.windows.shape
    cell = min(0.5 * max(1, columns / rows), 5.6 / (2 * count))
    height = 0.6 + channels * max(0.25, cell * rows / columns)
    figure, grid = panels(1, 2, height, 1.8 + 2 * count * cell, sharey=True)
    norm = Normalize(extremes.windows.min(), extremes.windows.max())
    step = columns + max(0.4, 0.1 * columns), rows + max(0.4, 0.1 * rows)
    for side, (axes, title) in enumerate(zip(grid, ["Lowest", "Highest"], strict=True)):
        for channel, place in np.ndindex(channels, count):
            left, top = place * step[0], channel * step[1]
            corners = left, left + columns, top + rows, top
            window = extremes.windows[channel, side, place]
            shown = axes.imshow(window, "grey", extent=corners, interpolation="nearest", norm=norm)
            xs, ys = np.array(corners)[[[0, 1, 1, 0, 0], [2, 2, 3, 3, 2]]]
            axes.plot(xs, ys, color="0.5", lw=0.4)
        axes.set(xlim=(-0.1, count * step[0]), ylim=(channels * step[1], -0.1), title=title)
        axes.set_xticks(
            np.arange(count) * step[0] + columns / 2, ["mean", *map(str, range(1, count))]
        )
        axes.set_yticks(np.arange(channels) * step[1] + rows / 2, map(str, range(channels)))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    grid[0].set_ylabel("Channel")
    figure.colorbar(shown, ax=grid, label="Pixel", shrink=min(1, 1.5 / height))
    return figure
