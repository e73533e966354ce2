"""A record of a model's training images that recognises them again, but cannot show them.

An image's sketch is its lowest frequencies. Its fingerprint keeps only how *far* each of those is
from the typical training image's, in eight steps, and not in which direction. The directions are
what makes a picture of the frequencies, and every choice of them gives the same fingerprint.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate, normalize

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.data.pixels.likeness import sketch

_BITS, _STEPS_A_DEVIATION = 3, 3

_LEAST_MATCH, _MARGIN, _RIVAL = 0.85, 5, 10
"""A near-copy correlates this well, and is this many times closer than the tenth closest image."""

_SURE_MATCH = 0.98
"""This needs no margin, which an image with ten copies in the training set could not have."""

_FEWEST_NUMBERS, _ENOUGH_NUMBERS, _EQUAL = 15, 60, 0.999
"""Tiny images match by chance. Those under 8×8 must be equal, and under 4×4 they have no record."""

_FEWEST_IN_A_CENTRE = 10
"""The typical image of fewer than this could be somebody's, so it is left blank."""

_SHIFTS, _ZOOMS = (0, -1 / 56, 1 / 56), (1, 1.05)
"""A picture is also tried moved by these shares of its side, as if a crop were undone."""

_SMALLEST_TO_MOVE, _SIDE_TO_MOVE = 16, 56
"""Smaller pictures would match by chance if they were moved, and larger ones are first reduced."""

_ROUNDING = 0.001
"""A correlation is off by far less than this."""

_BATCH_VALUES = 2**22


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of some images, in an order that says nothing of their names or labels.

    Attributes:
        centre: The median of each frequency.
        spread: How far each frequency usually is from that.
        codes: A row of packed bits for each image.
    """

    centre: np.ndarray
    spread: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, *parts: Tensor) -> Self | None:
        """The record of prepared images ``(N, channels, …)``, unless they are too small for one."""
        sketches = [sketch(batch.numpy()) for images in parts for batch in _batches(images)]
        shapes = _shapes(np.concatenate(sketches))
        shapes = shapes[shapes.any(1)]  # All blank images would match one another.
        if shapes.shape[1] < _FEWEST_NUMBERS or not len(shapes):
            return None
        centre = np.median(shapes, 0)
        if len(shapes) < _FEWEST_IN_A_CENTRE:
            centre = np.zeros_like(centre)
        spread = np.sqrt(np.square(shapes - centre).mean(0))
        # A frequency that smooth images lack holds only rounding, which must not be blown up.
        spread = np.maximum(spread, 0.03 * spread.max() + 1e-12)
        bits = np.unpackbits(_steps(shapes, centre, spread)[..., None], 2, _BITS, "little")
        return cls(centre, spread, np.unique(np.packbits(bits.reshape(len(bits), -1), 1), axis=0))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], size: tuple[int, ...]) -> Self:
        """The record that ``tensors`` gave, which must be of images of this size."""
        numbers = sketch(np.zeros((1, 1, *size), np.float32)).size - 1
        forms = {name: (tensor.dtype, tensor.shape[-1:]) for name, tensor in tensors.items()}
        expected = dict.fromkeys(["centre", "spread"], (torch.float32, (numbers,)))
        expected["codes"] = torch.uint8, (math.ceil(_BITS * numbers / 8),)
        if forms != expected or tensors["codes"].dim() != 2 or not len(tensors["codes"]):
            raise InputError("The model file's record of its training images is damaged.")
        return cls(**{name: tensor.numpy() for name, tensor in tensors.items()})

    def tensors(self) -> dict[str, Tensor]:
        """The record, as a model file holds it."""
        return {each.name: torch.from_numpy(getattr(self, each.name)) for each in fields(self)}

    def recognise(self, images: Tensor) -> np.ndarray:
        """Whether each prepared image is a copy of a recorded one.

        A copy may have been resized, compressed, mirrored, given a quarter turn, or changed in
        brightness and contrast. One that is not mirrored or turned may be slightly cropped.
        """
        bits = np.unpackbits(self.codes, 1, _BITS * len(self.centre))
        known = _standardised(np.packbits(bits.reshape(len(bits), -1, _BITS), 2, "little")[..., 0])
        return np.concatenate([self._recognise(batch, known) for batch in _batches(images)])

    def _recognise(self, images: Tensor, known: Tensor) -> np.ndarray:
        families = [self._rows(sketches) for sketches in _families(images) if sketches]
        are_promising = _may_match(families, known)
        is_copy = torch.zeros(len(images), dtype=torch.bool)
        for own, is_promising in zip(torch.cat(families), are_promising, strict=True):
            undecided = (is_promising & ~is_copy).nonzero()[:, 0]
            for part in undecided.split(max(1, _BATCH_VALUES // len(known))):
                is_copy[part] = _has_match(own[part], known)
        return is_copy.numpy()

    def _rows(self, versions: list[np.ndarray]) -> Tensor:
        """``(versions, images, numbers)``, for the sketches of each version. Blank ones give 0."""
        rows = []
        for shapes in map(_shapes, versions):
            steps = _steps(shapes, self.centre, self.spread)
            steps[~shapes.any(1)] = 0
            rows.append(_standardised(steps))
        return torch.stack(rows)


def _batches(images: Tensor) -> Iterator[Tensor]:
    """Slices, since images that are stored on disk would otherwise all be read at once."""
    step = max(1, _BATCH_VALUES // math.prod(images.shape[1:]))
    return (images[start : start + step] for start in range(0, len(images), step))


def _shapes(sketches: np.ndarray) -> np.ndarray:
    """Sketches without their brightness and contrast. That of a blank image is all zeros."""
    flat = sketches.reshape(len(sketches), -1)
    lengths = np.linalg.norm(flat[:, 1:], axis=1, keepdims=True)
    is_blank = lengths <= 1e-5 * np.abs(flat[:, :1])
    return flat[:, 1:] / np.where(is_blank, np.float32("inf"), lengths)


def _steps(shapes: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How far each frequency is from the centre, against the image's other frequencies."""
    distances = np.abs(shapes - centre) / spread
    usual = np.sqrt(np.square(distances).mean(1, keepdims=True))
    steps = _STEPS_A_DEVIATION * distances / np.maximum(usual, 1e-12)
    return steps.clip(max=2**_BITS - 1).astype(np.uint8)


