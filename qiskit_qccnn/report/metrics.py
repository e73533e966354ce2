"""Figures of what circuits can do, and of how that relates to accuracy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from qiskit_qccnn.analysis import Estimate, Spectrum
from qiskit_qccnn.analysis.fisher import dimension_from
from qiskit_qccnn.analysis.fourier import NULL
from qiskit_qccnn.evaluation import rank_correlation
from qiskit_qccnn.report.style import (
    COLOURS,
    legend_below,
    looks,
    name_rows,
    panels,
    plain,
    wrapped,
)
from qiskit_qccnn.report.tables import Spread

METRICS = "Expressibility", "Entangling capability", "Effective dimension"

MOST_OUTPUTS = 8
"""A panel of Fourier coefficients shows no more outputs than this."""

Point = tuple[str, Sequence[Estimate | None], Spread]
"""A model on the plots of ``correlations``: its tag, each of its ``METRICS``, and its accuracy."""


def correlations(series: Mapping[str, Sequence[Point]]) -> Figure:
    """Accuracy against each metric, with Spearman's ρ."""
    figure, grid = panels(1, len(METRICS), 2.6, sharey=True)
    for place, (metric, axes) in enumerate(zip(METRICS, grid, strict=True)):
        values, accuracies = list[float](), list[float]()
        for (name, points), look in zip(series.items(), looks(), strict=False):
            known = [(tag, x, y) for tag, own, y in points if (x := own[place]) is not None]
            xs, ys = [float(x) for _, x, _ in known], [y.mean for *_, y in known]
            errors = [y.sd or 0 for *_, y in known], [x.error for _, x, _ in known]
            axes.errorbar(xs, ys, *errors, fmt="none", ecolor=look["color"], lw=0.6, alpha=0.4)
            axes.plot(xs, ys, ls="none", label=plain(name), **look)
            for tag, x, y in known:
                style = {"textcoords": "offset points", "fontsize": 6, "color": look["color"]}
                axes.annotate(tag, (x, y.mean), (2.5, 2.5), **style).set_in_layout(False)
            values, accuracies = values + xs, accuracies + ys
        if found := rank_correlation(values, accuracies):
            axes.set_title(f"ρ = {found[0]:.2f}, p = {found[1]:.2g}".replace("= -", "= −"))
        if metric == "Expressibility" and values and 0 < 100 * min(values) < max(values):
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel(f"{metric} (lower is more)" if metric == "Expressibility" else metric)
    grid[0].set_ylabel("Best validation accuracy")
    legend_below(figure, grid[0])
    return figure


def coefficient_clouds(clouds: Mapping[str, np.ndarray]) -> Figure:
    """For each circuit, a small complex plane for each output and frequency."""
    columns = min(len(clouds), 2)
    rows = math.ceil(len(clouds) / columns)
    outputs = min(MOST_OUTPUTS, max(own.shape[1] for own in clouds.values()))
    figure, grid = panels(rows, columns, rows * (0.55 + outputs * (0.28 if columns > 1 else 0.57)))
    for axes, (title, coefficients) in zip(grid, clouds.items(), strict=False):
        _planes(axes, coefficients[:, :MOST_OUTPUTS], 4.5 if columns > 1 else 7)
        axes.set_title(wrapped(title, 55))
    for axes in grid:
        axes.set_axis_off()
    return figure


def _planes(axes: Axes, coefficients: np.ndarray, size: float) -> None:
    """All planes on one ``Axes``, since an ``Axes`` for each would take a hundred times as long."""
    _, outputs, count = coefficients.shape
    radii = abs(coefficients).max((0, 1))
    # Positions are complex numbers: a column for each frequency, and a row for each output.
    centres = np.arange(count) - 1j * np.arange(outputs)[:, None]
    dots = (centres + 0.44 * coefficients / np.where(radii > NULL, radii, np.inf)).ravel()
    axes.plot(dots.real, dots.imag, ".", ms=size / 3, mew=0, color=COLOURS[0], rasterized=True)
    arms = [[c - 0.46 * arm, c + 0.46 * arm] for c in centres.ravel() for arm in (1, 1j)]
    lines = np.array(arms).view(float).reshape(-1, 2, 2)
    axes.add_collection(LineCollection(list(lines), colors="0.8", linewidths=0.3, zorder=1))
    text: dict[str, Any] = {
        "fontsize": size + 0.5,
        "va": "center",
        "ha": "center",
        "in_layout": False,
    }
    for order, radius in enumerate(radii):
        scale = f"{radius:.2g}" if radius >= 0.01 else f"{radius:.0e}".replace("e-0", "e-")
        axes.text(order, 0.7, str(order), **text)
        axes.text(order, 0.3 - outputs, scale if radius > NULL else "0", color="0.35", **text)
    for output in range(outputs):
        axes.text(-0.8, -output, str(output), **text)
    axes.set(xlim=(-1, count - 0.5), ylim=(0.1 - outputs, 0.9), aspect="equal", anchor="N")


