"""A picture of some prepared images of each class and split, as a model will get them."""

from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qiskit_qccnn.data import Dataset, Split, Task
from qiskit_qccnn.evaluation.scores import class_flags
from qiskit_qccnn.report.figures import pictures

MAX_CLASSES = 12
_SHOWN = {"train": 4, "val": 2, "test": 2}
_MAX_CHANNELS = 4

# These are in inches. A picture's longer side is _SIDE.
_CELL_WIDTH, _CELL_HEIGHT = 1.3, 1.6
_SIDE, _GAP, _MARGIN = 1.2, 0.05, 0.4


def contact_sheet(data: Dataset) -> Figure:
    """A row for each of the first classes, with evenly spaced images from each split.

    All images share one scale, so that one which is too dark or inverted stands out. A volume shows
    its middle slice, and channels that are not colours stand side by side.
    """
    classes = data.task.classes[:MAX_CLASSES]
    places, titles, images = [], [], []
    for row in range(len(classes)):
        for name, first_column in zip(_SHOWN, accumulate(_SHOWN.values(), initial=0), strict=False):
            split: Split = getattr(data, name)
            for place, index in enumerate(_examples(split, data.task, row, _SHOWN[name])):
                places.append((row, first_column + place))
                titles.append(f"{name}\n{split.names[index][-24:]}")
                images.append(split.images[index, :_MAX_CHANNELS].numpy())
    shown = pictures(np.stack(images), data.preprocessing.separate_channels)

    columns = sum(_SHOWN.values())
    figure = Figure((_MARGIN + _CELL_WIDTH * columns, _CELL_HEIGHT * len(classes)))
    # Axes take long to make and to draw, so all pictures share one, whose unit is the inch.
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, figure.get_figwidth()), ylim=(figure.get_figheight(), 0))
    axes.set_axis_off()
    for (row, column), title, picture in zip(places, titles, shown, strict=True):
        middle = _MARGIN + _CELL_WIDTH * (column + 0.5), _middle_of(row)
        _draw(axes, picture, _printable(title), *middle)
    for row, name in enumerate(classes):
        label = axes.text(_MARGIN / 2, _middle_of(row), _printable(name[:20]), parse_math=False)
        label.set(fontsize=8, rotation=90, ha="center", va="center")
    return figure


def _middle_of(row: int) -> float:
    """How far down the middle of a row's pictures is. Their titles are above them."""
    return _CELL_HEIGHT * (row + 1) - _GAP - _SIDE / 2


def _draw(axes: Axes, picture: np.ndarray, title: str, x: float, y: float) -> None:
    """Draw a picture around a point, in a frame and under its title."""
    height, width = _SIDE * np.divide(picture.shape[:2], max(picture.shape[:2]))
    left, top = x - width / 2, y - height / 2
    extent = left, left + width, top + height, top
    axes.imshow(picture, "grey", vmin=0, vmax=1, interpolation="nearest", extent=extent)
    axes.add_artist(Rectangle((left, top), width, height, fill=False, linewidth=0.8))
    axes.text(x, top - _GAP, title, fontsize=6, ha="center", va="bottom", parse_math=False)


def _examples(split: Split, task: Task, label: int, count: int) -> list[int]:
    rows = np.flatnonzero(class_flags(split.labels, task)[:, label])
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
