"""Reads and resizes images, and gathers what is wrong with them so that one message says it all."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._text import some
from qiskit_qccnn._threads import in_order
from qiskit_qccnn.data.cases import raise_faults
from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.axes import axis_for_model
from qiskit_qccnn.data.formats.images import NEW_SCALE, Image, ImageSource
from qiskit_qccnn.data.formats.registry import read_image
from qiskit_qccnn.data.pixels.likeness import sketch
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.scales import (
    MOST_NAMES,
    Expected,
    Extent,
    contrast,
    odd_for_model,
    odd_in_set,
)
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.store.pixel_file import Decoded

_GREY_PICTURE = "a picture in grey levels"
_OWN_PICTURE = "a picture in its own units (such as Hounsfield's)"

_BATCH_VALUES = 2**22
_FEWEST_BATCHES = 100
"""Files come in at least this many batches, so that threads can share a few slow ones."""

_QUICK_BATCHES = 32
"""Arrays of no more batches than this are read too quickly to need a bar."""

_DIM = 0.2
"""8-bit images get a note if all of them together span less than this many spreads."""

_MOSTLY_WHITE = 0.5
"""A ``pixel_range`` gets a note if it makes more than this share of the pixels white."""

_log = logging.getLogger(__name__)


class _Seen(NamedTuple):
    """A file, or a part of an array. ``change`` is how a model's own reader read it differently."""

    name: str
    kind: str
    bits: int | None
    extent: Extent | None
    change: str = ""


_Result = tuple[list[_Seen | str], Decoded | None]
"""What was seen of each image, or why it cannot be read, and the images if they all suit."""


