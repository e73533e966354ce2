"""The clues in the names of files and folders.

Each is a regular expression, so that the setting which a message offers gives just that grouping.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._text import assignment
from qiskit_qccnn.data.cases import NONE, grouped, merged, sizes, thinned
from qiskit_qccnn.data.formats.registry import image_stem
from qiskit_qccnn.data.patients.clues import Clue, Kind, without_placeholders
from qiskit_qccnn.data.patients.name_patterns import (
    NUMBER,
    WHOLE,
    for_whole_paths,
    has_few_forms,
    name_patterns,
)

_MOST_LEVELS, _SAMPLE = 12, 400
_LATEST_START = 10
"""Numbers that two folders share from a later start than this are more likely ids than counts."""
_COUNTED = re.compile(r"(?<![a-z])(?:slice|frame|view|tile|patch|aug|image|img)[\W_]*$", re.I)
"""Only ever settles a tie: between patient 3's slice 17 and slice 3 of patient 17."""
_DATED = re.compile(
    r"\D*(19|20)\d\d([-_.]?)(0\d|1[012])(\2[0-3]\d([ _T-][\d.:_-]*)?|(?<=[-_.]\d\d))"
)
_LAST_NUMBER = re.compile(r"(\d{1,9})\D*$")


class _Level(NamedTuple):
    """The files' own names, or those of their folders at one depth.

    Attributes:
        groups: Which of ``names`` each image has.
        names: The distinct names, without an image's extension.
        depth: For folders: 1 for the top ones, or -1 for those that hold the images.
        extensions: A pattern for what follows the names of files.
    """

    groups: np.ndarray
    names: list[str]
    depth: int | None = None
    extensions: str = ""


def path_clues(paths: Sequence[str], classes: np.ndarray, splits: np.ndarray) -> list[Clue]:
    """The clues in these paths, from the top folder down and from left to right.

    Args:
        paths: Each image's path below the dataset's folder.
        classes: The grouping by label.
        splits: The grouping by given split.
    """
    clues = []
    for level in _levels(paths):
        found = list(_level_clues(level))
        label_spans = [spans for clue, spans in found if _spells_the_label(clue, classes)]
        for clue, spans in found:
            if any(_contains(spans, own) for own in label_spans):
                clue = replace(clue, follows_labels=True)
            clues += _allow_for_restarts(clue, classes, splits)
    return clues


def folder_names(paths: Sequence[str], depth: int) -> list[str | None]:
    """Each path's folder at a depth, which counts from 1 at the top or from -1 at the bottom."""
    place = depth - 1 if depth > 0 else depth
    folders = (path.split("/")[:-1] for path in paths)
    return [each[place] if len(each) >= abs(depth) else None for each in folders]


def _levels(paths: Sequence[str]) -> Iterator[_Level]:
    in_folder, folders = grouped(path[: path.rfind("/") + 1] for path in paths)
    counts = {folder.count("/") for folder in folders}
    depths = list(range(1, min(max(counts), _MOST_LEVELS) + 1))
    if len(counts) > 1:
        depths += [-depth for depth in reversed(depths)]
    for depth in depths:
        groups, names = grouped(folder_names(folders, depth))
        yield _Level(groups[in_folder], names, depth)
    files = [path[path.rfind("/") + 1 :] for path in paths]
    groups, stems = grouped(map(image_stem, files))
    endings = {name[len(image_stem(name)) :] for name in thinned(files, _SAMPLE)}
    yield _Level(groups, stems, None, f"(?:{'|'.join(map(re.escape, sorted(endings)))})")


def _level_clues(level: _Level) -> Iterator[tuple[Clue, tuple]]:
    """Each clue in some names, and where its values lie in a sample of them."""
    if len(level.names) < 2:
        return
    forms = {NUMBER.sub("0", name): name for name in level.names}
    sample = thinned(level.names, _SAMPLE)
    is_regular = has_few_forms(sample)
    sample = sample + list(forms.values())[:_SAMPLE]
    tried: set[tuple] = set()
    all_different: list[tuple] = []
    for pattern, kind, needs_evidence in name_patterns(sample, is_regular):
        search = re.compile(pattern).search
        matches = list(map(search, sample))
        spans = tuple(match and match.span(1) for match in matches)
        if spans in tried or len({match[1] for match in matches if match}) < 2:
            continue
        tried.add(spans)
        # If a part of the names already tells all images apart, so does any longer part.
        if kind is None and any(_contains(spans, shorter) for shorter in all_different):
            continue
        parts = [match and match[1] for match in map(search, level.names)]
        # 007 and 7 are one patient, and so are P7 and p7.
        keys = (part and (part.casefold().lstrip("0") or "0") for part in parts)
        groups, values = merged(level.groups, parts, keys)
        if len(values) == len(groups):
            all_different.append(spans)
            if kind is None:
                continue
        if kind is None and pattern != WHOLE and _are_mostly_numbered(matches):
            groups = without_placeholders(groups, values)
        is_folder = level.depth is not None and pattern == WHOLE
        pattern_setting = assignment(
            "patient_pattern", for_whole_paths(pattern, level.depth, level.extensions)
        )
        clue = Clue(
            source=_source(level, is_folder),
            setting=assignment("patient_folder", level.depth) if is_folder else pattern_setting,
            kind=kind or _kind(level, [match for match in matches if match], values),
            groups=groups,
            values=values,
            in_path=True,
            is_folder=is_folder,
            leads=pattern != WHOLE and all(span is None or span[0] == 0 for span in spans),
            needs_evidence=needs_evidence,
        )
        yield clue, spans


