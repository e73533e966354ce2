"""Figures of saved results. They use no global state, so they need no display."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qiskit_qccnn._checks import check_name
from qiskit_qccnn._files import atomic
from qiskit_qccnn.experiments import Run

MAX_ROWS, MAX_MAPS = 8, 16
"""A picture of feature maps shows no more images, and maps of each, than this."""


def check_format(path: Path) -> None:
    """Refuse a name that ``save_figure`` could not write."""
    if kind := path.suffix[1:].lower():
        check_name("picture format", kind, FigureCanvasBase.get_supported_filetypes())


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that its name ends in."""
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=150, format=path.suffix[1:] or "png")


def curves(run: Run) -> Figure:
    """Loss and accuracy by epoch, with the chosen epoch marked."""
    figure = Figure((8, 3.2), layout="constrained")
    epochs = [epoch.epoch for epoch in run.history]
    for axes, measure in zip(figure.subplots(1, 2), ["loss", "accuracy"], strict=True):
        for split, label in ("train", "training"), ("val", "validation"):
            values = [getattr(epoch, f"{split}_{measure}") for epoch in run.history]
            axes.plot(epochs, values, marker=".", label=label)
        axes.axvline(run.best_epoch, color="grey", linestyle=":", label="chosen epoch")
        axes.set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    return figure


def feature_maps(names: Sequence[str], images: np.ndarray, maps: np.ndarray) -> Figure:
    """A row for each image: the input, then its feature maps. Volumes show their middle slice."""
    images, maps = images[:MAX_ROWS], maps[:MAX_ROWS, :MAX_MAPS]
    if images.ndim == 5:
        images, maps = images[..., images.shape[4] // 2], maps[..., maps.shape[4] // 2]
    columns = 1 + maps.shape[1]
    figure = Figure((1.5 * columns + 0.5, 1.6 * len(images)), layout="constrained")
    grid = figure.subplots(len(images), columns, squeeze=False)
    if images.shape[1] not in (1, 3):  # Channels that are not colours stand side by side.
        images = np.concatenate(list(images.swapaxes(0, 1)), axis=-1)[:, None]
    shown = (images - images.min()) / (np.ptp(images) or 1)
    for row, name, image, own in zip(grid, names, shown, maps, strict=False):
        row[0].imshow(np.moveaxis(image, 0, -1), cmap="grey", vmin=0, vmax=1)
        row[0].set_title(name[-28:], fontsize=6, parse_math=False)
        for channel, axes in enumerate(row[1:]):
            axes.imshow(own[channel], vmin=maps[:, channel].min(), vmax=maps[:, channel].max())
            low, high = own[channel].min(), own[channel].max()
            axes.set_title(f"map {channel}: {low:.2f} to {high:.2f}", fontsize=6)
    for axes in grid.flat:
        axes.set_axis_off()
    return figure
