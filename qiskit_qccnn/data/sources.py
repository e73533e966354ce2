"""Looks at every image once before the splits are made, and then hands over those chosen."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.data.cases import Cases
from qiskit_qccnn.data.decoding import read_image
from qiskit_qccnn.data.images import Image
from qiskit_qccnn.data.patients import Patients, known_patients, likely_patients
from qiskit_qccnn.data.preprocessing import Preprocessing
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits import fingerprint

DEFAULT_SIDE = 28
"""Image files are resized to this unless a size is set. Arrays keep their size."""


class Source(NamedTuple):
    """The name, patient and digest of each image. ``take`` gives some rows resized, once."""

    preprocessing: Preprocessing
    names: list[str]
    patients: Patients
    digests: list[bytes]
    notes: list[str]
    take: Callable[[np.ndarray], np.ndarray]


def open_source(cases: Cases, settings: DataSettings, progress: bool) -> Source:
    """Read the images of ``cases``."""
    images, patients = cases.images, known_patients(cases, settings.patient_pattern)
    if not isinstance(images, np.ndarray):
        return _open_files(images, patients, settings, progress)
    steps = Preprocessing.plan(settings, Image.from_array(images[0]), images.shape[2:])
    splits = cases.splits or ["train"] * len(images)
    starts = {split: splits.index(split) for split in set(splits)}
    names = [f"{split}[{index - starts[split]}]" for index, split in enumerate(splits)]
    digests = list(map(fingerprint, images))
    return Source(steps, names, patients, digests, [], partial(steps.resize_arrays, images))


def _open_files(
    paths: list[Path], known: Patients, settings: DataSettings, progress: bool
) -> Source:
    steps = Preprocessing.plan(settings, read_image(paths[0]), [DEFAULT_SIDE])
    whole = [os.path.abspath(path) for path in paths]
    root = os.path.join(os.path.commonpath({os.path.dirname(path) for path in whole}), "")
    names = [path.removeprefix(root).replace(os.sep, "/") for path in whole]
    take: Callable[[np.ndarray], np.ndarray]
    if settings.train_size and 2 * settings.train_size < len(paths):
        # A small subset is read twice, rather than everything being held.
        stream = steps.stream_files(paths, progress)
        seen = [(fingerprint(pixels.astype(np.float32)), who) for pixels, who in stream]
        digests, in_files = [digest for digest, _ in seen], [who for _, who in seen]

        def take(rows: np.ndarray) -> np.ndarray:
            return steps.resize_files([paths[row] for row in rows], progress)[0]
    else:
        images, in_files = steps.resize_files(paths, progress)
        digests, take = list(map(fingerprint, images)), partial(_take_in_place, images)
    patients, notes = likely_patients(known, in_files, names)
    return Source(steps, names, patients, digests, notes, take)


def _take_in_place(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``images[rows]``, without the second copy that a set of volumes has no room for."""
    place, held = list(range(len(images))), list(range(len(images)))
    for target, wanted in enumerate(rows.tolist()):
        source, displaced = place[wanted], held[target]
        images[[target, source]] = images[[source, target]]
        place[displaced], held[source] = source, displaced
    return images[: len(rows)]
