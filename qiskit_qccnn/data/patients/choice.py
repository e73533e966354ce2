"""Chooses among the clues, so that whatever may be one patient stays in one split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import (
    NONE,
    Labels,
    effective_count,
    first_members,
    joined,
    sizes,
    spans,
)
from qiskit_qccnn.data.patients.clues import Clue, Kind
from qiskit_qccnn.data.patients.evidence import (
    FEWEST_GROUPS,
    MANY_GROUPS,
    Balance,
    Belief,
    Evidence,
    believe,
)
from qiskit_qccnn.data.pixels.likeness import Likeness
from qiskit_qccnn.data.splits.making import can_be_split

_IDENTIFIERS = Kind.PATIENT, Kind.PART, Kind.CODE, Kind.SERIAL


@dataclass
class Patients:
    """What the clues come to.

    Attributes:
        ties: The grouping that no split may part.
        certain: The clues whose groups are patients, or parts of one.
        cautious: The clues whose groups stay together only because they might be.
        suspect: Those of the cautious that are worth a warning if given splits share them.
        passed_over: The clues that might be too, but cannot be honoured.
    """

    ties: np.ndarray
    certain: list[Clue] = field(default_factory=list)
    cautious: list[Clue] = field(default_factory=list)
    suspect: list[Clue] = field(default_factory=list)
    passed_over: list[Clue] = field(default_factory=list)


class _Candidate(NamedTuple):
    clue: Clue
    evidence: Evidence
    belief: Belief
    place: int

    @property
    def rank(self) -> tuple:
        """Higher for the likelier patient. Each entry only breaks the ties of those before it."""
        evidence = self.evidence
        counts_images = self.clue.kind is Kind.COUNTER
        is_identifier = self.clue.kind in _IDENTIFIERS or self.clue.in_path
        # Later numbers in a name, such as times, also repeat by chance.
        leads_the_name = self.clue.leads and evidence.has_many_groups and not evidence.strength
        return (
            self.belief,
            evidence.is_pure,
            not counts_images,
            evidence.labels > 0,
            evidence.has_many_groups,
            is_identifier,
            evidence.looks > 0,
            not self.clue.needs_evidence,
            leads_the_name,
            evidence.effective,
            -self.place,
        )


def find_patients(
    clues: Sequence[Clue], copies: np.ndarray, labels: Labels, given: np.ndarray, likeness: Likeness
) -> Patients:
    """Take the clues that say they are patients, and then the best of the rest, one at a time.

    Args:
        clues: Every grouping that the dataset proposes.
        copies: The grouping of the copies of an image.
        labels: The labels.
        given: The split that each image was given.
        likeness: Compares the images.

    Raises:
        InputError: If two clues have a like claim, and cannot both be honoured.
    """
    search = _Search(Patients(copies), labels, given, Balance(labels.groups(), likeness))
    search.take_the_rest(search.take_the_named(_distinct(clues)))
    return search.patients


class _Search:
    def __init__(
        self, patients: Patients, labels: Labels, given: np.ndarray, balance: Balance
    ) -> None:
        self.patients, self._labels, self._given, self._balance = patients, labels, given, balance
        self._taken: list[_Candidate] = []
        self._named: list[Clue] = []

    def take_the_named(self, clues: list[Clue]) -> list[Clue]:
        """Take the user's own word for it, and return the other clues."""
        rest = []
        for clue in sorted(clues, key=lambda each: (each.kind is not Kind.PATIENT, each.in_path)):
            is_first_word = clue.kind is Kind.PATIENT and not self._named
            is_superfluous = clue.kind is Kind.PART and self._has_named_patients
            if clue.kind not in (Kind.PATIENT, Kind.PART):
                rest.append(clue)
            elif not is_first_word and (is_superfluous or len(sizes(clue.groups)) < FEWEST_GROUPS):
                rest.append(replace(clue, kind=Kind.CODE))
            elif not self._named or self._fits(clue):
                self.patients.ties = joined(self.patients.ties, clue.groups)
                self.patients.certain.append(clue)
                self._named.append(clue)
            elif clue.kind is Kind.PATIENT and effective_count(clue.groups) >= MANY_GROUPS:
                raise _unsettled([self._named[0], clue])
        return rest

    def take_the_rest(self, clues: list[Clue]) -> None:
        """Each clue that is taken changes the evidence for the others, so all are weighed anew."""
        waiting = dict(enumerate(clues))
        while waiting:
            for candidate in self._candidates(waiting):
                del waiting[candidate.place]
                if self._take(candidate):
                    break
            else:
                return

    @property
    def _has_named_patients(self) -> bool:
        named = [clue.groups != NONE for clue in self._named if clue.kind is Kind.PATIENT]
        return bool(named) and bool(np.any(named, axis=0).mean() >= 0.9)

    def _candidates(self, waiting: dict[int, Clue]) -> list[_Candidate]:
        """The clues that are worth a try, best first. Those with nothing to add stop waiting."""
        has_grouped = any(sizes(clue.groups).max() > 1 for clue in self._named)
        is_first = not (self._taken or has_grouped)
        candidates = []
        for place, clue in list(waiting.items()):
            if clue.in_path and not (is_first or clue.is_folder):
                clue = _without_catch_alls(clue, self.patients.ties)
            evidence = self._balance.weigh(clue, self.patients.ties)
            if evidence is None:
                del waiting[place]
                continue
            belief = believe(clue, evidence, is_first)
            counts = not self._has_named_patients or _outweighs_a_name(
                clue, evidence, belief, is_first
            )
            if counts and belief is not Belief.UNLIKELY:
                candidates.append(_Candidate(clue, evidence, belief, place))
        return sorted(candidates, key=lambda candidate: candidate.rank, reverse=True)

    def _take(self, candidate: _Candidate) -> bool:
        clue, patients = candidate.clue, self.patients
        # If the first likely clue leaves a class too few patients, the splits say so by name.
        is_binding = candidate.belief is Belief.LIKELY and not (self._taken or self._named)
        if not is_binding and not self._fits(clue):
            rivals = [other for other in self._taken if _have_like_claims(other, candidate)]
            if rivals and (candidate.belief is Belief.LIKELY or self._crosses(clue)):
                raise _unsettled([*(rival.clue for rival in rivals), clue])
            if clue.kind in _IDENTIFIERS and candidate.evidence.has_many_groups:
                patients.passed_over.append(clue)
            return False
        patients.ties = joined(patients.ties, clue.groups)
        patients.cautious = [each for each in patients.cautious if not _lies_within(each, clue)]
        if self._is_certain(candidate):
            finer = [taken.clue for taken in self._taken if _lies_within(taken.clue, clue)]
            patients.certain = [each for each in patients.certain if each not in finer]
            patients.certain.append(clue)
        else:
            patients.cautious.append(clue)
            is_fine = clue.in_path or candidate.evidence.effective >= MANY_GROUPS
            if clue.kind in _IDENTIFIERS and (is_fine or candidate.belief is Belief.LIKELY):
                patients.suspect.append(clue)
        self._taken.append(candidate)
        return True

    def _fits(self, clue: Clue) -> bool:
        before = self.patients.ties
        after = joined(before, clue.groups)
        return not self._crosses(clue) and can_be_split(before, after, self._labels, self._given)

    def _crosses(self, clue: Clue) -> bool:
        """Whether a clue cuts across the ties, so that the two chain most images together."""
        ties = self.patients.ties
        together = effective_count(joined(ties, clue.groups))
        apart = min(effective_count(ties), effective_count(joined(clue.groups)))
        return together < min(MANY_GROUPS, 0.7 * apart)

    def _is_certain(self, candidate: _Candidate) -> bool:
        """Whether a clue's groups count as patients, in the scores and as leaks."""
        clue, counts = candidate.clue, sizes(candidate.clue.groups)
        effective = effective_count(clue.groups)
        is_held_out = self._given != "train"
        training = clue.groups[~is_held_out & (clue.groups != NONE)]
        shared = np.isin(clue.groups[is_held_out], training).sum() / max(1, is_held_out.sum())
        if candidate.belief is Belief.LIKELY:
            # A few groups that are in every split are as likely to be scanners.
            return clue.in_path or candidate.evidence.has_many_groups or bool(shared <= 0.5)
        # Without evidence, codes must form so many small groups that they cannot be sites.
        # If most are single images, the few others may have met by chance.
        are_many = (effective >= MANY_GROUPS or counts.mean() <= 3) and np.median(counts) > 1
        are_fine = clue.is_folder or (are_many and effective**2 >= counts.sum())
        is_code = clue.kind is Kind.CODE and len(counts) >= FEWEST_GROUPS
        return bool(is_code and are_fine and shared <= (0 if clue.restarts else 0.5))


