"""Weighs one clue: do its groups behave as patients do?"""

import enum
import math
from typing import NamedTuple

import numpy as np
import scipy

from qiskit_qccnn._ranks import share_below
from qiskit_qccnn.data.cases import NONE, effective_count, sizes, thinned
from qiskit_qccnn.data.patients.clues import Clue, Kind
from qiskit_qccnn.data.pixels.likeness import Likeness

FEWEST_GROUPS, MANY_GROUPS = 6, 16
"""Scanners, sites and subtypes are seldom as many as the second, and patients seldom fewer than the
first."""

_MANY_WORDS = 10
"""Fewer words than this are more likely the sites of a lesion than the names of people."""

_CHANCE = 1e-4
"""How often a test may take a meaningless grouping for evidence."""

_PURE, _STRONG, _SHARED_LABELS, _ALIKE = 0.9, 0.6, 0.3, 0.15
_MOST_PAIRS = 2000


class Belief(enum.IntEnum):
    """What to make of a clue."""

    UNLIKELY = 0
    """It is passed over."""
    POSSIBLE = 1
    """Its groups stay together, if the dataset can be split like that."""
    LIKELY = 2
    """Its groups are patients, and must stay together."""


class Evidence(NamedTuple):
    """What is known about a clue, beyond the groups that are already settled.

    Attributes:
        groups: How many groups it has.
        effective: The same, with the small groups counting for little.
        units: How many settled groups, or single images, it sorts into those.
        labels: How far the members of a group share a label: 0 by chance, and 1 always.
        looks: How far they look alike: 0 by chance, and 1 if more than any other images.
    """

    groups: int
    effective: float
    units: int
    labels: float
    looks: float

    @property
    def strength(self) -> float:
        return max(self.labels, self.looks)

    @property
    def is_pure(self) -> bool:
        """Whether nearly every group has one label."""
        return self.labels >= _PURE

    @property
    def has_many_groups(self) -> bool:
        """Whether the groups are many, or at least more than each has members."""
        enough = min(MANY_GROUPS, math.sqrt(self.units))
        return self.groups >= FEWEST_GROUPS and self.effective >= enough


class Balance:
    """Tests whether the members of groups share labels, or look alike, beyond chance."""

    def __init__(self, classes: np.ndarray, likeness: Likeness) -> None:
        self._classes, self._likeness = classes, likeness
        self._shuffled = np.random.default_rng(0).permutation(len(classes))

    def weigh(self, clue: Clue, settled: np.ndarray) -> Evidence | None:
        """The evidence for a clue, or ``None`` if it joins nothing that is not yet ``settled``.

        One image stands for each settled group, so that a patient's own likeness is never credited
        to that patient's age or scanner.
        """
        rows = self._shuffled[clue.groups[self._shuffled] != NONE]
        _, places = np.unique(clue.groups[rows] * len(settled) + settled[rows], return_index=True)
        rows = rows[np.sort(places)]
        groups = clue.groups[rows]
        if len(sizes(groups)) == len(rows):
            return None
        first, second = _pairs(rows, groups)
        return Evidence(
            groups=len(sizes(groups)),
            effective=effective_count(groups),
            units=len(sizes(settled[rows])),
            labels=0 if clue.follows_labels else self._agreement(rows, first, second),
            looks=self._resemblance(rows, first, second),
        )

    def _agreement(self, rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
        """Cohen's kappa of the pairs' labels, if it is beyond chance."""
        chance = 1 / effective_count(self._classes[rows])
        agreeing = int(np.sum(self._classes[first] == self._classes[second]))
        if chance == 1 or scipy.special.bdtrc(agreeing - 1, len(first), chance) > _CHANCE:
            return 0
        kappa = (agreeing / len(first) - chance) / (1 - chance)
        return kappa if kappa >= _SHARED_LABELS else 0

    def _resemblance(self, rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
        """Somers' D of the pairs' distances against those of others, if it is beyond chance."""
        first, second = thinned(first, _MOST_PAIRS), thinned(second, _MOST_PAIRS)
        # Images of one class look alike too, so each partner is swapped for another of its class.
        by_class = rows[np.argsort(self._classes[rows], kind="stable")]
        classes = self._classes[by_class]
        start = np.searchsorted(classes, self._classes[second], "left")
        end = np.searchsorted(classes, self._classes[second], "right")
        strangers = by_class[np.random.default_rng(0).integers(start, end, (3, len(end)))].ravel()
        firsts = np.tile(first, 3)
        differ = firsts != strangers
        if not differ.any():
            return 0
        own = self._likeness.distances(first, second)
        usual = self._likeness.distances(firsts[differ], strangers[differ])
        # These are the shares of comparisons in which the stranger is the further off.
        further = [share_below(*pair).mean() for pair in zip(usual, own, strict=True)]
        best = 2 * float(max(further)) - 1
        deviation = math.sqrt((1 / len(first) + 1 / differ.sum()) / 3)
        return best if best >= max(_ALIKE, -scipy.special.ndtri(_CHANCE) * deviation) else 0


def believe(clue: Clue, evidence: Evidence, is_first: bool) -> Belief:
    """What to make of a clue that the user has not declared.

    Args:
        clue: The clue.
        evidence: What is known about it.
        is_first: Whether no other clue has been taken. A coarse grouping above patients that are
            already known is a category, such as a subtype, and needs more to be believed.
    """
    if clue.needs_evidence and not (evidence.strength >= _STRONG and evidence.has_many_groups):
        return Belief.UNLIKELY
    if _is_likely(clue, evidence, is_first):
        return Belief.LIKELY
    return Belief.POSSIBLE if _is_possible(clue, evidence, is_first) else Belief.UNLIKELY


def _is_likely(clue: Clue, evidence: Evidence, is_first: bool) -> bool:
    many = evidence.has_many_groups
    if not is_first and clue.kind is not Kind.CODE:
        many = evidence.effective >= MANY_GROUPS
    match clue.kind:
        case Kind.QUANTITY:
            return False
        case Kind.COUNTER:
            return many and evidence.is_pure
        case Kind.WORD | Kind.NUMBER:
            return many and evidence.strength >= _STRONG
    if many:
        return evidence.strength >= (_STRONG if clue.kind is Kind.SERIAL else _ALIKE)
    # A few scanners may each have seen one class, so a column needs more groups than a name does.
    fewest = 4 if clue.in_path or evidence.looks >= _STRONG else FEWEST_GROUPS
    return is_first and evidence.is_pure and evidence.groups >= fewest and evidence.effective >= 3


def _is_possible(clue: Clue, evidence: Evidence, is_first: bool) -> bool:
    many, several = evidence.has_many_groups, evidence.groups >= FEWEST_GROUPS
    is_strong = evidence.strength >= _STRONG
    match clue.kind:
        case Kind.QUANTITY:
            return many and is_strong
        case Kind.NUMBER:
            return several and is_strong and (many or is_first)
        case Kind.COUNTER:
            return many and (is_first or evidence.labels > 0)
        case Kind.WORD:
            is_suggested = is_strong or clue.is_folder
            are_names = many and evidence.groups >= _MANY_WORDS
            return are_names or (is_first and several and is_suggested)
    if many or (several and is_strong and (is_first or evidence.effective >= FEWEST_GROUPS - 1)):
        return True
    few_will_do = evidence.groups >= 3 and (clue.is_folder or is_strong)
    return clue.in_path and is_first and (several or few_will_do)


def _pairs(rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of ``rows`` with the next one of its group."""
    order = np.argsort(groups, kind="stable")
    together = groups[order[1:]] == groups[order[:-1]]
    return rows[order[:-1][together]], rows[order[1:][together]]
