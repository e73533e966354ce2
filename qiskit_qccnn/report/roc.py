"""ROC curves, from the predictions that runs stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation.scores import class_flags
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.report.style import COLOURS, band, class_title, looks, panels, plain

Curves = dict[int, tuple[np.ndarray, np.ndarray]]
"""For each class, its false and true positive rates."""

_RATES = np.linspace(0, 1, 201)
_MOST_CLASSES = 2 * len(COLOURS)


def read_curves(run: Run) -> Curves:
    """A run's ROC curves on the test split; if it has a positive class, only that one's."""
    stored = run.predictions()
    flags, scores = class_flags(stored.labels, run.task), stored.predictions.probabilities.numpy()
    classes = range(flags.shape[1]) if run.task.positive is None else [run.task.positive]
    mixed = [k for k in classes if flags[:, k].any() and not flags[:, k].all()]
    if not mixed:
        raise InputError("The test split has only one class.")
    return {k: roc_curve(flags[:, k], scores[:, k])[:2] for k in mixed}


def roc(curves: dict[str, list[Curves]], classes: Sequence[str]) -> Figure:
    """Each variant's mean ROC curve and, with several classes, the first variant's for each."""
    first = next(iter(curves.values()))
    place: dict[str, Any] = {"loc": "lower right"}
    if len(first[0]) > 1:
        figure, grid = panels(1, 2, 3.2)
        for line, (k, look) in enumerate(zip([*first[0]][:_MOST_CLASSES], looks(), strict=False)):
            style = {"color": look["color"], "ls": "-" if line < len(COLOURS) else "--"}
            name = plain(class_title(classes[k]), 24)
            _mean_curve(grid[1], [[run[k]] for run in first], name, shaded=False, **style)
    else:
        legend_width = 0.9 + 0.06 * max(len(plain(label)) for label in curves)
        figure, grid = panels(1, 1, 3.2, width=3.3 + legend_width)
        place = {"loc": "lower left", "bbox_to_anchor": (1, 0)}
    for (label, runs), look in zip(curves.items(), looks(), strict=False):
        own = [list(run.values()) for run in runs]
        _mean_curve(grid[0], own, plain(label, 36 if len(grid) > 1 else 48), color=look["color"])
    for axes in grid:
        axes.plot([0, 1], [0, 1], color="0.7", lw=0.6, ls=":")
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
        axes.legend(title="AUC", title_fontsize=7, alignment="left", **place)
    return figure


def _mean_curve(axes: Axes, runs: list[list], name: str, shaded: bool = True, **look: Any) -> None:
    """Average sensitivities over each run's curves, then over the runs."""
    area = np.mean([auc(*curve) for curves in runs for curve in curves])
    look["label"] = f"{area:.3f}  {name}"
    if len(runs) == 1 and len(runs[0]) == 1:
        axes.plot(*runs[0][0], **look)
        return
    heights = np.mean([[np.interp(_RATES, *curve) for curve in curves] for curves in runs], 1)
    columns = (heights if shaded else heights.mean(0, keepdims=True)).T.tolist()
    band(axes, [0, *_RATES], [[0], *columns], **look)
