"""The parts of a name that may be the patient, each as a regular expression."""

import re
from collections import Counter
from collections.abc import Iterator

from qiskit_qccnn.data.patients.clues import Kind

NUMBER = re.compile(r"\d+")
_FIELD, _GAP, _UP_TO_NUMBER = r"[^\W_]++", r"[\W_]++", r"\D*\d++"
_MOST_PARTS = 8
WHOLE = "(.+)"
_SAID = {
    Kind.PATIENT: r"(?i:(?<![a-z])((?:patient|person|subject|sub)[-_ ]?\d+))",
    Kind.PART: r"(?i:(?<![a-z])(case[-_ ]?\d+))",
}


def name_patterns(sample: list[str], is_regular: bool) -> Iterator[tuple[str, Kind | None, bool]]:
    """Each part of a name that may be the patient: its pattern, kind, and need of evidence."""
    for kind, pattern in _SAID.items():
        yield pattern, kind, False
    fields = min(_MOST_PARTS, max(len(re.findall(_FIELD, name)) for name in sample))
    numbers = min(_MOST_PARTS, max(len(NUMBER.findall(name)) for name in sample))
    yield WHOLE, None, False
    for count in range(fields):
        yield rf"^[\W_]*({_FIELD}{_times(_GAP + _FIELD, count, or_fewer=True)})", None, False
        yield rf"^[\W_]*{_times(_FIELD + _GAP, count)}({_FIELD})", None, False
    for count in range(min(fields, 4)):
        last_fields = rf"{_times(_GAP + _FIELD, count)}[\W_]*$"
        yield rf"^(.*[^\W_]){last_fields}", None, False
        yield rf"(?<![^\W_])({_FIELD}){last_fields}", None, False
    # The digits inside a hash mean nothing.
    for count in range(numbers if is_regular else min(numbers, 2)):
        yield f"^({_times(_UP_TO_NUMBER, count + 1)})", None, not is_regular
        yield rf"^{_times(_UP_TO_NUMBER, count)}\D*(\d+)", None, not is_regular
        yield rf"(?<!\d)(\d++){_times(_UP_TO_NUMBER, count)}\D*$", None, not is_regular
    yield r"^(.*\D)\d+$", None, False
    if _ends_in_few_ways(sample):
        for count in 1, 2, 3:
            yield rf"^(.+).{{{count}}}$", None, True


def _times(pattern: str, count: int, or_fewer: bool = False) -> str:
    """A pattern repeated, written as shortly as may be, since users read it."""
    if count == 0:
        return ""
    if or_fewer:
        return f"(?:{pattern}){{0,{count}}}"
    return pattern if count == 1 else f"(?:{pattern}){{{count}}}"


def has_few_forms(sample: list[str]) -> bool:
    """Whether names differ mostly in their numbers, as hashes and surnames do not."""
    forms = Counter(NUMBER.sub("0", name) for name in sample)
    return sum(count for _, count in forms.most_common(8)) >= 0.8 * len(sample)


def _ends_in_few_ways(sample: list[str]) -> bool:
    """Whether the last characters may be a code of their own, as in 01703 or 9f3aL."""
    last = {name[-1:] for name in sample}
    if last <= {*"05"} or last <= {*"02468"}:  # counted in fives or twos
        return False
    if len(last) <= 6:
        return True
    endings = {name[-2:] for name in sample}
    return all(map(str.isdecimal, endings)) and 3 * len(endings) <= min(len(set(sample)), 100)


def for_whole_paths(pattern: str, depth: int | None, extensions: str) -> str:
    """A pattern that was made for one name, changed so that it works as ``patient_pattern``.

    Args:
        pattern: The pattern.
        depth: The level of the folders that it was made for, or ``None`` for the files.
        extensions: A pattern for the files' extensions, which it was made without.
    """
    if depth is None:
        if pattern == WHOLE or pattern.endswith("$"):
            return f"{pattern.removesuffix('$')}{extensions}$"
        return pattern
    # No part of the pattern may reach past the folder's own name.
    inside = pattern.replace(r"[\W_]", r"(?:[^\w/]|_)").replace(r"\D", r"[^\d/]")
    inside = inside.replace(".", "[^/]")
    inside = inside[1:] if inside.startswith("^") else f"[^/]*?{inside}"
    inside = inside[:-1] if inside.endswith("$") else f"{inside}[^/]*"
    if depth > 0:
        return f"^(?:[^/]*/){{{depth - 1}}}{inside}/"
    return f"(?:^|/){inside}(?:/[^/]*){{{-depth}}}$"
