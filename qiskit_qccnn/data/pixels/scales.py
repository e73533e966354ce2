"""Notices images whose values are on another scale than the rest, or than a model's.

A scale cannot be read from a 16-bit picture's header: most hold 10, 12 or 14 bits. So the values
are the evidence. An 8-bit picture is never doubted for being dim, since its white is known.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._files import Schema
from qiskit_qccnn._text import some
from qiskit_qccnn.data.formats.axes import ChannelAxis
from qiskit_qccnn.data.formats.images import SIXTEEN_BIT_STEP, Bits, Range

BLACK_TO_WHITE = (0.0, 255.0)

MOST_NAMES = 1000
"""How many files one message names."""

_TWO_BITS = 3.9
"""Just under the ratio between two usual depths, such as 14 bits and 16."""

_OTHER_UNITS = 50
"""Scanners differ by less than this ratio, and values from 0 to 1 differ from raw ones by more."""

_FLAT_SET, _FLAT_IMAGE = 10, 200
"""By how much all images together, or any one, may span less than the model's range."""

_GOLDEN_STEPS = np.arange(1024) * (5**0.5 - 1) / 2 % 1
"""Where pixels are sampled. Steps of the golden ratio fall in step with no row or column."""

_USUAL_CEILINGS = (2**8, 2**10, 2**12, 2**14)


class Extent(NamedTuple):
    """The values of an image before any clipping. Each array has an entry for each channel.

    Attributes:
        name: The image.
        bits: As ``Image.bits``.
        low: The lowest value.
        high: The highest value.
        bulk: The values that a tenth of the pixels lie below, and a tenth above.
    """

    name: str
    bits: Bits
    low: np.ndarray
    high: np.ndarray
    bulk: np.ndarray

    @classmethod
    def of(cls, name: str, bits: Bits, pixels: np.ndarray, resized: np.ndarray) -> Extent:
        """The extent of an image, from arrays whose first axis is the channels.

        The bulk is that of ``resized``, since a model's range is that of resized images too.
        """
        sides = tuple(range(1, pixels.ndim))
        low, high = pixels.min(sides).astype(float), pixels.max(sides).astype(float)
        count = resized[0].size
        places = (_GOLDEN_STEPS[:count] * count).astype(int)
        sample = np.sort(resized[:, *np.unravel_index(places, resized.shape[1:])])
        tenth = len(places) // 10
        return cls(name, bits, low, high, sample[:, [tenth, -1 - tenth]].T)

    @property
    def stored_peak(self) -> float:
        """The highest value, as the file has it."""
        return self.high.max() * (SIXTEEN_BIT_STEP if self.bits == 16 else 1)


class TrainedOn(Schema):
    """What the training images were like, by which new ones are judged.

    Attributes:
        bits: As ``Image.bits``.
        ranges: The lowest and the highest value, for each separate channel or once for all.
        channel_axis: Where their array had its channels, if the user said so.
    """

    bits: Bits = None
    ranges: tuple[Range, ...] = ()
    channel_axis: ChannelAxis | None = None

    def fitted(self, ranges: tuple[Range, ...]) -> TrainedOn:
        """The record of one example, completed with the ranges of all resized images."""
        bits = self.bits
        if bits == 8 and (np.min(ranges) < -1 or np.max(ranges) > 256):
            bits = None
        if bits == 16:  # resizing averages the brightest pixels away, and they tell the depth
            ranges = ((0, max(ranges[0][1], self.ranges[0][1])),)
        return TrainedOn(bits=bits, ranges=ranges, channel_axis=self.channel_axis)


