"""Looks at every image once before the splits are made, and then hands over those chosen."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases import Cases, raise_faults
from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.images import Image, ImageSource
from qiskit_qccnn.data.formats.registry import read_image
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.survey import Survey
from qiskit_qccnn.data.settings import DataSettings, Normalisation
from qiskit_qccnn.data.store.folder import kept_store, remove_unused, temporary_store
from qiskit_qccnn.data.store.identity import store_name
from qiskit_qccnn.data.store.pixel_file import Decoded, PixelFile
from qiskit_qccnn.data.store.tensor import StoredImages

DEFAULT_SIDE = 28
"""Image files are resized to this unless a size is set. Arrays keep their size."""

MEMORY_BYTES = 2**30
"""Images that would take more than this as a tensor are decoded into a store on disk."""

_BATCH_VALUES = 2**24


class Source(NamedTuple):
    """Images that have all been seen once.

    Attributes:
        preprocessing: The steps before normalisation.
        pixels: The images after those steps, in memory or on disk.
        digests: The digest of each.
        sketches: The sketch of each, for comparing looks.
        tags: The DICOM tags of each, or nothing for arrays.
    """

    preprocessing: Preprocessing
    pixels: np.ndarray | PixelFile
    digests: list[bytes]
    sketches: np.ndarray
    tags: Sequence[Mapping[str, str]]

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """These rows before normalisation, a few at a time."""
        step = max(1, _BATCH_VALUES // self.preprocessing.values)
        for start in range(0, len(rows), step):
            yield self._take(rows[start : start + step])

    def fitted(self, training: np.ndarray, normalisation: Normalisation) -> Preprocessing:
        """All the steps, with the normalisation fitted to these rows."""
        return self.preprocessing.fitted(self.batches(training), normalisation)

    def prepared(self, rows: np.ndarray, steps: Preprocessing) -> torch.Tensor:
        """A model's input for these rows. Of images on disk, only a few are read at once."""
        # Three splits of this size still fit in the memory that a whole dataset may take.
        are_few = 3 * _tensor_bytes(len(rows), steps) <= MEMORY_BYTES
        if isinstance(self.pixels, PixelFile) and not are_few:
            return StoredImages.of(self.pixels, torch.from_numpy(rows), steps.normalise)
        return steps.normalise(self._take(rows))

    def _take(self, rows: np.ndarray) -> np.ndarray:
        return self.pixels[rows].astype(np.float32, copy=False)


def open_source(
    cases: Cases, settings: DataSettings, progress: bool, pictures_only: bool = False
) -> Source:
    """Read the images of a dataset to train on, or find them in their store."""
    steps, count = plan_steps(settings, cases.images), len(cases.paths)
    if pictures_only and len(steps.size) == 3:
        raise InputError(
            f"The model takes 2D images, and {settings.dataset} holds volumes. `model='hybrid'` "
            f"takes those, without a `backbone`."
        )
    batches = Survey(steps, settings).read(cases.images, progress)
    if _tensor_bytes(count, steps) <= MEMORY_BYTES:
        remove_unused()
        return Source(steps, *_gathered(batches))
    name = store_name(cases.images, steps.model_dump_json(), settings)
    return Source(steps, *kept_store(name, batches, count))


def open_for_model(
    images: Sequence[ImageSource | ImageArray],
    steps: Preprocessing,
    settings: DataSettings,
    progress: bool,
) -> Source:
    """Read images for a model that was trained with these ``steps``. No store is left behind."""
    if settings.pixel_range:
        steps = steps.model_copy(update={"pixel_range": settings.pixel_range})
    batches = Survey(steps, settings, is_trained=True).read(images, progress)
    count = sum(len(each) if isinstance(each, ImageArray) else 1 for each in images)
    if _tensor_bytes(count, steps) > MEMORY_BYTES:
        return Source(steps, *temporary_store(batches, count))
    return Source(steps, *_gathered(batches))


def plan_steps(settings: DataSettings, images: Sequence[ImageSource | ImageArray]) -> Preprocessing:
    """The steps before normalisation, for images like the first that can be read."""
    faults, axis = [], settings.channel_axis
    window = settings.pixel_range or settings.window
    for source in images:
        if isinstance(source, ImageArray):
            sides = source.image_shape(axis)[1:]
            example = Image.from_array(source.first(axis))
            return Preprocessing.plan(settings, example, sides)
        try:
            example = read_image(source, window=window, flat=not settings.wants_volumes)
            break
        except InputError as error:
            faults.append(str(error))
    else:
        raise_faults(faults)
    return Preprocessing.plan(settings, example, [DEFAULT_SIDE])


def image_names(cases: Cases) -> list[str]:
    """What each image is called in results: a file by its path from the folder that holds all."""
    if not cases.are_files:
        return cases.paths
    whole = [os.path.abspath(str(file)) for file in cases.images]
    root = os.path.join(os.path.commonpath({os.path.dirname(path) for path in whole}), "")
    return [path.removeprefix(root).replace(os.sep, "/") for path in whole]


def _tensor_bytes(count: int, steps: Preprocessing) -> int:
    return 4 * count * steps.values


def _gathered(batches: Iterator[Decoded]) -> Decoded:
    pixels, digests, sketches, tags = zip(*batches, strict=True)
    return Decoded(
        np.concatenate(pixels),
        [digest for own in digests for digest in own],
        np.concatenate(sketches),
        [each for own in tags for each in own],
    )
