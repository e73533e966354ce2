"""Whose each image is, whether the model has met it before, and what the user is told of that."""

from collections.abc import Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import NONE, SPLITS, joined, sizes
from qiskit_qccnn.data.patients.clues import Clue, Kind
from qiskit_qccnn.data.patients.ties import Ties
from qiskit_qccnn.data.splits.given import LEFT_OUT


class Origins(NamedTuple):
    """What the statistics need to know about the images of a split.

    Attributes:
        patients: The patient of each image. Images that are tied to one another, as copies are,
            share one. An image of no known patient is its own, under its name.
        leaked: For each image, whether it or its patient is also in an earlier split.
    """

    patients: list[str]
    leaked: list[bool]


def find_origins(splits: np.ndarray, names: Sequence[str], ties: Ties) -> dict[str, Origins]:
    """The origins of each split's images. Groups that only might be patients do not count.

    Args:
        splits: The split of each image, or ``LEFT_OUT``.
        names: The name of each image.
        ties: The copies and the patients.
    """
    groups = joined(ties.copies, *(clue.groups for clue in ties.patients.certain))
    patients = _group_names(groups, ties.patients.certain, names)
    origins = {}
    for place, split in enumerate(SPLITS):
        own = groups[splits == split]
        leaked = np.isin(own, groups[np.isin(splits, SPLITS[:place])])
        origins[split] = Origins([patients[group] for group in own.tolist()], leaked.tolist())
    return origins


def leak_notes(splits: np.ndarray, names: Sequence[str], ties: Ties) -> list[str]:
    """A note for each pair of splits that share images, near-copies or patients."""
    certain, notes = ties.patients.certain, []
    patients = joined(np.arange(len(splits)), *(clue.groups for clue in certain))
    for first, second in combinations(SPLITS, 2):
        both = f"in both {first} and {second}, which flatters the {second} scores"
        earlier, later = splits == first, splits == second
        if equal := _shared(ties.equal, earlier, later):
            notes.append(f"{_are(len(equal), 'image')} {both}: {some([names[r] for r in equal])}.")
        is_new = later & ~np.isin(ties.equal, ties.equal[equal])
        if near := list(compress(names, is_new & np.isin(ties.copies, ties.copies[earlier]))):
            notes.append(
                f"{_are(len(near), 'image')} in {second} with a near-copy in {first}, which "
                f"flatters the {second} scores: {some(near)}."
            )
        if shared := _shared(patients, earlier, later):
            name_of = _group_names(patients, certain, names)
            whose = [name_of[group] for group in patients[shared].tolist()]
            notes.append(f"{_are(len(whose), 'patient')} {both}: {some(whose)}.")
        for clue in ties.patients.suspect:
            if rows := _shared(clue.groups, earlier, later):
                notes.append(
                    f"By {clue.source}, {_are(len(rows), 'group')} {both} if they are patients: "
                    f"{some([clue.values[group] for group in clue.groups[rows]])}."
                )
    return notes


def patient_notes(splits: np.ndarray, names: Sequence[str], ties: Ties, is_made: bool) -> list[str]:
    """What was guessed about the patients. ``is_made`` if a split was made, rather than given."""
    patients, notes = ties.patients, []
    for clue in patients.certain:
        if clue.in_path and not clue.is_declared and sizes(clue.groups).max() > 1:
            notes.append(f"Patients were read from {clue.source}: {some(clue.values)}.")
    named = [clue for clue in patients.certain if clue.kind is Kind.PATIENT and not clue.in_path]
    if named:
        is_blank = np.all([clue.groups == NONE for clue in patients.certain], axis=0)
        if blank := list(compress(names, is_blank & (splits != LEFT_OUT))):
            notes.append(f"Images without a patient count as one patient each: {some(blank)}.")
    if not is_made:
        return notes
    for clue in patients.cautious:
        notes.append(
            f"Groups by {clue.source} may be patients, so each stays in one split: "
            f"{some(clue.values)}. Give {clue.setting} if they are, or else `no_patients=True`."
        )
    if not patients.certain:
        notes += [
            f"Groups by {clue.source} may be patients, but cannot each stay in one split: "
            f"{some(clue.values)}. Give {clue.setting} if they are."
            for clue in patients.passed_over[:3]
        ]
    return notes


def describe_split(ties: Ties, given_by: str, made: Sequence[str]) -> str:
    """What a split was made by, in a phrase that names no patient and no file.

    Args:
        ties: The copies and the patients.
        given_by: Where the given splits come from, if there are any.
        made: The splits that were not given.
    """
    certain, cautious = sources_of(ties.patients.certain), sources_of(ties.patients.cautious)
    unit = f"patient ({certain})" if certain else "image"
    if cautious:
        unit = f"{unit} and {cautious}" if certain else f"groups that may be patients ({cautious})"
    if sizes(ties.copies).max() > 1:
        unit += ", with copies together"
    if not given_by:
        return unit
    own = f"the dataset's own splits ({given_by})"
    return f"{own}; {' and '.join(made)} by {unit}" if made else own


def sources_of(clues: Sequence[Clue]) -> str:
    """Where some clues come from, in a phrase."""
    return " and ".join(dict.fromkeys(clue.source for clue in clues))


def _group_names(groups: np.ndarray, clues: Sequence[Clue], names: Sequence[str]) -> dict[int, str]:
    """A different name for each group: a clue's value, or else its first image's name."""
    found: dict[int, str] = {}
    taken: set[str] = set()
    # The coarsest clue is the nearest to the patient.
    for clue in sorted(clues, key=lambda each: (each.kind is not Kind.PATIENT, len(each.values))):
        for group, own in zip(groups.tolist(), clue.groups.tolist(), strict=True):
            if own != NONE and group not in found and clue.values[own] not in taken:
                found[group] = clue.values[own]
                taken.add(clue.values[own])
    first_images = dict(zip(groups[::-1].tolist(), reversed(names), strict=True))
    return first_images | found


def _shared(groups: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> list[int]:
    """The first of the later rows of each group that also has earlier ones."""
    rows = np.flatnonzero(later & (groups != NONE) & np.isin(groups, groups[earlier]))
    return np.sort(rows[np.unique(groups[rows], return_index=True)[1]]).tolist()


def _are(count: int, noun: str) -> str:
    return f"1 {noun} is" if count == 1 else f"{count:,} {noun}s are"