class Expected(NamedTuple):
    """The values that a model was trained on.

    Attributes:
        ranges: Black and white, for each channel or once for all.
        bits: As ``Image.bits`` of the training images.
        is_window: Whether values beyond the range are usual, and get clipped.
        margin: How many times its width the bulk of an image may lie beyond the range.
    """

    ranges: Sequence[Range]
    bits: Bits
    is_window: bool = False
    margin: float = 1

    @classmethod
    def of(cls, trained_on: TrainedOn, window: Range | None) -> Expected:
        """What a model with this record and this window expects."""
        if trained_on.bits == 8:
            return cls([BLACK_TO_WHITE], 8)
        if trained_on.bits == 16:
            white = white_of(trained_on.ranges[0][1] * SIXTEEN_BIT_STEP)
            return cls([(0, white / SIXTEEN_BIT_STEP)], 16)
        if window:
            return cls([window], None, is_window=True)
        return cls(trained_on.ranges, None)

    @classmethod
    def without_record(cls, usual: Range, grey_levels: bool, window: Range | None) -> Expected:
        """The same for a model of reader 1, from the values that it normalises to -1 and 1."""
        bits: Bits = None
        if grey_levels:  # 12 bits that are stored as 16 end below grey level 16
            bits = 16 if usual[1] <= 16 and not window else 8
        elif np.allclose(usual, BLACK_TO_WHITE):
            bits = 8
        expected = cls.of(TrainedOn(bits=bits, ranges=(usual,)), window)
        # Under the standard normalisation, ordinary images reach far beyond -1 and 1.
        return expected if bits else expected._replace(margin=2.5)


def white_of(peak: float) -> int:
    """The highest value of the fewest bits that hold ``peak``."""
    return 2 ** max(1, round(peak)).bit_length() - 1


def odd_in_set(extents: Sequence[Extent], eight_bit: Sequence[str]) -> list[str]:
    """What to say if a set mixes scales, so that some images would squeeze the others.

    Args:
        extents: The images of more than 8 bits.
        eight_bit: The names of the others.
    """
    deep = [extent for extent in extents if extent.bits == 16 and extent.high.any()]
    dim = [extent for extent in deep if _TWO_BITS * extent.high.max() <= 255] if eight_bit else []
    dim = dim or _below_a_jump(deep, [each.stored_peak for each in deep], _TWO_BITS)
    if dim:
        peak = max(extent.stored_peak for extent in dim)
        dim_names = {extent.name for extent in dim}
        bright = [*eight_bit, *(each.name for each in deep if each.name not in dim_names)]
        groups = {
            f"16-bit pictures whose values reach only {peak:.0f}": sorted(dim_names),
            "pictures that use the whole range of their 8 or 16 bits": sorted(bright),
        }
        if len(deep) == len(dim):
            remedy = f"give `pixel_range='0,{white_of(peak)}'` if that is white in the 16-bit ones"
        else:
            remedy = "give `pixel_range='0,65535'` if the dim ones are meant to be dim"
        return [f"{contrast(groups)} Save them all alike, or {remedy}."]

    varied = [each for each in extents if each.bits is None and (each.high > each.low).any()]
    narrow = _below_a_jump(varied, [(each.high - each.low).max() for each in varied], _OTHER_UNITS)
    if not narrow:
        return []
    narrow_names = {extent.name for extent in narrow}
    wide = [extent for extent in varied if extent.name not in narrow_names]
    groups = {
        f"images with values {_span(group)}": [extent.name for extent in group]
        for group in (narrow, wide)
    }
    return [f"{contrast(groups)} Save them in the same units, or choose values with `window`."]


def contrast(groups: dict[str, list[str]]) -> str:
    """A sentence that names the members of all groups but the largest, with what each group is."""
    *odd, (usual, members) = sorted(groups.items(), key=lambda group: len(group[1]))
    listed = "; ".join(f"{what}: {some(names, MOST_NAMES)}" for what, names in odd)
    return f"The set has {usual} ({len(members):,}, as {members[0]}), but also {listed}."


def odd_for_model(extents: Sequence[Extent], expected: Expected) -> list[str]:
    """What to say if images are on another scale than those that a model was trained on."""
    low, high = np.array(expected.ranges).T
    faults = []
    if dim := _too_dim(extents, high.max(), each=expected.bits == 8):
        peak = max(extent.stored_peak for extent in dim)
        faults.append(
            f"These 16-bit pictures reach only {peak:.0f} of 65535, so they would be far darker "
            f"than the model's training images: {_names(dim)}. Say which values are black and "
            f"white, as `pixel_range='0,{white_of(peak)}'`. If they are truly that dark, give "
            f"{_ends(expected, ',', in_16_bits=True)}."
        )
    odd = {extent.name: extent for extent in _too_flat(extents, expected)}
    if not expected.is_window:
        reach = expected.margin * (high - low)
        for extent in extents:
            if (extent.bulk[0] < low - reach).any() or (extent.bulk[1] > high + reach).any():
                odd[extent.name] = extent
    if odd:
        found, in_16_bits = list(odd.values()), expected.bits == 16
        scale = " of 65535" if in_16_bits else ""
        faults.append(
            f"The model was trained on values from {_ends(expected, ' to ', in_16_bits)}{scale}, "
            f"and these have values {_span(found)}: {_names(found)}. Give "
            f"`pixel_range='LOW,HIGH'` with the values that stand for those two. If they are on "
            f"the model's scale after all, give {_ends(expected, ',', found[0].bits == 16)}."
        )
    return faults


