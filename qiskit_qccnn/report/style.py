"""How the figures of a page look: the width of a journal's page, in colours that all can tell."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.0
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933"
"""Those of Okabe and Ito, and two more."""
MARKERS = "osD^vPX"

STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "qiskit-qccnn",
    "text.usetex": False,
}

_MOST_IN_LEGEND = 16


def looks() -> Iterator[dict[str, Any]]:
    """A colour and a marker for each series, so that print in grey tells them apart too."""
    # There is one marker fewer than colours, so a colour comes round again with another marker.
    pairs = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS), strict=False)
    return ({"color": colour, "marker": marker} for colour, marker in pairs)


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of the page's width, and its axes row by row."""
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def plain(text: str, width: int = 48) -> str:
    """A user's text, cut to ``width``, such that Matplotlib neither typesets nor hides it."""
    text = " ".join(text.split())
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
    # A legend leaves out a label that starts with an underscore.
    return re.sub("^_", " _", text).replace("$", r"\$")


def class_title(name: str) -> str:
    """A class's name, such that a bare number is not taken for a score."""
    return f"class {name}" if name.isdigit() else name


def wrapped(text: str, width: int) -> str:
    """The same, on up to about two lines."""
    return textwrap.fill(plain(text, 2 * width), width, break_long_words=False)


def name_rows(axes: Axes, labels: list[str]) -> None:
    """Put a label beside each row, from the top down."""
    axes.set_yticks(range(len(labels)), [plain(label, 40) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)


def legend_below(figure: Figure, axes: Axes) -> None:
    """Put the legend of ``axes`` under the figure, unless it has too many entries to read."""
    handles, labels = axes.get_legend_handles_labels()
    if 0 < len(labels) <= _MOST_IN_LEGEND:
        # An inch holds about 17 characters, and an entry's sample and gap are as wide as 9.
        fitting = max(1, int(17 * figure.get_figwidth() / (max(map(len, labels)) + 9)))
        rows = math.ceil(len(labels) / fitting)
        figure.set_figheight(figure.get_figheight() + 0.15 * rows)
        columns = math.ceil(len(labels) / rows)
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def band(axes: Axes, x: Any, columns: list[list[float]], **look: Any) -> None:
    """The mean of each column over ``x``, in a band of one standard deviation."""
    means = np.array([np.mean(own) if own else np.nan for own in columns])
    spreads = np.array([np.std(own, ddof=1) if len(own) > 1 else 0 for own in columns])
    axes.plot(x, means, **look)
    axes.fill_between(x, means - spreads, means + spreads, color=look["color"], alpha=0.13, lw=0)
