"""Marks: hashes by which a row is known again although its angles were rounded differently.

The last digits of a classical layer's outputs depend on the threads, the batch and the processor,
so a row's exact hash, its key, may change when a command is repeated. The journal must hold no
angles to compare with. So a row is projected on a few fixed directions, and its mark is a hash of
the cell in which that point lies. A point that has moved by less than half a cell finds its old
mark in its own cell or in one of the nearest.
"""

import hashlib
import itertools

import numpy as np

CELLS = 2.0 ** -np.arange(12, 22, 2)
"""The sides of the cells, in radians. The largest is the tolerance, and is far below what a device
resolves. The smaller ones choose the nearest among several rows within it."""

_DIRECTIONS = 6


def mark_rows(rows: np.ndarray) -> np.ndarray:
    """``(len(CELLS), rows)``; each row's mark for each size of cell."""
    points = _project(rows)
    return np.stack([_hash(np.floor(points / side)) for side in CELLS])


def find_marked(rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """For each row, the column of ``marks`` that is its own but for rounding, or else -1.

    ``marks`` may have only its first few sizes of cell. Of equally near columns, the first wins.
    """
    points, found = _project(rows), np.full(len(rows), -1)
    candidates = np.arange(len(rows))
    for side, known in zip(CELLS, marks, strict=False):
        columns = _search(points[:, candidates] / side, known)
        matched = columns < len(known)
        candidates = candidates[matched]
        found[candidates] = columns[matched]
    return found


def _search(points: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The first place in ``known`` of a mark of the cells around each point, or its length."""
    first = np.full(points.shape[1], len(known))
    if not (len(first) and len(known)):
        return first
    distinct, places = np.unique(known, return_index=True)
    corner = np.floor(points - 0.5)
    for step in itertools.product((0, 1), repeat=_DIRECTIONS):
        marks = _hash(corner + np.array(step)[:, None])
        nearest = np.searchsorted(distinct, marks).clip(max=len(distinct) - 1)
        hit = distinct[nearest] == marks
        first[hit] = np.minimum(first[hit], places[nearest[hit]])
    return first


def _project(rows: np.ndarray) -> np.ndarray:
    # The directions are part of the journal's format. Unlike a random generator, a hash function
    # gives the same numbers in every release of every library.
    stream = hashlib.shake_128(b"qiskit-qccnn marks").digest(4 * _DIRECTIONS * rows.shape[1])
    directions = np.frombuffer(stream, "<i4").reshape(-1, _DIRECTIONS) / 2**31
    return np.einsum("ad,ra->dr", directions, rows.astype(float))


def _hash(cells: np.ndarray) -> np.ndarray:
    """64 bits for each column of whole numbers, by SplitMix64's mixing function."""
    state = np.zeros(cells.shape[1], np.uint64)
    for coordinate in cells.clip(-(2.0**62), 2.0**62).astype(np.int64).view(np.uint64):
        state += coordinate + 0x9E3779B97F4A7C15
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
        state = (state ^ (state >> 27)) * 0x94D049BB133111EB
        state ^= state >> 31
    return state
