"""The section on whether a circuit will train."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure

from qiskit_qccnn.analysis.gradients import SCALING_SAMPLES, ScalingPoint, fall_per_qubit
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.style import looks, panels
from qiskit_qccnn.report.tables import Small, Table


def add_gradients(page: Page, points: list[ScalingPoint], qubits: int) -> None:
    """How the gradient's variance falls with width and depth, around a circuit of this width."""
    page.heading("Will it train?")
    depths = sorted({point.repeats for point in points})
    falls = [
        f"{fall:.1f} at {repeats}×"
        for repeats in depths
        if (fall := fall_per_qubit(points, repeats)) is not None
    ]
    page.text(
        "Training follows the slope of the outputs. Where the slope's variance falls by a fixed "
        "factor with each qubit, the circuit has a barren plateau. Seeing a slope then takes about "
        "one shot for each unit of 1 ÷ variance.",
        f"Here each qubit divides it by {', '.join(falls)} the depth." if falls else "",
        "A circuit that is as good as random has a factor of 2." if falls else "",
    )
    page.figure(
        "gradients",
        partial(scaling_figure, points, qubits),
        f"The variance of an output's slope by a weight, from {SCALING_SAMPLES} random sets of "
        f"weights and windows. It is the mean over the weights that reach each output. A deeper "
        f"circuit is this one several times over, with new weights. The ring marks this circuit.",
    )
    page.table(
        "gradients",
        Table(
            "The same variances.",
            ["Qubits", *(f"{repeats}× the depth" for repeats in depths)],
            [
                [width, *(_variance_at(points, width, repeats) for repeats in depths)]
                for width in sorted({point.qubits for point in points})
            ],
        ),
    )


def scaling_figure(points: list[ScalingPoint], qubits: int) -> Figure:
    """The variance against the width, if that varies, and against the depth."""
    widths, depths = sorted({p.qubits for p in points}), sorted({p.repeats for p in points})
    count = 2 if len(widths) > 1 else 1
    figure, grid = panels(1, count, 2.6, sharey=True, width=min(7, 4.5 * count))
    by_width, by_depth = grid[0], grid[-1]
    for width, look in zip(widths, looks(), strict=False):
        own = [(p.repeats, p.variance) for p in points if p.qubits == width]
        by_depth.plot(*zip(*own, strict=True), label=f"{width}", **look)
    by_depth.set_xscale("log", base=2)
    by_depth.set_xticks(depths, [f"{repeats}×" for repeats in depths])
    by_depth.set_xlabel("Depth")
    by_depth.legend(title="Qubits", loc="upper left", bbox_to_anchor=(1, 1))
    ring: dict[str, Any] = {"marker": "o", "ms": 9, "mfc": "none", "mec": "black", "ls": "none"}
    marked = [p.variance for p in points if (p.qubits, p.repeats) == (qubits, 1)]
    by_depth.plot([1] * len(marked), marked, **ring)
    if by_width is not by_depth:
        for repeats, look in zip(depths, looks(), strict=False):
            own = [(p.qubits, p.variance) for p in points if p.repeats == repeats]
            by_width.plot(*zip(*own, strict=True), label=f"{repeats}×", **look)
        by_width.plot([qubits] * len(marked), marked, **ring)
        by_width.set(xlabel="Qubits", xticks=widths)
        by_width.legend(title="Depth", loc="upper left", bbox_to_anchor=(1, 1))
    grid[0].set(yscale="log", ylabel="Variance of the slope")
    return figure


def _variance_at(points: list[ScalingPoint], qubits: int, repeats: int) -> Small | None:
    return next((Small(p.variance) for p in points if p[:2] == (qubits, repeats)), None)
