"""A picture of some prepared images of each class and split, as a model will get them."""

import numpy as np
from matplotlib.figure import Figure

from qiskit_qccnn.data import Dataset, Split
from qiskit_qccnn.data.cases.cases import SPLITS

MAX_CLASSES = 12
_SHOWN = {"train": 4, "val": 2, "test": 2}
_MAX_CHANNELS = 4


def contact_sheet(data: Dataset) -> Figure:
    """A row for each of the first classes, with evenly spaced images from each split.

    All images share one scale, so that one which is too dark or inverted stands out. A volume shows
    its middle slice, and channels that are not colours stand side by side.
    """
    classes = data.task.classes[:MAX_CLASSES]
    tiles = {}
    for row in range(len(classes)):
        column = 0
        for name in SPLITS:
            split: Split = getattr(data, name)
            for place, index in enumerate(_examples(split, row, _SHOWN[name])):
                title = f"{name}\n{split.names[index][-24:]}"
                tiles[row, column + place] = title, _flat(split.images[index].numpy())
            column += _SHOWN[name]
    pixels = np.concatenate([image.reshape(len(image), -1) for _, image in tiles.values()], axis=1)
    is_colour = len(pixels) == 3 and not data.preprocessing.separate_channels
    axis = None if is_colour else 1
    low, span = pixels.min(axis, keepdims=True), np.ptp(pixels, axis, keepdims=True)

    columns = sum(_SHOWN.values())
    figure = Figure((1.3 * columns + 0.4, 1.6 * len(classes)))
    figure.subplots_adjust(0.04, 0.02, 0.99, 1 - 0.25 / len(classes), 0.08, 0.35)
    for (row, column), (title, image) in tiles.items():
        shown = (image - low[..., None]) / np.where(span > 0, span, 1)[..., None]
        shown = np.moveaxis(shown, 0, -1) if is_colour else np.hstack(list(shown))
        axes = figure.add_subplot(len(classes), columns, row * columns + column + 1)
        axes.imshow(shown, cmap="grey", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(_printable(title), fontsize=6, parse_math=False)
        axes.set(xticks=[], yticks=[])
        if column == 0:
            axes.set_ylabel(_printable(classes[row][:20]), fontsize=8, parse_math=False)
    return figure


def _examples(split: Split, label: int, count: int) -> list[int]:
    labels = split.labels.numpy()
    rows = np.flatnonzero(labels[:, label] if labels.ndim == 2 else labels == label)
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)].tolist()


def _flat(image: np.ndarray) -> np.ndarray:
    image = image[:_MAX_CHANNELS]
    return image[..., image.shape[3] // 2] if image.ndim == 4 else image


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
