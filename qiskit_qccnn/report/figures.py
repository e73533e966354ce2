"""The pictures that commands save by themselves. They use no global state, and need no display."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from qiskit_qccnn._checks import check_name
from qiskit_qccnn._files import atomic
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.report.style import panels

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
    figure, grid = panels(1, 2, 3.2, width=8)
    epochs = [epoch.epoch for epoch in run.history]
    for axes, measure in zip(grid, ["loss", "accuracy"], strict=True):
        for split, label in ("train", "training"), ("val", "validation"):
            values = [getattr(epoch, f"{split}_{measure}") for epoch in run.history]
            axes.plot(epochs, values, marker=".", label=label)
        if run.best_epoch:
            axes.axvline(run.best_epoch, color="grey", linestyle=":", label="chosen epoch")
        axes.set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0].legend(frameon=False)
    return figure


def feature_maps(names: Sequence[str], images: np.ndarray, maps: np.ndarray) -> Figure:
    """A row for each image: the input, then its feature maps. Volumes show their middle slice."""
    shown, maps = pictures(images[:MAX_ROWS]), middle_slices(maps[:MAX_ROWS, :MAX_MAPS])
    columns = 1 + maps.shape[1]
    figure, grid = panels(len(shown), columns, 1.6 * len(shown), width=1.5 * columns + 0.5)
    for row, (name, picture) in enumerate(zip(names, shown, strict=False)):
        first, *others = grid[row * columns : (row + 1) * columns]
        first.imshow(picture, cmap="grey", vmin=0, vmax=1)
        first.set_title(name[-28:], fontsize=6, parse_math=False)
        for channel, axes in enumerate(others):
            own = maps[row, channel]
            axes.imshow(own, vmin=maps[:, channel].min(), vmax=maps[:, channel].max())
            axes.set_title(f"map {channel}: {own.min():.2f} to {own.max():.2f}", fontsize=6)
    for axes in grid:
        axes.set_axis_off()
    return figure


def pictures(images: np.ndarray, separate_channels: bool = False) -> np.ndarray:
    """Images ``(N, channels, …)`` as ``imshow`` takes them, all on one scale from 0 to 1.

    A volume shows its middle slice. Channels that are not colours stand side by side, each on a
    scale of its own.
    """
    images = middle_slices(images)
    is_colour = images.shape[1] == 3 and not separate_channels
    over = None if is_colour else (0, 2, 3)
    span = np.ptp(images, over, keepdims=True)
    scaled = (images - images.min(over, keepdims=True)) / np.where(span > 0, span, 1)
    if is_colour:
        return np.moveaxis(scaled, 1, -1)
    return np.concatenate(list(scaled.swapaxes(0, 1)), axis=-1)


def middle_slices(images: np.ndarray) -> np.ndarray:
    """Volumes ``(N, channels, …)`` cut through the middle of their last axis. Pictures stay."""
    return images[..., images.shape[4] // 2] if images.ndim == 5 else images