def _standardised(steps: np.ndarray) -> Tensor:
    """Rows whose dot products are their correlations."""
    rows = torch.from_numpy(steps).float()
    return normalize(rows - rows.mean(1, keepdim=True))


def _may_match(families: list[Tensor], known: Tensor) -> Tensor:
    """``(versions, images)``; false only where no known row correlates by ``_LEAST_MATCH``.

    Comparing every version with every known row would take minutes for large sets. But angles obey
    the triangle inequality, so a row that is far from a family's centre is far from all of it.
    """
    least = _LEAST_MATCH - _ROUNDING
    centres = normalize(torch.stack([family.mean(0) for family in families], 1), dim=2)
    pairs = zip(families, centres.unbind(1), strict=True)
    cosines = torch.stack([(family * centre).sum(2).amin(0) for family, centre in pairs], 1)
    widest_angles = cosines.clamp(-1, 1).acos() + math.acos(least)
    limits = widest_angles.clamp(max=math.pi).cos()[..., None].numpy()
    versions = torch.cat(families).swapaxes(0, 1)
    found = np.zeros(versions.shape[:2], bool)
    step = max(1, _BATCH_VALUES // (len(families) * len(known)))
    for start in range(0, len(found), step):
        part = slice(start, start + step)
        are_near = ((centres[part] @ known.T).numpy() >= limits[part]).any(1)
        with one_thread():  # These steps are so small that threads would only wait for each other.
            for image, is_near in enumerate(are_near, start):
                near = known.index_select(0, torch.from_numpy(np.flatnonzero(is_near)))
                found[image] = ((versions[image] @ near.T).numpy() >= least).any(1)
    return torch.from_numpy(found.T)


def _has_match(own: Tensor, known: Tensor) -> Tensor:
    correlations = own @ known.T
    best = correlations.amax(1)
    if known.shape[1] < _ENOUGH_NUMBERS:
        return best >= _EQUAL
    found, is_close = best >= _SURE_MATCH, best >= _LEAST_MATCH
    rivals = correlations[is_close].topk(min(_RIVAL, len(known))).values[:, -1]
    found[is_close] |= _MARGIN * (1 - best[is_close]) <= 1 - rivals
    return found


def _families(images: Tensor) -> Iterator[list[np.ndarray]]:
    """The sketches of each version of the images, in families whose fingerprints are alike.

    They are the mirror images, the quarter turns of those if they are square, and the moves.
    """
    mirrors = list(_mirrors(sketch(images.numpy())))
    yield mirrors
    if images.dim() == 4 and mirrors[0].shape[1] == mirrors[0].shape[2]:
        yield [each.swapaxes(1, 2) for each in mirrors]
    yield list(_moves(images))


def _moves(images: Tensor) -> Iterator[np.ndarray]:
    """The sketches of pictures that are shifted and shrunk a little, with their edges repeated."""
    if images.dim() != 4 or min(images.shape[2:]) < _SMALLEST_TO_MOVE:
        return
    sides = [min(side, _SIDE_TO_MOVE) for side in images.shape[2:]]
    grey = interpolate(images.mean(1, keepdim=True), sides, mode="area")
    for zoom, across, down in itertools.product(_ZOOMS, _SHIFTS, _SHIFTS):
        if (zoom, across, down) != (1, 0, 0):
            matrix = grey.new_tensor([[[zoom, 0, 2 * across], [0, zoom, 2 * down]]])
            grid = affine_grid(matrix, [1, 1, *sides], align_corners=False)
            # The pictures stand as channels, so that one grid serves all.
            moved = grid_sample(grey.swapaxes(0, 1), grid, "bilinear", "border", False)
            yield sketch(moved.swapaxes(0, 1).numpy())


def _mirrors(sketches: np.ndarray) -> Iterator[np.ndarray]:
    """The sketches of the images themselves, and of each mirror image."""
    shape = sketches.shape[1:]
    for mirrored_axes in itertools.product([0, 1], repeat=len(shape)):
        # Mirroring an axis changes the sign of its odd frequencies.
        is_odd = np.tensordot(mirrored_axes, np.indices(shape), 1) % 2 == 1
        yield np.where(is_odd, -sketches, sketches)
