"""Groups images by a column of their sheet, in such a way that no group names a patient."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._tables import plain
from qiskit_qccnn.data.cases.labels import MISSING, label_key

FEWEST_PATIENTS = 5
"""A value that fewer patients have could identify them, so it is not shown."""

MOST_GROUPS = 20

_MOST_NUMBERS = 6
"""A column with more different numbers than this is a measurement, and is cut into ranges."""

OTHERS, BLANK = "(other values)", "(blank)"


Groups = dict[str, np.ndarray]
"""For each group's name, whether each image is in it."""


def find_column[T](name: str, columns: Mapping[str, T]) -> T:
    """The column of this name, in any case and spacing."""
    for own in sorted(columns, key=lambda each: each != name):
        if plain(own) == plain(name):
            return columns[own]
    if not columns:
        raise InputError(f"The dataset has no further columns, so it has no {name!r} for `by`.")
    raise InputError(f"For `by`: {unknown_name('column', name, list(columns))}")


def group_by(name: str, cells: Sequence[str | None], patients: np.ndarray) -> Groups:
    """The groups of a column: one for each value or, for a measurement, about its quarters.

    Values of few patients, and those beyond the commonest ``MOST_GROUPS``, make one group.
    """
    texts = np.array([" ".join((cell or "").split()) for cell in cells], object)
    is_blank = np.array([text.lower() in MISSING for text in texts])
    numbers = np.array([_number(text) for text in texts])
    is_measurement = len(np.unique(numbers[np.isfinite(numbers)])) > _MOST_NUMBERS
    if is_measurement and np.isfinite(numbers[~is_blank]).mean() > 0.9:
        groups = _ranges(numbers)
    else:
        groups = _values(texts, is_blank, patients)
    shown = {
        title: members
        for title, members in groups.items()
        if len(set(patients[members].tolist())) >= FEWEST_PATIENTS
    }
    if not shown:
        raise InputError(
            f"No value of the column {name!r} has {FEWEST_PATIENTS} patients, so its groups would "
            f"name them. Give another column as `by`."
        )
    rest = ~is_blank & ~np.any(list(shown.values()), 0)
    return shown | {title: own for title, own in [(OTHERS, rest), (BLANK, is_blank)] if own.any()}


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _values(texts: np.ndarray, is_blank: np.ndarray, patients: np.ndarray) -> Groups:
    """A group for each of the commonest values, whatever their case, in alphabetical order."""
    rows = defaultdict(list)
    for row in np.flatnonzero(~is_blank):
        rows[label_key(texts[row])].append(row)
    commonest = sorted(rows, key=lambda key: -len(set(patients[rows[key]])))[:MOST_GROUPS]
    commonest.sort(key=lambda key: (np.nan_to_num(_number(key), nan=np.inf), key))
    return {texts[rows[key][0]]: np.isin(np.arange(len(texts)), rows[key]) for key in commonest}


def _ranges(numbers: np.ndarray) -> Groups:
    """Ranges between the quartiles, which are rounded so that they are nobody's own value."""
    known = numbers[np.isfinite(numbers)]
    quartiles = np.quantile(known, [0.25, 0.5, 0.75])
    span = np.ptp(quartiles) or np.ptp(known)
    edges = np.unique(quartiles.round(-math.floor(math.log10(span / 2)))).tolist()
    groups = {f"under {edges[0]:.12g}": numbers < edges[0]}
    for low, high in pairwise(edges):
        groups[f"{low:.12g} to under {high:.12g}"] = (numbers >= low) & (numbers < high)
    return groups | {f"{edges[-1]:.12g} or more": numbers >= edges[-1]}
