"""Draws the figures of "From a window to a feature": ``python docs/explaining_figures.py``.

The values come from Qiskit's ``Statevector``, and are checked against the layer and the waves.
"""

from itertools import product
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from qiskit.quantum_info import Statevector

from qiskit_qccnn import QuantumConv2d, reuploading_circuit
from qiskit_qccnn.circuits import find_grid
from qiskit_qccnn.data import load_dataset

STATIC = Path(__file__).parent / "_static"
ROW, COLUMN = 1, 1
"""The window that is followed."""

WEIGHTS = [0.6, -0.7, 3.4, -0.3, 0.9, 0.4, -0.5, 0.2]
MARK = {"fill": False, "edgecolor": "darkorange", "linewidth": 3}
NODES = {"color": "darkorange", "edgecolor": "black", "s": 90, "zorder": 3}
BARE = {"xticks": [], "yticks": []}


def make_layer(uploads):
    """The default filter, with weights that make its features easy to see."""
    circuit = reuploading_circuit(4, layers=uploads)
    layer = QuantumConv2d(1, 4, 2, stride=2, circuit=circuit, dtype=torch.float64, trainable=False)
    layer.weight.copy_(torch.tensor(WEIGHTS[: 4 * uploads]))
    return layer


def bound(layer, window):
    """The layer's circuit, with one window's pixels and the weights in place."""
    parameters = [*layer.circuit.input_params, *layer.circuit.weight_params]
    values = [*window, *layer.weight[0].tolist()]
    return layer.circuit.circuit.assign_parameters(dict(zip(parameters, values, strict=True)))


def features(layer, window):
    """Each qubit's chance of 0 less its chance of 1."""
    state = Statevector(bound(layer, window))
    return np.array([state.probabilities([qubit]) @ [1, -1] for qubit in range(4)])


def draw_window(image, window):
    """The four steps from a window to the feature maps."""
    layer = make_layer(1)
    values, maps = features(layer, window), layer(image.double())
    assert np.allclose(values, maps[:, ROW, COLUMN])
    figure = Figure((9, 6.6), layout="constrained")
    (first, second), (third, fourth) = figure.subfigures(2, 2, width_ratios=[1, 1.7])

    first.suptitle("1. A window of four pixels")
    axes = first.subplots(subplot_kw=BARE)
    axes.imshow(image[0], cmap="grey", vmin=-1, vmax=1)
    axes.add_patch(Rectangle((2 * COLUMN - 0.5, 2 * ROW - 0.5), 2, 2, **MARK))
    axes.set_xlabel(", ".join(f"{pixel:.2f}" for pixel in window))

    second.suptitle("2. Pixels set the first angles, and weights the second")
    bound(layer, window).draw("mpl", ax=second.subplots())

    third.suptitle("3. Each qubit gives ⟨Z⟩")
    axes = third.subplots()
    bars = axes.bar(["q0", "q1", "q2", "q3"], values, color="darkorange")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(ylim=(-1.2, 1.2), yticks=[-1, 0, 1])

    fourth.suptitle("4. Each value is one pixel of a feature map")
    grid = fourth.subplots(2, 2, subplot_kw=BARE)
    for qubit, axes in enumerate(grid.flat):
        shown = axes.imshow(maps[qubit], cmap="RdBu_r", vmin=-1, vmax=1)
        axes.add_patch(Rectangle((COLUMN - 0.5, ROW - 0.5), 1, 1, **MARK))
        axes.set_ylabel(f"q{qubit}")
    fourth.colorbar(shown, ax=grid, label="⟨Z⟩", ticks=[-1, 0, 1])
    figure.savefig(STATIC / "window.png", dpi=110)


def harmonics(pixels, uploads):
    """The constant, and the cosine and the sine of each multiple of a pixel's angle."""
    angles = np.outer(pixels, np.arange(1, uploads + 1)) * np.pi / 4
    return np.column_stack([np.ones(len(pixels)), np.cos(angles), np.sin(angles)])


def nodes_of_a_pixel(layer):
    """The values that one pixel takes in the grid."""
    return np.unique(find_grid(layer.circuit).nodes.array[0, 0])


def draw_nodes(window):
    """A feature as one pixel changes, with the nodes that determine it."""
    figure = Figure((9, 3.7), layout="constrained")
    dense, tried = np.linspace(-4, 4, 200), np.linspace(-3.9, 3.9, 21)
    for uploads, axes in enumerate(figure.subplots(1, 2, sharey=True), 1):
        layer = make_layer(uploads)
        nodes = nodes_of_a_pixel(layer)
        at_nodes, direct = (
            [features(layer, [pixel, *window[1:]])[1] for pixel in pixels]
            for pixels in (nodes, tried)
        )
        wave = np.linalg.solve(harmonics(nodes, uploads), at_nodes)
        assert np.allclose(harmonics(tried, uploads) @ wave, direct)
        axes.axvspan(-1, 1, color="0.9", label="Real pixels")
        axes.scatter(nodes, at_nodes, label="Nodes", **NODES)
        axes.plot(dense, harmonics(dense, uploads) @ wave, label="The wave through them")
        axes.plot(tried, direct, "k+", label="The circuit, run directly")
        title = "One upload" if uploads == 1 else "Two uploads"
        axes.set(title=f"{title}: {len(nodes)} nodes", xlabel="The first pixel", ylim=(-1, 1))
    figure.axes[0].set_ylabel("⟨Z⟩ of q1")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(STATIC / "nodes.png", dpi=110)


def draw_grid(images, window):
    """The nodes of two pixels, and how many windows the grid spares."""
    layer, figure = make_layer(1), Figure((9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    windows = torch.nn.functional.unfold(images, 2, stride=2).transpose(1, 2)
    side = np.linspace(-4, 4, 41)
    surface = [[features(layer, [x, y, *window[2:]])[1] for x in side] for y in side]
    shown = left.pcolormesh(side, side, surface, cmap="RdBu_r", vmin=-1, vmax=1, shading="gouraud")
    left.add_patch(Rectangle((-1, -1), 2, 2, fill=False, linestyle="--"))
    left.annotate("Real windows", (0, 1.4), ha="center", backgroundcolor="white")
    left.scatter(*zip(*product(nodes_of_a_pixel(layer), repeat=2), strict=True), **NODES)
    left.set(title="Two pixels: 3 × 3 nodes", xlabel="The first pixel", ylabel="The second pixel")
    left.set_aspect("equal")
    figure.colorbar(shown, ax=left, label="⟨Z⟩ of q1", ticks=[-1, 0, 1])

    counts = np.geomspace(1, len(images), 30).astype(int)
    distinct = [len(windows[:count].flatten(0, 1).unique(dim=0)) for count in counts]
    right.loglog(counts, distinct, label="Every distinct window")
    for uploads, style, name in (2, "--", "two uploads"), (1, "-", "one upload"):
        size = find_grid(make_layer(uploads).circuit).size
        right.axhline(size, color="darkorange", linestyle=style, label=f"{size} nodes, {name}")
    right.set(title="Four pixels: the windows to run", xlabel="Images of digits")
    right.legend(loc="upper left")
    figure.savefig(STATIC / "grid.png", dpi=110)


if __name__ == "__main__":
    digits = load_dataset("digits").train
    three = digits.images[digits.labels == 3][0]
    pixels = three[0, 2 * ROW : 2 * ROW + 2, 2 * COLUMN : 2 * COLUMN + 2].flatten().tolist()
    draw_window(three, pixels)
    draw_nodes(pixels)
    draw_grid(digits.images, pixels)
