"""Draws the README's figure from the default job: ``python docs/readme_figure.py``."""

import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qiskit_qccnn import workflows
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import load_model

ROW, COLUMN = 1, 1
"""The window that is marked."""

with tempfile.TemporaryDirectory() as folder:
    model = load_model(workflows.run(out=folder).folder)
test = load_dataset(DataSettings(dataset="digits")).test
image = test.images[test.labels == 3][:1]

figure = Figure((11, 3.3), layout="constrained")
left, middle, right = figure.subfigures(1, 3, width_ratios=[1, 2.1, 1.25])
mark = {"fill": False, "edgecolor": "darkorange", "linewidth": 3}
bare = {"xticks": [], "yticks": []}

left.suptitle("Each 2×2 window")
axes = left.subplots(subplot_kw=bare)
axes.imshow(image[0, 0], cmap="grey")
axes.add_patch(Rectangle((2 * COLUMN - 0.5, 2 * ROW - 0.5), 2, 2, **mark))

middle.suptitle("goes through a trainable Qiskit circuit,")
model.circuit.circuit.draw("mpl", ax=middle.subplots())

right.suptitle("and each qubit gives a feature map.")
grid = right.subplots(2, 2, subplot_kw=bare)
for axes, channel in zip(grid.flat, model.feature_maps(image)[0], strict=True):
    shown = axes.imshow(channel, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.add_patch(Rectangle((COLUMN - 0.5, ROW - 0.5), 1, 1, **mark))
right.colorbar(shown, ax=grid, label="⟨Z⟩", ticks=[-1, 0, 1])

figure.savefig(Path(__file__).parent / "_static" / "filter.png", dpi=130)