def _spells_the_label(clue: Clue, classes: np.ndarray) -> bool:
    """Whether a part of the names is only the class again, as in ``benign_17``."""
    spare = 1 if clue.kind is Kind.WORD else 0  # a class may have two names, as pneumonia has
    if len(clue.values) > classes.max() + 1 + spare or NONE in clue.groups:
        return False
    return len(np.unique(clue.groups * (classes.max() + 1) + classes)) == len(clue.values)


def _are_mostly_numbered(matches: Sequence[re.Match[str] | None]) -> bool:
    parts = {match[1] for match in matches if match}
    return 2 * sum(not part.isalpha() for part in parts) > len(parts)


def _contains(spans: tuple, shorter: tuple) -> bool:
    return all(
        outer and inner and outer[0] <= inner[0] and inner[1] <= outer[1]
        for outer, inner in zip(spans, shorter, strict=True)
    )


def _kind(level: _Level, matches: list[re.Match[str]], values: list[str]) -> Kind:
    numbered = [(match, found) for match in matches if (found := NUMBER.findall(match[1]))]
    if not _are_mostly_numbered(matches) or not numbered:
        return Kind.WORD
    if all(_DATED.fullmatch(match[1]) for match, _ in numbered):
        return Kind.QUANTITY
    # In duct_14 and lobe_14, it is the words that differ.
    forms = {NUMBER.sub("0", match[1]) for match, _ in numbered}
    if len({tuple(found) for _, found in numbered}) < len(forms) / 2:
        return Kind.WORD
    counting = 0
    for match, found in numbered:
        before = match.string[: match.start(1) + match[1].index(found[0])]
        ends_file_name = level.depth is None and match.end(1) == len(match.string)
        is_bare = match[1].isdecimal() and not before[-1:].isalpha()
        if len(found) == 1 and (_COUNTED.search(before) or (ends_file_name and is_bare)):
            counting += 1
    if 2 * counting > len(numbered) and _is_dense(_last_numbers(values), 1):
        return Kind.COUNTER
    return Kind.CODE


def _source(level: _Level, is_folder: bool) -> str:
    if level.depth is None:
        return "a part of the files' names"
    folders = f"the folders at level {level.depth}"
    return folders if is_folder else f"a part of the names of {folders}"


def _allow_for_restarts(clue: Clue, classes: np.ndarray, splits: np.ndarray) -> list[Clue]:
    """Where numbers start again in each class or split, its patient 3 need not be another's."""
    if clue.kind not in (Kind.CODE, Kind.COUNTER):
        return [clue]
    rows = np.flatnonzero(clue.groups != NONE)
    numbers = _last_numbers(clue.values)[clue.groups[rows]]
    both = classes * (splits.max() + 1) + splits
    start = np.clip(numbers.min(), 1, _LATEST_START)
    for contexts in both, classes, splits:
        distinct = np.unique(contexts[rows])
        each = (numbers[contexts[rows] == context] for context in distinct)
        if len(distinct) > 1 and all(_is_dense(own, start) for own in each):
            break
    else:
        return [clue]
    by_class = contexts is not splits and classes.max() > 0
    pairs, own = np.unique(
        contexts[rows] * len(clue.values) + clue.groups[rows], return_inverse=True
    )
    if len(pairs) == len(rows):
        return [replace(clue, restarts=True, follows_labels=True, needs_evidence=True)]
    groups = np.full(len(classes), NONE)
    groups[rows] = own
    values = [clue.values[pair % len(clue.values)] for pair in pairs.tolist()]
    within = replace(
        clue, groups=groups, values=values, follows_labels=clue.follows_labels or by_class
    )
    if len(pairs) == len(sizes(clue.groups)):
        return [within]
    # Only evidence can show that patient 3 of one class is not patient 3 of the next.
    follows_labels = clue.follows_labels or (by_class and splits.max() > 0)
    return [
        replace(within, needs_evidence=True),
        replace(clue, restarts=True, follows_labels=follows_labels),
    ]


def _last_numbers(values: Sequence[str]) -> np.ndarray:
    return np.array(
        [int(match[1]) if match else NONE for match in map(_LAST_NUMBER.search, values)]
    )


def _is_dense(numbers: np.ndarray, latest_start: int) -> bool:
    """Whether numbers start early enough, and have few gaps."""
    distinct = np.unique(numbers[numbers != NONE])
    return (
        len(distinct) > 0
        and distinct[0] <= latest_start
        and len(distinct) >= 0.8 * (np.ptp(distinct) + 1)
    )
