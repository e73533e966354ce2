"""ROC and precision-recall curves, whose legends give the areas that the tables give."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation import Answers
from qiskit_qccnn.evaluation.influence import mixed_columns
from qiskit_qccnn.report.style import COLOURS, band, class_title, looks, panels, plain

Curve = tuple[np.ndarray, np.ndarray]

_PLACES = np.linspace(0, 1, 201)
_MOST_CLASSES = 2 * len(COLOURS)


class Kind(NamedTuple):
    """A kind of curve.

    Attributes:
        name: The name of its files.
        title: What a caption calls it.
        area: What the area under it is called.
        labels: What its two axes show.
        corner: Where a good model leaves room for a legend.
        of: Gives the curve for one class's flags and probabilities.
        by_chance: Gives both ends of a guess's curve, for a class with this share of the images.
    """

    name: str
    title: str
    area: str
    labels: tuple[str, str]
    corner: str
    of: Callable[[np.ndarray, np.ndarray], Curve]
    by_chance: Callable[[float], tuple[float, float]]


def _roc(flags: np.ndarray, chances: np.ndarray) -> Curve:
    # This import takes half a second, which a page without these curves need not spend.
    from sklearn.metrics import roc_curve

    return roc_curve(flags, chances)[:2]


def _precision_steps(flags: np.ndarray, chances: np.ndarray) -> Curve:
    """The corners of the steps whose area is the average precision."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, _ = precision_recall_curve(flags, chances, drop_intermediate=True)
    return recall[::-1].repeat(2)[1:-1], precision[-2::-1].repeat(2)


ROC = Kind(
    name="roc",
    title="ROC curves",
    area="AUC",
    labels=("1 − specificity", "Sensitivity"),
    corner="lower right",
    of=_roc,
    by_chance=lambda _: (0, 1),
)
PRECISION_RECALL = Kind(
    name="precision-recall",
    title="precision-recall curves",
    area="Average precision",
    labels=("Recall (sensitivity)", "Precision (PPV)"),
    corner="lower left",
    of=_precision_steps,
    by_chance=lambda share: (share, share),
)


def drawn_classes(answers: Answers) -> list[int]:
    """The classes that have a curve: the positive one, or else all that can be told apart."""
    mixed, positive = mixed_columns(answers.flags), answers.task.positive
    if not mixed:
        raise InputError("The images have only one class.")
    return mixed if positive is None else [positive]


def draw(kind: Kind, models: Mapping[str, Answers]) -> Figure:
    """Each model's mean curve and, with several classes, the first model's for each."""
    first = next(iter(models.values()))
    classes, shares = drawn_classes(first), first.flags.mean(0)
    place: dict[str, Any] = {"loc": kind.corner}
    if len(classes) > 1:
        figure, grid = panels(1, 2, 3.2)
        for line, (k, look) in enumerate(zip(classes[:_MOST_CLASSES], looks(), strict=False)):
            style = {"color": look["color"], "ls": "-" if line < len(COLOURS) else "--"}
            name = plain(class_title(first.task.classes[k]), 24)
            _mean_curve(grid[1], _curves(kind, first, [k]), name, shaded=False, **style)
    else:
        legend_width = max(1.2, 0.9 + 0.06 * max(len(plain(label)) for label in models))
        figure, grid = panels(1, 1, 3.2, width=3.3 + legend_width)
        place = {"loc": "lower left", "bbox_to_anchor": (1, 0)}
    for (label, answers), look in zip(models.items(), looks(), strict=False):
        name = plain(label, 36 if len(grid) > 1 else 48)
        runs = _curves(kind, answers, drawn_classes(answers))
        _mean_curve(grid[0], runs, name, color=look["color"])
    grid[0].plot([0, 1], kind.by_chance(shares[classes].mean()), color="0.6", lw=0.6, ls=":")
    for axes in grid:
        axes.set(xlabel=kind.labels[0], ylabel=kind.labels[1], xlim=(0, 1), ylim=(0, 1.01))
        axes.legend(title=kind.area, title_fontsize=7, alignment="left", **place)
    return figure


def _curves(kind: Kind, answers: Answers, classes: list[int]) -> list[list[Curve]]:
    """For each run, the curve of each of these classes."""
    flags = answers.flags
    return [[kind.of(flags[:, k], run[:, k]) for k in classes] for run in answers.chances]


def _mean_curve(
    axes: Axes, runs: list[list[Curve]], name: str, shaded: bool = True, **look: Any
) -> None:
    """Average the heights over each run's curves, then over the runs."""
    area = np.mean([np.trapezoid(y, x) for curves in runs for x, y in curves])
    look["label"] = f"{area:.3f}  {name}"
    if len(runs) == 1 and len(runs[0]) == 1:
        axes.plot(*runs[0][0], **look)
        return
    heights = np.mean([[np.interp(_PLACES, *curve) for curve in curves] for curves in runs], 1)
    columns = (heights if shaded else heights.mean(0, keepdims=True)).T.tolist()
    start = np.mean([curve[1][0] for curves in runs for curve in curves])
    band(axes, [0, *_PLACES], [[start], *columns], **look)