def _distinct(clues: Sequence[Clue]) -> list[Clue]:
    """One clue for each grouping: the first, unless a later one has more to say for itself."""

    def merit(clue: Clue) -> tuple[bool, int, bool]:
        return not clue.needs_evidence, -list(Kind).index(clue.kind), not clue.follows_labels

    best: dict[bytes, Clue] = {}
    for clue in clues:
        if len(sizes(clue.groups)) < 2:  # an anonymiser may give all the same name
            continue
        key = first_members(clue.groups).tobytes()
        # A counter stays one, even where a pattern takes in the word before its number.
        earlier = best.setdefault(key, clue)
        if merit(clue) > merit(earlier) and earlier.kind is not Kind.COUNTER:
            best[key] = clue
    return list(best.values())


def _lies_within(fine: Clue, coarse: Clue) -> bool:
    """Whether ``coarse`` keeps together all that ``fine`` does, and so makes it superfluous."""
    return joined(fine.groups, coarse.groups).max() == joined(coarse.groups).max()


def _without_catch_alls(clue: Clue, ties: np.ndarray) -> Clue:
    """A value that spans far more patients than the others, as the 2 of NORMAL2, is no one's."""
    rows = np.flatnonzero(clue.groups != NONE)
    spanned = spans(clue.groups[rows], ties[rows])
    most = max(8 * np.median(spanned[spanned > 0]), spanned.sum() / 10)
    catch_alls = np.flatnonzero(spanned > most)
    return replace(clue, groups=np.where(np.isin(clue.groups, catch_alls), NONE, clue.groups))


