"""Finds the file or folder that a cell of a label sheet names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from qiskit_qccnn.data.cases import SPLIT_NAMES, some
from qiskit_qccnn.data.folders import find_images, is_series
from qiskit_qccnn.data.images import image_stem
from qiskit_qccnn.data.labels import label_key


class Locator:
    """An index of the images below ``root``, and of their folders.

    Args:
        root: The sheet's folder.
        series: Whether a folder of DICOM slices is one image.
    """

    def __init__(self, root: Path, series: bool) -> None:
        self._root, self._series = root, series
        self._files = list(find_images(root, [], series=False))
        self._folders = {root / f for file in self._files for f in self._inner(file).parents[:-1]}
        self._folder_keys = {label_key(folder.name) for folder in self._folders}
        self._index: dict[tuple[int, str], list[Path]] = defaultdict(list)
        self._found_as: dict[Path, tuple[str, ...]] = {}
        for path in [*self._files, *sorted(self._folders)]:
            parts = self._inner(path).parts
            for start in range(len(parts)):
                for key in _keys(parts[start:]):
                    self._index[key].append(path)
        self._keys_of_folders = cache(lambda folder: {*map(_folder_key, folder.parts)})

    def find(self, cell: str, hints: Sequence[str | None]) -> Path | None:
        """What ``cell`` names. Of several, the one in a folder named as a hint is taken.

        Raises:
            ValueError: If the cell could name several, or an earlier, different cell named it.
        """
        parts = PurePosixPath(cell.replace("\\", "/")).parts
        exact = self._root / os.path.normpath(Path(*parts))
        if os.path.isfile(exact) or (not self._is_inside(exact) and os.path.isdir(exact)):
            return self._claim(exact, parts)
        # A path from another computer is matched by as much of its end as is found here.
        for start, part in enumerate(parts):
            for key in _keys(parts[start:]):
                if key in self._index:
                    return self._claim(self._choose(cell, self._index[key], hints), parts)
            if start == len(parts) - 2 and label_key(part) in self._folder_keys:
                break  # its folder is here, so a file of that name elsewhere is another image
        return None

    def images(self, target: Path) -> list[Path]:
        """The image that was found, or those in the folder that was."""
        if not target.is_dir() or (self._series and is_series(target)):
            return [target]
        return list(find_images(target, [], self._series))

    def others(self, used: Sequence[Path]) -> list[str]:
        """The names of the image files that are not among ``used``, or in a series that is."""
        taken = set(used)
        return [self.name(f) for f in self._files if f not in taken and f.parent not in taken]

    def split(self, image: Path) -> str | None:
        """The split that a folder above an image is named after."""
        names = [name.lower() for name in self._inner(image).parts[:-1]]
        return next((SPLIT_NAMES[name] for name in names if name in SPLIT_NAMES), None)

    def name(self, path: Path) -> str:
        """A path as the sheet would write it."""
        return self._inner(path).as_posix()

    def _is_inside(self, path: Path) -> bool:
        return path.is_relative_to(self._root) and ".." not in path.relative_to(self._root).parts

    def _inner(self, path: Path) -> Path:
        return path.relative_to(self._root) if path.is_relative_to(self._root) else path

    def _choose(self, cell: str, found: list[Path], hints: Sequence[str | None]) -> Path:
        if len(found) > 1:  # as with scan1/scan1.nii
            found = [path for path in found if path not in self._folders] or found
        for hint in filter(None, hints if len(found) > 1 else []):
            found = [p for p in found if hint in self._keys_of_folders(p.parent)] or found
        if len(found) > 1:
            choices = some([self.name(path) for path in found])
            raise ValueError(f"{cell!r} could be any of {choices}; write its path")
        return found[0]

    def _claim(self, path: Path, parts: tuple[str, ...]) -> Path:
        earlier = self._found_as.setdefault(path, parts)
        depth = min(len(earlier), len(parts))
        if earlier != parts and _keys(earlier[-depth:])[1] != _keys(parts[-depth:])[1]:
            both = f"{'/'.join(earlier)!r} and {'/'.join(parts)!r}"
            raise ValueError(f"only {self.name(path)} is found for both {both}")
        return path


def _keys(parts: Sequence[str]) -> list[tuple[int, str]]:
    """A path as it is, without case and extension, and as a spreadsheet would show a number."""
    name = "/".join(parts)
    stem = image_stem(name)
    return list(enumerate([name, stem.casefold(), label_key(stem)]))


def _folder_key(name: str) -> str:
    return SPLIT_NAMES.get(name.lower()) or label_key(name)