def spectra(named: Mapping[str, Spectrum]) -> Figure:
    """A row for each circuit, with the size of each frequency of its first variable."""
    figure, (axes,) = panels(1, 1, 0.9 + 0.16 * max(len(named), 5))
    by_row = [_sizes(spectrum, 0) for spectrum in named.values()]
    orders, sizes = np.hstack(by_row)
    rows = np.repeat(range(len(by_row)), [len(own) for own, _ in by_row])
    side = min(9, 250 / (max(orders, default=0) + 1))
    norm = LogNorm(1e-5, 1, clip=True)
    squares = axes.scatter(orders, rows, s=side**2, c=sizes, marker="s", norm=norm, linewidths=0)
    figure.colorbar(squares, label="Root mean square", aspect=25, extend="min")
    name_rows(axes, list(named))
    axes.set_xlabel("Order of the frequency")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    return figure


def spectrum_bars(spectrum: Spectrum) -> Figure:
    """A panel for each of the first variables, with the size of each of its frequencies."""
    count = min(len(spectrum.variables), 3)
    figure, grid = panels(1, count, 2.2, sharey=True, width=min(7, 4.5 * count))
    for place, axes in enumerate(grid):
        orders, sizes = _sizes(spectrum, place)
        axes.vlines(orders, 0, sizes, color=COLOURS[0], lw=0.8)
        axes.plot(orders, sizes, "o", color=COLOURS[0], ms=3)
        name, unit = plain(spectrum.variables[place], 24), spectrum.units[place]
        axes.set(xlabel=f"Frequency in {name}, in units of {unit:.4g}", yscale="log")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    grid[0].set_ylabel("Root mean square")
    return figure


def _sizes(spectrum: Spectrum, variable: int) -> tuple[np.ndarray, np.ndarray]:
    """The orders of a variable from 0 up, and the RMS size of all the terms that have each."""
    orders = spectrum.orders[:, variable]
    distinct, places = np.unique(orders, return_inverse=True)
    powers = np.bincount(places, (abs(spectrum.coefficients) ** 2).mean((0, 1)))
    return distinct[distinct >= 0], np.sqrt(powers[distinct >= 0])


def capacity(eigenvalues: np.ndarray) -> Figure:
    """The eigenvalues of the Fisher information, and the effective dimension against data."""
    figure, (left, right) = panels(1, 2, 2.4)
    eigenvalues = eigenvalues[:, ::-1]
    low, middle, high = np.quantile(eigenvalues / (eigenvalues.mean() or 1), [0.1, 0.5, 0.9], 0)
    ranks = np.arange(1, len(middle) + 1)
    left.plot(ranks, middle, ".-", color=COLOURS[0])
    left.fill_between(ranks, low, high, color=COLOURS[0], alpha=0.15, lw=0)
    left.set_yscale("symlog", linthresh=1e-4, linscale=0.5)
    left.set(xlabel="Rank of the eigenvalue", ylabel="Eigenvalue ÷ their mean")
    left.locator_params("x", integer=True, min_n_ticks=1)
    counts = np.logspace(2.5, 6, 8).round().astype(int)
    found = [dimension_from(eigenvalues, count) for count in counts]
    right.errorbar(counts, found, [each.error for each in found], fmt=".-", color=COLOURS[0])
    right.set(xscale="log", xlabel="Training examples", ylabel="Normalised effective dimension")
    return figure
