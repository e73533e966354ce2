"""Looks at every image once before the splits are made, and then hands over those chosen."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.data.cases.cases import Cases
from qiskit_qccnn.data.formats.images import Image, ImageSource
from qiskit_qccnn.data.pixels.likeness import sketch
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.making import fingerprint

DEFAULT_SIDE = 28
"""Image files are resized to this unless a size is set. Arrays keep their size."""


class Source(NamedTuple):
    """What is known of the images once all have been seen.

    Attributes:
        preprocessing: The steps before normalisation.
        names: The name of each image.
        digests: The digest of each.
        sketches: The sketch of each, for comparing looks.
        tags: The DICOM tags of each, or nothing for arrays.
        take: Gives some rows resized. It may be called only once.
    """

    preprocessing: Preprocessing
    names: list[str]
    digests: list[bytes]
    sketches: np.ndarray
    tags: Sequence[Mapping[str, str]]
    take: Callable[[np.ndarray], np.ndarray]


def open_source(cases: Cases, settings: DataSettings, progress: bool) -> Source:
    """Read the images of ``cases``."""
    images = cases.images
    if not isinstance(images, np.ndarray):
        return _open_files(images, settings, progress)
    steps = Preprocessing.plan(settings, Image.from_array(images[0]), images.shape[2:])
    digests, take = list(map(fingerprint, images)), partial(steps.resize_arrays, images)
    return Source(steps, cases.paths, digests, sketch(images), [], take)


def _open_files(files: list[ImageSource], settings: DataSettings, progress: bool) -> Source:
    steps = Preprocessing.plan_files(settings, files, [DEFAULT_SIDE])
    whole = [os.path.abspath(str(file)) for file in files]
    root = os.path.join(os.path.commonpath({os.path.dirname(path) for path in whole}), "")
    names = [path.removeprefix(root).replace(os.sep, "/") for path in whole]
    if not (settings.train_size and 2 * settings.train_size < len(files)):
        images, tags = steps.resize_images(files, progress)
        digests, take = list(map(fingerprint, images)), partial(_take_in_place, images)
        return Source(steps, names, digests, sketch(images), tags, take)

    # A small subset is read twice, rather than everything being held.
    digests, sketches, tags = [], [], []
    for pixels, own in steps.stream_images(files, progress):
        pixels = pixels.astype(np.float32)
        digests.append(fingerprint(pixels))
        sketches.append(sketch(pixels[None]))
        tags.append(own)

    def read_again(rows: np.ndarray) -> np.ndarray:
        return steps.resize_images([files[row] for row in rows], progress, compare_scales=False)[0]

    return Source(steps, names, digests, np.concatenate(sketches), tags, read_again)


def _take_in_place(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``images[rows]``, without the second copy that a set of volumes has no room for."""
    place, held = list(range(len(images))), list(range(len(images)))
    for target, wanted in enumerate(rows.tolist()):
        source, displaced = place[wanted], held[target]
        images[[target, source]] = images[[source, target]]
        place[displaced], held[source] = source, displaced
    return images[: len(rows)]
