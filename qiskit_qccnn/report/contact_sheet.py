"""A picture of some prepared images of each class and split, as a model will get them."""

from itertools import accumulate

import numpy as np
from matplotlib.figure import Figure

from qiskit_qccnn.data import Dataset, Split, Task
from qiskit_qccnn.evaluation.scores import class_flags
from qiskit_qccnn.report.figures import pictures

MAX_CLASSES = 12
_SHOWN = {"train": 4, "val": 2, "test": 2}
_MAX_CHANNELS = 4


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
    figure = Figure((1.3 * columns + 0.4, 1.6 * len(classes)))
    figure.subplots_adjust(0.04, 0.02, 0.99, 1 - 0.25 / len(classes), 0.08, 0.35)
    for (row, column), title, picture in zip(places, titles, shown, strict=True):
        axes = figure.add_subplot(len(classes), columns, row * columns + column + 1)
        axes.imshow(picture, cmap="grey", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(_printable(title), fontsize=6, parse_math=False)
        axes.set(xticks=[], yticks=[])
        if column == 0:
            axes.set_ylabel(_printable(classes[row][:20]), fontsize=8, parse_math=False)
    return figure


def _examples(split: Split, task: Task, label: int, count: int) -> list[int]:
    rows = np.flatnonzero(class_flags(split.labels, task)[:, label])
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