def _outweighs_a_name(clue: Clue, evidence: Evidence, belief: Belief, is_first: bool) -> bool:
    """Whether a clue counts although the patients are named, as when each visit has a new name."""
    if is_first:  # no two images have the same name
        return belief is Belief.LIKELY or clue.in_path
    if clue.is_folder and clue.kind is Kind.CODE:
        return evidence.has_many_groups
    is_identifier = clue.kind in _IDENTIFIERS
    return belief is Belief.LIKELY and is_identifier and evidence.effective >= MANY_GROUPS


def _have_like_claims(taken: _Candidate, other: _Candidate) -> bool:
    """Whether ``other``, which ranks lower and cannot be honoured too, might be the true one."""
    first, second = taken.evidence, other.evidence
    are_names = other.clue.is_folder and other.clue.kind is Kind.WORD and second.has_many_groups
    if not (other.clue.kind in _IDENTIFIERS or are_names) or other.clue.needs_evidence:
        return False
    if second.groups < FEWEST_GROUPS or (first.is_pure and not second.is_pure):
        return False
    if first.strength > 0:
        return second.strength >= 0.8 * first.strength
    # Without evidence, the patient is likely to come first in a name and to have more groups. In a
    # full grid of names, such as 10 patients of 50 slices, those two may disagree.
    is_grid = first.groups * second.groups <= 1.5 * first.units
    is_favoured = other.place < taken.place or second.groups > first.groups
    return is_grid and other.clue.in_path and is_favoured


def _unsettled(clues: Sequence[Clue]) -> InputError:
    lines = [
        "The patients cannot be told. Each of these may be the patient, and keeping all of them "
        "together leaves too little to split. Choose one:"
    ]
    for clue in clues:
        groups = f"{len(sizes(clue.groups)):,} groups, such as {some(list(clue.values), 3)}"
        lines.append(f"  {clue.setting} for {clue.source} ({groups})")
    lines.append("  `no_patients=True` if no two images are of one patient")
    return InputError("\n".join(lines))
