"""Clues: the groupings that a dataset's columns, tags and names propose as its patients."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qccnn._tables import plain, words
from qiskit_qccnn._text import assignment
from qiskit_qccnn.data.cases import (
    MISSING,
    NONE,
    Column,
    grouped,
    label_key,
    merged,
    sizes,
    thinned,
)

_NUMBERED = "(?:u?id|no|nr|num|number|code|key|name)?"
_SAYS_PATIENT = re.compile(
    rf"(?:patient|pat|pt|subject|subj|sub|participant|person){_NUMBERED}|pid|mrn"
)
_SAYS_PART = re.compile(rf"(?:case|lesion|study){_NUMBERED}")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:e[-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?:[ t].*)?|\d\d?:\d\d.*")
_DIGIT = re.compile(r"\d")


class Kind(enum.Enum):
    """What a clue's values are, as far as can be seen without labels or pixels; likeliest first."""

    PATIENT = "are said to be patients"
    PART = "are said to be cases, lesions or studies, of which a patient may have several"
    CODE = "mix letters and digits, or are numbers in a file's name"
    SERIAL = "are whole numbers that look handed out: from 0 or 1, large, or in runs of rows"
    WORD = "have no digits"
    NUMBER = "are other whole numbers"
    COUNTER = "seem to count the images of something, as slices do"
    QUANTITY = "are measurements, dates or ages"


@dataclass(frozen=True, eq=False)
class Clue:
    """A grouping that may be the patients.

    Attributes:
        source: Where it comes from, in a phrase that names no patient and no file.
        setting: The setting that declares it to be the patients.
        kind: What its values are.
        groups: The group of each image, or ``NONE``.
        values: The value of each group.
        in_path: Whether it comes from the names of files or folders.
        is_folder: Whether its values are the whole names of folders.
        leads: Whether its values are the starts of names.
        needs_evidence: Whether it is so far-fetched that its form alone counts for nothing.
        follows_labels: Whether its members share a label by its very making.
        restarts: Whether its numbers start again in each class or given split.
        is_declared: Whether the user's settings name it.
    """

    source: str
    setting: str
    kind: Kind
    groups: np.ndarray
    values: Sequence[str]
    in_path: bool = False
    is_folder: bool = False
    leads: bool = False
    needs_evidence: bool = False
    follows_labels: bool = False
    restarts: bool = False
    is_declared: bool = False


def column_clue(column: Column) -> Clue:
    """The grouping by a column's values."""
    by_spelling, spellings = grouped(column.cells)
    keys = [label_key(text) for text in spellings]
    kind = kind_by_name(column.name) or _kind_by_values(keys)
    if column.holds_cases and kind is not Kind.PATIENT:
        kind = Kind.PART
    groups, values = merged(
        by_spelling, spellings, [None if key in MISSING else key for key in keys]
    )
    if kind is Kind.CODE:
        groups = without_placeholders(groups, values)
    if kind is Kind.NUMBER and _comes_in_runs(groups):
        kind = Kind.SERIAL
    return Clue(
        source=f"the {column.holder} {column.name!r}",
        setting=assignment("patient_column", column.name),
        kind=kind,
        groups=groups,
        values=values,
    )


def without_placeholders(groups: np.ndarray, values: Sequence[str]) -> np.ndarray:
    """Among codes, a word with more images than any of them, such as "unknown", is no one's."""
    counts = np.bincount(groups[groups != NONE], minlength=len(values))
    are_words = np.array([value.replace(" ", "").isalpha() for value in values])
    placeholders = np.flatnonzero(are_words & (counts > 2 * counts[~are_words].max(initial=1)))
    return np.where(np.isin(groups, placeholders), NONE, groups)


def kind_by_name(column: str) -> Kind | None:
    """What the user's own name for a column says. Without it, the values must speak."""
    if _SAYS_PATIENT.fullmatch(plain(column)):
        return Kind.PATIENT
    if _SAYS_PART.fullmatch(plain(column)):
        return Kind.PART
    return Kind.QUANTITY if "age" in words(column) else None


def _kind_by_values(keys: list[str]) -> Kind:
    sample = [key for key in thinned(keys, 1000) if key not in MISSING]
    with_digits = [key for key in sample if _DIGIT.search(key)]
    if 2 * len(with_digits) <= len(sample):
        return Kind.WORD
    measured = sum(bool(_FRACTION.fullmatch(key) or _DATE.fullmatch(key)) for key in with_digits)
    numbers = [float(key) for key in with_digits if key.removeprefix("-").isdecimal()]
    if 2 * (measured + len(numbers)) <= len(with_digits):
        return Kind.CODE
    if measured:
        # Two measurements are not equal to seven digits by chance, so 12.444183 may be a code.
        are_long = all(_FRACTION.fullmatch(key) and len(key) > 7 for key in with_digits)
        return Kind.SERIAL if are_long else Kind.QUANTITY
    return Kind.SERIAL if min(numbers) <= 1 or max(numbers) >= 1000 else Kind.NUMBER


def _comes_in_runs(groups: np.ndarray) -> bool:
    """Whether the members of a group are mostly next to one another."""
    neighbours = (groups[1:] == groups[:-1]) & (groups[1:] != NONE)
    return bool(2 * neighbours.sum() > (sizes(groups) - 1).sum())