class Survey:
    """Takes images through the steps before normalisation, and judges them.

    Args:
        steps: The steps.
        settings: Their ``channel_axis`` and ``pixel_range`` apply.
        is_trained: Whether the images are judged against a model's, or else against one another.
    """

    def __init__(
        self, steps: Preprocessing, settings: DataSettings, is_trained: bool = False
    ) -> None:
        self._steps, self._settings, self._is_trained = steps, settings, is_trained
        self._measures_bytes = is_trained and steps.expected.bits != 8
        self._kind = _kind(
            len(steps.size), steps.grey_levels, steps.channels, steps.separate_channels
        )

    def read(
        self, sources: Sequence[ImageSource | ImageArray], progress: bool
    ) -> Generator[Decoded]:
        """The images in batches. Once all are seen, an ``InputError`` names every fault."""
        found: list[_Seen | str] = []
        low, high = math.inf, -math.inf
        white_shares = []
        for are_arrays, run in groupby(sources, lambda source: isinstance(source, ImageArray)):
            read_all: Callable = self._of_arrays if are_arrays else self._of_files
            for own, batch in read_all(list(run), progress):
                found += own
                if batch:
                    low, high = min(low, batch.pixels.min()), max(high, batch.pixels.max())
                    if self._settings.pixel_range:
                        white_shares.append(self._white_share(batch.pixels))
                    yield batch
        if white_shares and np.mean(white_shares) > _MOSTLY_WHITE:
            _log.warning(
                "Note: `pixel_range` makes %.0f%% of the pixels white. Is its high end too low?",
                100 * np.mean(white_shares),
            )
        unreadable = [each for each in found if isinstance(each, str)]
        seen = [each for each in found if isinstance(each, _Seen)]
        if not self._is_trained:
            return raise_faults([*unreadable, *self._odd_in_set(seen)] or self._other_kinds(seen))
        same = [each for each in seen if not each.change]
        raise_faults(unreadable + _changes(seen) + self._other_kinds(same) + self._odd_scales(same))
        if any(each.bits == 8 for each in seen) and high - low < _DIM * np.min(self._steps.spread):
            _log.warning(
                "Note: the pixels run only from %.4g to %.4g of 255, and are taken to be that dim.",
                *(low, high),
            )

    def _white_share(self, pixels: np.ndarray) -> float:
        """The share of these pixels at the top of the model's range, or beyond it."""
        black, white = np.min(self._steps.expected.ranges), np.max(self._steps.expected.ranges)
        return float(np.mean(pixels >= white - 0.01 * (white - black)))

    def _of_files(self, files: list[ImageSource], progress: bool) -> Iterable[_Result]:
        step = max(1, min(_BATCH_VALUES // self._steps.values, len(files) // _FEWEST_BATCHES))
        parts = [files[start : start + step] for start in range(0, len(files), step)]
        return tracked(in_order(self._read_files, parts), len(parts), "Reading", progress)

    def _of_arrays(self, arrays: list[ImageArray], progress: bool) -> Iterator[_Result]:
        steps = self._steps
        for array in arrays:
            axis = self._settings.channel_axis
            if self._is_trained and not axis:
                trained = steps.trained_on.channel_axis if steps.trained_on else None
                axis = axis_for_model(array.shape, len(steps.size), steps.channels, trained)
            try:
                values = max(steps.values, math.prod(array.image_shape(axis))) * array.shape[0]
                parts = min(array.shape[0], math.ceil(values / _BATCH_VALUES))
                results = in_order(partial(self._read_array, array), array.batches(parts, axis))
                yield from tracked(results, parts, "Reading", progress and parts > _QUICK_BATCHES)
            except InputError as error:
                yield [str(error)], None

    def _read_files(self, files: Sequence[ImageSource]) -> _Result:
        steps = self._steps
        window, flat = steps.pixel_range or steps.window, len(steps.size) == 2
        size = steps.size if flat and not window else None
        found: list[_Seen | str] = []
        images, tags = [], []
        for file in files:
            try:
                image = read_image(
                    file, size=size, colour=steps.channels > 1, window=window, flat=flat
                )
            except InputError as error:
                found.append(str(error))
                continue
            kind, extent = self._kind_of(image), None
            if kind == self._kind:
                images.append(steps.resize(image.pixels[None], image.bits, image.spacing))
                tags.append(image.tags)
                if image.bits != 8 or self._measures_bytes:
                    extent = self._extent(str(file), image, images[-1][0])
            changes = [each for each in image.changes if each != NEW_SCALE or not steps.pixel_range]
            change = " and ".join(changes) if steps.reader == 1 else ""
            found.append(_Seen(str(file), kind, image.bits, extent, change))
        if len(images) < len(files):
            return found, None
        pixels = np.concatenate(images)
        return found, _decoded(pixels, pixels.astype(np.float32, copy=False), tags)

    def _read_array(self, array: ImageArray, images: np.ndarray) -> _Result:
        example = Image.from_array(images[0])
        if not self._is_trained:
            # Arrays are compared as they are stored, so that their splits hold at any size.
            return [], _decoded(self._steps.resize(images, example.bits), images, [])
        if len(example.pixels) == 3:  # an array does not say whether three channels are colours
            example = replace(example, separate_channels=self._steps.separate_channels)
        seen = _Seen(array.name, self._kind_of(example), example.bits, None)
        if seen.kind != self._kind:
            return [seen], None
        pixels = self._steps.resize(images, example.bits)
        whole = replace(example, pixels=images.swapaxes(0, 1))
        extent = self._extent(array.name, whole, pixels.swapaxes(0, 1))
        # A model may be given arrays of several sizes, which can be compared only once resized.
        return [seen._replace(extent=extent)], _decoded(pixels, pixels, [])

    def _odd_in_set(self, seen: list[_Seen]) -> list[str]:
        """How the images of a set to train on differ from one another."""
        faults, kinds = [], _names_by("kind", seen)
        if len(kinds) > 1:
            groups = {f"files that are {kind}": names for kind, names in kinds.items()}
            faults.append(f"{contrast(groups)} All must be of one kind.{_remedy(*kinds)}")
        if not (self._steps.window or self._steps.pixel_range):
            eight_bit = [each.name for each in seen if each.bits == 8 and each.kind == self._kind]
            faults += odd_in_set([each.extent for each in seen if each.extent], eight_bit)
        return faults

    def _other_kinds(self, seen: list[_Seen]) -> list[str]:
        """A fault for each kind of image that the steps are not made for."""
        kinds = _names_by("kind", seen)
        most = MOST_NAMES if self._kind in kinds else 3  # If none suits, their names are no help.
        return [
            f"{some(names, most)} {'is' if len(names) == 1 else 'are each'} {kind}, but the "
            f"model's images must all be {self._kind}.{_remedy(kind, self._kind, can_resize=False)}"
            for kind, names in kinds.items()
            if kind != self._kind
        ]

    def _odd_scales(self, seen: list[_Seen]) -> list[str]:
        steps, extents = self._steps, [each.extent for each in seen if each.extent]
        if self._settings.pixel_range:
            return []
        if not steps.pixel_range:
            return odd_for_model(extents, steps.expected)
        # The range that the model was trained with must suit these images too. It may well be a
        # window, if it has negative values.
        expected = Expected([steps.pixel_range], 8, is_window=steps.pixel_range[0] < 0)
        return odd_for_model([extent for extent in extents if extent.bits != 8], expected)

    def _kind_of(self, image: Image) -> str:
        # A range of pixels gives any image the model's units.
        grey_levels = self._steps.grey_levels if self._steps.pixel_range else image.grey_levels
        return _kind(image.pixels.ndim - 1, grey_levels, len(image.pixels), image.separate_channels)

    def _extent(self, name: str, image: Image, resized: np.ndarray) -> Extent:
        # An extent is in the file's units, which a range of pixels takes from the resized image.
        in_own_units = image.pixels if self._steps.pixel_range else resized
        return Extent.of(name, image.bits, image.pixels, in_own_units)


def _decoded(pixels: np.ndarray, compared: np.ndarray, tags: list[Mapping[str, str]]) -> Decoded:
    """A batch of ``pixels``, whose digests and sketches are those of ``compared``."""
    images = np.ascontiguousarray(compared)
    digests = [hashlib.sha1(image.data, usedforsecurity=False).digest() for image in images]
    return Decoded(pixels, digests, sketch(compared), tags)


def _names_by(field: str, seen: list[_Seen]) -> dict[str, list[str]]:
    """The names for each value of a field. An array that came in parts is named once."""
    names = defaultdict(list)
    for value, name in dict.fromkeys((getattr(each, field), each.name) for each in seen):
        names[value].append(name)
    return names


def _changes(seen: list[_Seen]) -> list[str]:
    return [
        f"This model was trained by a release that read these files differently (now {change}): "
        f"{some(names, MOST_NAMES)}. Train it again with this release, by the same command with a "
        f"new `out`."
        for change, names in _names_by("change", seen).items()
        if change
    ]


def _kind(dims: int, grey_levels: bool, channels: int, are_separate: bool) -> str:
    """What all images of a model have in common, in words. Grey and colour may be mixed."""
    picture = _GREY_PICTURE if grey_levels else _OWN_PICTURE
    kind = "a volume" if dims == 3 else picture
    return f"{kind} with {channels} channels" if are_separate else kind


def _remedy(*kinds: str, can_resize: bool = True) -> str:
    if set(kinds) == {_GREY_PICTURE, _OWN_PICTURE}:
        return (
            " Grey levels are uint8, from 0 for black to 255 for white. For other values, say "
            "which are black and white with `pixel_range='LOW,HIGH'`."
        )
    if can_resize and "a volume" in kinds and any("picture" in kind for kind in kinds):
        return " A `size` of two numbers, as 28x28, makes each DICOM slice a picture."
    if not can_resize and "picture" in kinds[0] and "a volume" in kinds[1]:
        return " For the slices of a DICOM series, give their folder."
    return ""
