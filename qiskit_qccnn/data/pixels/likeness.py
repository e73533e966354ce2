"""What images look like, in a few numbers each: for finding copies, and images of one patient."""

import itertools
import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from qiskit_qccnn.data.cases import linked, thinned

COPY_COSINE, COPY_MARGIN = 0.9, 5
"""The details of near-copies have at least this cosine, and are this many times closer to each
other than to the images that are merely alike."""

_FREQUENCIES = {2: 10, 3: 7}
"""How many cosines a sketch keeps along each axis of a picture, and of a volume."""

_FEWEST_NUMBERS, _ENOUGH_NUMBERS, _SHORT_COPY_COSINE = 64, 100, 0.985
"""Different images of 8×8, such as two handwritten ones, come close by chance. So they must match
more closely, and smaller ones are not compared."""

_CACHED_VALUES = 2**18
"""Work in parts of this size stays in the processor's cache, and is quicker."""

_MOST_COMPARISONS = 2**25
_HASH_BITS, _ROUNDS, _NEIGHBOURS = 256, 16, 2
_MOST_DIFFERENT_BITS = 56
"""Hashes of near-copies differ in about a tenth of their bits, and others in half."""

_CLOSE_COSINE = 0.85

_Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The first image of each pair, the second, and their cosine."""


def sketch(images: np.ndarray) -> np.ndarray:
    """The lowest frequencies of the cosine transform of images ``(N, channels, …)``, in grey."""
    step = max(1, _CACHED_VALUES // math.prod(images.shape[1:]))
    *leading, last = [_cosines(side, _FREQUENCIES[images.ndim - 2]) for side in images.shape[2:]]
    parts = []
    for start in range(0, len(images), step):
        batch = images[start : start + step]
        part = batch[:, 0].astype(np.float32, copy=False)
        for channel in range(1, batch.shape[1]):
            part = part + batch[:, channel]
        for axis, cosines in enumerate(leading):  # whole rows at a time, which is the quickest
            part = cosines.T @ part.reshape(-1, len(cosines), math.prod(images.shape[3 + axis :]))
        parts.append(part.reshape(-1, len(last)) @ last)
    return np.concatenate(parts).reshape(-1, *(each.shape[1] for each in [*leading, last]))


class Likeness:
    """Compares the images of a dataset by their sketches.

    All chest X-rays are much alike, so what counts is an image's *detail*: how it differs from the
    dataset's mean, with the few ways in which all images vary scaled down to the size of the rest.
    Brightness and contrast are no part of it.
    """

    def __init__(self, sketches: np.ndarray) -> None:
        self._shape = sketches.shape[1:]
        self._sketches = sketches.reshape(len(sketches), -1)

    def distances(self, first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
        """How far apart these pairs of images are: as they stand, and in their details."""
        plain = (self._sketches[first] - self._sketches[second]).astype(float)
        return [np.square(plain).sum(1), -np.vecdot(self._details[first], self._details[second])]

    def near_copies(self) -> np.ndarray:
        """The grouping of images that match when resized, compressed, mirrored or turned."""
        count = len(self._sketches)
        if self._sketches.shape[1] < _FEWEST_NUMBERS:
            return np.arange(count)
        found = zip(_close_pairs(self._details), self._turned_pairs(), strict=True)
        first, second, cosines = map(np.concatenate, found)
        has_shape = np.vecdot(self._shapes, self._shapes) > 0  # all blank images would match
        least = COPY_COSINE if self._sketches.shape[1] >= _ENOUGH_NUMBERS else _SHORT_COPY_COSINE
        match = (cosines >= least) & has_shape[first] & has_shape[second]
        first, second, cosines = first[match], second[match], cosines[match]

        rivals = self._rival_cosines(np.union1d(first, second), linked(count, first, second))
        stands_out = COPY_MARGIN * (1 - cosines) <= 1 - np.maximum(rivals[first], rivals[second])
        return linked(count, first[stands_out], second[stands_out])

    def _turned_pairs(self) -> _Pairs:
        """Pairs that may match once one is mirrored or turned, with their best cosine then."""
        # Mirroring changes only the signs of a sketch, and turning also transposes it.
        unsigned = np.abs(self._shapes)
        if self._is_square:
            places = np.arange(unsigned.shape[1]).reshape(self._shape)
            upper = np.triu_indices(len(places))
            unsigned = unsigned.take(places[upper], 1) + unsigned.take(places.T[upper], 1)
        first, second, cosines = _close_pairs(_Whitening(unsigned)(unsigned))
        # Trying every turn is slow, so each image tries only its likeliest partner on either side.
        order = np.argsort(-cosines, kind="stable")
        best = [order[np.unique(side[order], return_index=True)[1]] for side in (first, second)]
        tried = np.union1d(*best)
        first, second = first[tried], second[tried]
        others, turns = self._details[second], self._turns(self._shapes[first])
        return (
            first,
            second,
            np.max([np.vecdot(self._whiten(each), others) for each in turns], axis=0),
        )

    def _rival_cosines(self, rows: np.ndarray, matches: np.ndarray) -> np.ndarray:
        """For each of ``rows``, the best cosine with an image that it does not match."""
        step = 1 + len(matches) * len(rows) // _MOST_COMPARISONS
        sample, sample_matches = self._details[::step], matches[::step]
        best = np.zeros(len(matches), np.float32)
        for part in np.array_split(rows, 1 + len(rows) * len(sample) // 2**21):
            cosines = self._details[part] @ sample.T
            cosines[matches[part, None] == sample_matches] = 0
            best[part] = cosines.max(1, initial=0)
        return best

    @property
    def _is_square(self) -> bool:
        return len(self._shape) == 2 and self._shape[0] == self._shape[1]

    @cached_property
    def _shapes(self) -> np.ndarray:
        """The sketches without brightness and contrast."""
        largest = np.abs(self._sketches).max(1, keepdims=True)
        shapes = self._sketches / np.maximum(largest, np.finfo(np.float32).tiny)
        shapes[:, 0] = 0
        shapes[np.vecdot(shapes, shapes) < 1e-10] = 0  # only rounding is left of a blank image
        return _unit(shapes)

    @cached_property
    def _whiten(self) -> _Whitening:
        return _Whitening(self._shapes)

    @cached_property
    def _details(self) -> np.ndarray:
        return self._whiten(self._shapes)

    def _turns(self, shapes: np.ndarray) -> Iterator[np.ndarray]:
        """The sketches of these images in each mirror image and, if square, each quarter turn."""
        frequencies = np.indices(self._shape).reshape(len(self._shape), -1)
        for mirrored_axes in itertools.product([0, 1], repeat=len(self._shape)):
            is_odd = np.dot(mirrored_axes, frequencies) % 2 == 1
            mirrored = np.where(is_odd, -shapes, shapes)
            yield mirrored
            if self._is_square:
                yield mirrored.reshape(-1, *self._shape).swapaxes(1, 2).reshape(shapes.shape)


class _Whitening:
    """Centres vectors, shrinks their main directions of variance, and gives them length 1."""

    def __init__(self, vectors: np.ndarray) -> None:
        sample = thinned(vectors, 5000).astype(float)
        mean = sample.mean(0)
        variances, directions = np.linalg.eigh((sample - mean).T @ (sample - mean))
        # The weak directions are not blown up, since copies differ along them too.
        floor = max(variances.mean() / 2, 1e-12)
        self._mean = mean.astype(np.float32)
        self._matrix = (directions / np.sqrt(np.maximum(variances / floor, 1))).astype(np.float32)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return _unit((vectors - self._mean) @ self._matrix)


def _close_pairs(vectors: np.ndarray) -> _Pairs:
    """Pairs of unit vectors that point about the same way, found without comparing all with all.

    A hash has a bit for each of some random planes (Charikar 2002). Sorting by a few of its bytes
    brings close vectors side by side, in one round or another.
    """
    rng, count = np.random.default_rng(0), len(vectors)
    planes = rng.standard_normal((vectors.shape[1], _HASH_BITS), np.float32)
    parts = np.array_split(vectors, 1 + count * _HASH_BITS // _CACHED_VALUES)
    hashes = np.concatenate([np.packbits(part @ planes > 0, axis=1) for part in parts])
    words = np.ascontiguousarray(hashes.view(np.uint64).T)
    found = []
    for _ in range(_ROUNDS):
        key = hashes.take(rng.choice(hashes.shape[1], 4, replace=False), axis=1).view("<u4")
        # The row is part of the key, so that equal hashes have one order on every machine.
        order = np.sort(key[:, 0].astype(np.int64) << 31 | np.arange(count)) % 2**31
        in_order = words.take(order, axis=1)
        for gap in range(1, _NEIGHBOURS + 1):
            different = np.bitwise_count(in_order[:, gap:] ^ in_order[:, :-gap]).sum(0, np.uint16)
            close = np.flatnonzero(different <= _MOST_DIFFERENT_BITS)
            first, second = order[close], order[close + gap]
            found.append(np.minimum(first, second) * count + np.maximum(first, second))
    first, second = np.divmod(np.unique(np.concatenate(found)), count)
    batches = np.array_split(np.arange(len(first)), 1 + len(first) // 2**13)
    cosines = np.concatenate(
        [np.vecdot(vectors[first[own]], vectors[second[own]]) for own in batches]
    )
    are_close = cosines >= _CLOSE_COSINE
    return first[are_close], second[are_close], cosines[are_close]


@cache
def _cosines(side: int, most: int) -> np.ndarray:
    places = (np.arange(side)[:, None] + 0.5) / side
    return (np.cos(np.pi * places * np.arange(min(side, most))) / side).astype(np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, in place."""
    vectors /= np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-20)[:, None]
    return vectors
