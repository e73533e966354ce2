"""Looks at every image once before the splits are made, and then hands over those chosen."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases import Cases, raise_faults
from qiskit_qccnn.data.formats.images import Image, ImageSource
from qiskit_qccnn.data.formats.registry import read_image
from qiskit_qccnn.data.pixels.likeness import sketch
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.survey import Survey
from qiskit_qccnn.data.settings import DataSettings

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
    digests, take = list(map(_fingerprint, images)), partial(steps.resize_arrays, images)
    return Source(steps, cases.paths, digests, sketch(images), [], take)


def plan_files(settings: DataSettings, files: Sequence[ImageSource]) -> Preprocessing:
    """The steps before normalisation, for files like the first that can be read."""
    faults = []
    window = settings.pixel_range or settings.window
    for file in files:
        try:
            example = read_image(file, window=window, flat=not settings.wants_volumes)
            break
        except InputError as error:
            faults.append(str(error))
    else:
        raise_faults(faults)
    return Preprocessing.plan(settings, example, [DEFAULT_SIDE])


def _open_files(files: list[ImageSource], settings: DataSettings, progress: bool) -> Source:
    steps = plan_files(settings, files)
    whole = [os.path.abspath(str(file)) for file in files]
    root = os.path.join(os.path.commonpath({os.path.dirname(path) for path in whole}), "")
    names = [path.removeprefix(root).replace(os.sep, "/") for path in whole]
    # A small subset is read twice, rather than everything being held.
    is_subset = settings.train_size is not None and 2 * settings.train_size < len(files)
    images = steps.allocate(0 if is_subset else len(files))
    survey, digests, sketches, tags = Survey(steps), [], [], []
    for row, image in enumerate(survey.read_files(files, progress)):
        pixels = image.pixels.astype(np.float32)
        digests.append(_fingerprint(pixels))
        tags.append(image.tags)
        if is_subset:
            sketches.append(sketch(pixels[None]))
        else:
            images[row] = pixels
    raise_faults(survey.faults_of_set())
    if not is_subset:
        return Source(steps, names, digests, sketch(images), tags, partial(_take_in_place, images))

    def read_again(rows: np.ndarray) -> np.ndarray:
        chosen = survey.resize_files([files[row] for row in rows], progress)
        raise_faults(survey.faults_for_model())
        return chosen

    return Source(steps, names, digests, np.concatenate(sketches), tags, read_again)


def _fingerprint(image: np.ndarray) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(image).data, usedforsecurity=False).digest()


def _take_in_place(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``images[rows]``, without the second copy that a set of volumes has no room for."""
    place, held = list(range(len(images))), list(range(len(images)))
    for target, wanted in enumerate(rows.tolist()):
        source, displaced = place[wanted], held[target]
        images[[target, source]] = images[[source, target]]
        place[displaced], held[source] = source, displaced
    return images[: len(rows)]
