"""Finds the file or folder that a cell of a label sheet names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import SPLIT_NAMES
from qiskit_qccnn.data.folders import find_images, is_series
from qiskit_qccnn.data.images import image_stem
from qiskit_qccnn.data.labels import label_key

Parts = tuple[str, ...]
Key = tuple[int, str]


class Locator:
    """An index of the images below ``root``, and of their folders.

    Args:
        root: The sheet's folder.
        cells: The sheet's column of names.
        series: Whether a folder of DICOM slices is one image.
    """

    def __init__(self, root: Path, cells: Sequence[str], series: bool) -> None:
        self._root, self._series, self._depth = root, series, len(root.parts)
        self._files = list(find_images(root, [], series=False))
        files = [self._inner(file) for file in self._files]
        folders = sorted({file[:end] for file in files for end in range(1, len(file))})
        self._folder_keys = {label_key(folder[-1]) for folder in folders}
        self._indexes = [_Index(files), _Index(folders)]
        # An id such as 1 may be both 1.png and a folder; the column as a whole tells which.
        sample = [_split(cell) for cell in cells[:: len(cells) // 200 + 1]]
        self._indexes.sort(key=lambda index: -sum(len(index.find(s, [])) == 1 for s in sample))
        self._found_as: dict[Path, Parts] = {}

    def find(self, cell: str, hints: Sequence[str | None]) -> Path | None:
        """What ``cell`` names. Of several, those in a folder named as a hint are taken.

        Raises:
            ValueError: If the cell could name several, or an earlier, different cell named it.
        """
        parts = _split(cell)
        written = os.path.normpath(os.path.join("", *parts))
        exact = self._root / written
        is_outside = os.path.isabs(written) or written.startswith("..")
        if os.path.isfile(exact) or (is_outside and os.path.isdir(exact)):
            return self._claim(exact, parts)
        # A path from another computer is matched by as much of its end as is found here.
        for start, part in enumerate(parts):
            for index in self._indexes:
                if len(found := index.find(parts[start:], hints)) > 1:
                    choices = some(["/".join(each) for each in found])
                    raise ValueError(f"{cell!r} could be any of {choices}; write its path")
                if found:
                    return self._claim(self._root.joinpath(*found[0]), parts)
            if start == len(parts) - 2 and label_key(part) in self._folder_keys:
                break  # its folder is here, so a file of that name elsewhere is another image
        return None

    def images(self, target: Path) -> list[Path]:
        """The image that was found, or those in the folder that was."""
        if not target.is_dir() or (self._series and is_series(target)):
            return [target]
        if not (found := list(find_images(target, [], self._series))):
            raise ValueError(f"{target} holds no images.")
        return found

    def others(self, used: Sequence[Path]) -> list[str]:
        """The names of the image files that are not among ``used``, or in a series that is."""
        taken = {self._inner(path) for path in used}
        files = map(self._inner, self._files)
        return ["/".join(file) for file in files if file not in taken and file[:-1] not in taken]

    def split(self, image: Path) -> str | None:
        """The split that a folder above an image is named after."""
        names = [name.lower() for name in self._inner(image)[:-1]]
        return next((SPLIT_NAMES[name] for name in names if name in SPLIT_NAMES), None)

    def name(self, path: Path) -> str:
        """A path as the sheet would write it."""
        return "/".join(self._inner(path))

    def _inner(self, path: Path) -> Parts:
        if path.is_absolute() and path.parts[: self._depth] != self._root.parts:
            return path.parts
        return path.parts[self._depth :]

    def _claim(self, path: Path, parts: Parts) -> Path:
        if path.is_absolute() and path.is_relative_to(self._root.absolute()):
            path = self._root / path.relative_to(self._root.absolute())
        earlier = self._found_as.setdefault(path, parts)
        depth = min(len(earlier), len(parts))
        if earlier != parts and _keys(earlier[-depth:])[1] != _keys(parts[-depth:])[1]:
            both = f"{'/'.join(earlier)!r} and {'/'.join(parts)!r}"
            raise ValueError(f"only {self.name(path)} is found for both {both}")
        return path


class _Index:
    """Paths by each spelling of each of their ends."""

    def __init__(self, paths: Iterable[Parts]) -> None:
        self._paths: dict[Key, list[Parts]] = defaultdict(list)
        self._by_folder: dict[Key, dict[str, list[Parts]]] = {}
        for parts in paths:
            for start in range(len(parts)):
                for key in _keys(parts[start:]):
                    self._paths[key].append(parts)

    def find(self, end: Parts, hints: Sequence[str | None]) -> list[Parts]:
        if (key := next((key for key in _keys(end) if key in self._paths), None)) is None:
            return []
        found = self._paths[key]
        if len(found) > 1 and key not in self._by_folder:
            self._by_folder[key] = defaultdict(list)
            for parts in found:
                for folder in {_folder_key(name) for name in parts[:-1]}:
                    self._by_folder[key][folder].append(parts)
        within = [self._by_folder.get(key, {}).get(hint or "") for hint in hints]
        return next(filter(None, within), found)


def _split(cell: str) -> Parts:
    return PurePosixPath(cell.replace("\\", "/")).parts


def _keys(parts: Parts) -> list[Key]:
    """A path as it is, without case and extension, and as a spreadsheet would show a number."""
    name = "/".join(parts)
    stem = image_stem(name)
    return list(enumerate([name, stem.casefold(), label_key(stem)]))


def _folder_key(name: str) -> str:
    return SPLIT_NAMES.get(name.lower()) or label_key(name)