def _ends(expected: Expected, separator: str, in_16_bits: bool) -> str:
    unit = SIXTEEN_BIT_STEP if in_16_bits else 1
    return f"{unit * np.min(expected.ranges):.6g}{separator}{unit * np.max(expected.ranges):.6g}"


def _too_flat(extents: Sequence[Extent], expected: Expected) -> list[Extent]:
    """The images in their own units that would use next to nothing of the model's range."""
    doubted = [
        extent for extent in extents if not extent.bits or (extent.bits == 8 and not expected.bits)
    ]
    if not doubted:
        return []
    low, high = np.array(expected.ranges).T
    lowest = reduce(np.minimum, (extent.low for extent in doubted))
    highest = reduce(np.maximum, (extent.high for extent in doubted))
    misses_range = ((lowest >= high) | (highest <= low)).all()
    if all(extent.bits == 8 for extent in doubted):
        # Bytes may be dim, but they cannot be in units that reach far below zero, as Hounsfield's.
        is_unfit = (low < -255).any() or (high - low > _FLAT_SET * 255).all()
        return doubted if misses_range or is_unfit else []
    if misses_range or (_FLAT_SET * (highest - lowest) < high - low).all():
        return doubted
    return [
        extent
        for extent in doubted
        if (extent.high > extent.low).any()
        and (_FLAT_IMAGE * (extent.high - extent.low) < high - low).all()
    ]


def _too_dim(extents: Sequence[Extent], white: float, each: bool) -> list[Extent]:
    """The 16-bit pictures that lack two bits or more of ``white``.

    Unless ``each`` is judged alone, a dim one passes among bright ones, as it did in training.
    """
    deep = [extent for extent in extents if extent.bits == 16 and extent.high.any()]
    dim = [extent for extent in deep if _TWO_BITS * extent.high.max() <= white]
    if each or len(dim) == len(deep):
        return dim
    below = _below_a_jump(deep, [extent.stored_peak for extent in deep], _TWO_BITS)
    return below if len(below) <= len(dim) else []


def _below_a_jump(extents: Sequence[Extent], sizes: Sequence[float], ratio: float) -> list[Extent]:
    """The images below a jump in their sorted sizes, if that is a sign of two scales.

    A few dark images are usual. It is a sign if a few bright ones would squeeze all the rest, if
    the dark 16-bit ones end just where fewer bits would, or if the small ones are many or were
    scaled to run from 0 to 1.
    """
    order = np.argsort(sizes)
    ordered = np.asarray(sizes)[order]
    for count in np.flatnonzero(ordered[1:] >= ratio * ordered[:-1])[::-1] + 1:
        if extents[0].bits == 16:
            ends_at_ceiling = any(0.95 * top < ordered[count - 1] < top for top in _USUAL_CEILINGS)
            is_sign = ends_at_ceiling or count >= 0.75 * len(order)
        else:
            is_sign = count >= 0.25 * len(order) or 0.95 < ordered[count - 1] <= 1
        if is_sign:
            return [extents[index] for index in order[:count]]
    return []


def _span(extents: Sequence[Extent]) -> str:
    lows = [each.low.min() * (SIXTEEN_BIT_STEP if each.bits == 16 else 1) for each in extents]
    return f"from {min(lows):.5g} to {max(each.stored_peak for each in extents):.5g}"


def _names(extents: Sequence[Extent]) -> str:
    return some([extent.name for extent in extents], MOST_NAMES)
