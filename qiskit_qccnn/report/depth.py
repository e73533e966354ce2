"""The section on the depth of the pooling filters against their kernel size."""

import math
from functools import partial

from matplotlib.figure import Figure

from qiskit_qccnn.analysis.depth import KERNEL_SIZES, Depth
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.style import looks, panels
from qiskit_qccnn.report.tables import Table


def add_depth(page: Page, device: str, depths: dict[str, list[Depth]]) -> None:
    """The depths of the pooling filters at each of ``KERNEL_SIZES``, on the device of this name."""
    page.heading("Circuit depth")
    page.figure(
        "depth",
        partial(depth_figure, depths),
        f"Depth of the two pooling filters against the kernel size. Left: as written, beside the "
        f"n² products of a classical filter and the ⌈log₂ n²⌉ levels of a pooling tree. Right: "
        f"layers of two-qubit gates if all qubits were coupled, and after routing on {device}.",
    )
    table = Table(
        f"Depth of the pooling filters, as written and after routing on {device}.",
        ["Filter", "Kernel", "Qubits", "Depth", "CNOT depth", "Routed depth", "Routed gates"],
        [
            [name, size, size**2, *own]
            for name, family in depths.items()
            for size, own in zip(KERNEL_SIZES, family, strict=True)
        ],
    )
    page.table("depth", table)


def depth_figure(depths: dict[str, list[Depth]]) -> Figure:
    """Those depths against the kernel size, beside ``n²`` and ``⌈log₂ n²⌉``."""
    figure, (left, right) = panels(1, 2, 2.7)
    for (name, family), look in zip(depths.items(), looks(), strict=False):
        left.plot(KERNEL_SIZES, [own.written for own in family], label=name, **look)
        routed = [math.nan if own.routed is None else own.routed for own in family]
        right.plot(KERNEL_SIZES, routed, label=f"{name}, routed", **look)
        connected = [own.connected for own in family]
        right.plot(KERNEL_SIZES, connected, ls="--", mfc="white", label="fully connected", **look)
    squares = [size**2 for size in KERNEL_SIZES]
    left.plot(KERNEL_SIZES, squares, color="0.3", ls="--", label="n²")
    levels = [math.ceil(math.log2(square)) for square in squares]
    left.plot(KERNEL_SIZES, levels, color="0.3", ls=":", label="⌈log₂ n²⌉")
    for axes, title in (left, "Depth as written"), (right, "Two-qubit depth"):
        axes.set(xlabel="Kernel size n", ylabel=title, xticks=KERNEL_SIZES)
        axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
        axes.legend(ncols=2, loc="upper left", columnspacing=1)
    return figure
