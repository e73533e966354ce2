"""Finds the files that a cell of a label sheet names."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from qiskit_qccnn.data.cases import label_key, thinned
from qiskit_qccnn.data.formats.registry import image_stem
from qiskit_qccnn.data.splits.names import is_only_a_split, split_named

_MOST_NESTED = 50

Parts = tuple[str, ...]
Key = tuple[int, str]


class Target(NamedTuple):
    """What a cell names: a file, or a folder or the start of a name, with the files it covers."""

    path: str
    files: list[str]

    @property
    def is_file(self) -> bool:
        return self.files == [self.path]


class Locator:
    """An index of some image files, and of their folders.

    Args:
        root: The folder that their paths start from.
        files: Their paths.
    """

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self._top, self._paths = root.absolute().parts, files
        self._files = _Index(files, lambda parts: [parts])
        self._folders = _Index(files, lambda parts: [parts[:end] for end in range(1, len(parts))])
        self._folder_keys = {label_key(parts[-1]) for parts in self._folders.members}

    def reader(
        self, cells: Sequence[str], guess: bool
    ) -> Callable[[str, Sequence[str]], list[Target]]:
        """A function that gives what each cell of a column may name.

        It also takes hints: of several targets, it keeps those in a folder named as one.

        Args:
            cells: The column. An id such as 1 may be both 1.png and a folder, and the column as a
                whole tells which.
            guess: Whether the cells may also be the start of a name, or only the number in it.
        """
        sample = [_split(cell) for cell in thinned(cells, 200)]

        def hits(index: _Index) -> int:
            return sum(len(index.find(parts, [])) == 1 for parts in sample)

        def finds_any(indexes: list[_Index]) -> bool:
            return any(self._find(parts, [], indexes) for parts in sample)

        indexes = sorted([self._files, self._folders], key=hits, reverse=True)
        if guess and not finds_any(indexes):
            indexes = [self._starts] if finds_any([self._starts]) else [self._numbers]
        return lambda cell, hints: self._find(_split(cell), hints, indexes)

    def _find(self, parts: Parts, hints: Sequence[str], indexes: list[_Index]) -> list[Target]:
        if parts and os.path.isabs(parts[0]) and parts[: len(self._top)] == self._top:
            parts = parts[len(self._top) :]
        if parts in self._files.members:
            return [Target("/".join(parts), self._files.members[parts])]
        # A path from another computer is matched by as much of its end as is found here.
        for start, part in enumerate(parts):
            for index in indexes:
                if found := _outermost(index.find(parts[start:], hints), index.members):
                    return [Target("/".join(each), index.members[each]) for each in found]
            if start == len(parts) - 2 and label_key(part) in self._folder_keys:
                break  # its folder is here, so a file of that name elsewhere is another image
        return []

    @cached_property
    def _starts(self) -> _Index:
        """The files by each start of their name, as ``sub-03`` is of ``sub-03_T1w.nii``."""
        return _Index(self._paths, _starts_of_name)

    @cached_property
    def _numbers(self) -> _Index:
        """The files and folders by the first number in their name, as 2 is in ``IXI002-Guys``."""
        return _Index(self._paths, _first_numbers)


class _Index:
    """Targets by each spelling of each of their ends. ``members`` has the files of each.

    Args:
        files: The paths of the files.
        targets_of: Gives the targets that cover a file, from the parts of its path.
    """

    def __init__(self, files: Iterable[str], targets_of: Callable[[Parts], list[Parts]]) -> None:
        self.members: dict[Parts, list[str]] = {}
        for file in files:
            for parts in targets_of(tuple(file.split("/"))):
                self.members.setdefault(parts, []).append(file)
        self._paths: dict[Key, list[Parts]] = defaultdict(list)
        self._by_folder: dict[Key, dict[str, list[Parts]]] = {}
        for parts in self.members:
            for start in range(len(parts)):
                for key in _keys(parts[start:]):
                    self._paths[key].append(parts)

    def find(self, end: Parts, hints: Sequence[str]) -> list[Parts]:
        """The targets that end so. Of several, each hint keeps those in a folder of its name."""
        key = next((key for key in _keys(end) if key in self._paths), None)
        if key is None:
            return []
        found = self._paths[key]
        if len(found) == 1 or not hints:
            return found
        if key not in self._by_folder:
            self._by_folder[key] = defaultdict(list)
            for parts in found:
                for folder in {_folder_key(name) for name in parts[:-1]}:
                    self._by_folder[key][folder].append(parts)
        for wanted in map(_folder_key, hints):
            within = self._by_folder[key].get(wanted, [])
            if found is not self._paths[key]:  # an earlier hint has left only a few
                within = [parts for parts in found if wanted in map(_folder_key, parts[:-1])]
            found = within or found
        return found


def name_the_same(first: str, second: str) -> bool:
    """Whether two cells differ only in case, extension, or how much of the path they give."""
    own, other = _split(first), _split(second)
    depth = min(len(own), len(other))
    return _keys(own[-depth:])[1] == _keys(other[-depth:])[1]


def _outermost(found: list[Parts], members: dict[Parts, list[str]]) -> list[Parts]:
    """Without the targets that an earlier one covers, as ``P1`` does ``P1/P1``."""
    if not 1 < len(found) <= _MOST_NESTED:
        return found
    kept, covered = [], set[str]()
    for parts in sorted(found, key=len):
        if not covered.issuperset(members[parts]):
            kept.append(parts)
            covered.update(members[parts])
    return sorted(kept)


def _starts_of_name(parts: Parts) -> list[Parts]:
    stem = image_stem(parts[-1])
    ends_of_words = re.finditer(r"(?<=[^\W_])[\W_]", stem)
    return [(*parts[:-1], stem[: end.start()]) for end in ends_of_words]


def _first_numbers(parts: Parts) -> list[Parts]:
    numbers = [re.search(r"\d+", name) for name in parts]
    return [(*parts[:place], number[0]) for place, number in enumerate(numbers) if number]


def _split(cell: str) -> Parts:
    return PurePosixPath(cell.replace("\\", "/")).parts


def _keys(parts: Parts) -> list[Key]:
    """A path as it is, without case and extension, and as a spreadsheet would show a number."""
    name = "/".join(parts)
    stem = image_stem(name)
    return list(enumerate([name, stem.casefold(), label_key(stem)]))


def _folder_key(name: str) -> str:
    return (split_named(name) if is_only_a_split(name) else None) or label_key(name)
