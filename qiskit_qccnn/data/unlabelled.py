"""Images to make predictions for."""

import logging
from collections.abc import Iterable
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from qiskit_qccnn._text import some
from qiskit_qccnn.data.arrays import npz_images, to_images
from qiskit_qccnn.data.folders import find_images, is_series
from qiskit_qccnn.data.preprocessing import Preprocessing

Images: TypeAlias = str | Path | Iterable[str | Path] | np.ndarray | Tensor | list[np.ndarray]

_FLAT, _FAR = 0.2, 10
"""Normalised images are suspect if all span less than this, or a quarter of them lies this far."""

_log = logging.getLogger(__name__)


def load_images(
    sources: Images,
    preprocessing: Preprocessing,
    *,
    split: str = "test",
    progress: bool = False,
) -> tuple[list[str], Tensor]:
    """The names of the images in files, folders or an array, and the images as a model's input.

    Files that are left out, and pixels on another scale than the training images', are logged as
    warnings.
    """
    listed: Any = [sources] if isinstance(sources, str | Path) else sources
    listed = listed if isinstance(listed, np.ndarray | Tensor) else list(listed)
    if isinstance(listed, list) and all(isinstance(each, str | PathLike) for each in listed):
        names, resized = _read(listed, preprocessing, split, progress)
    else:
        resized = preprocessing.resize_arrays(to_images(np.asarray(listed), "The array"))
        names = [str(index) for index in range(len(resized))]
    low, high = resized.min(), resized.max()
    images = preprocessing.normalise(resized)
    sample = images[:: 1 + len(images) // 64]
    if high - low < _FLAT * preprocessing.spread or (sample.abs() > _FAR).float().mean() > 0.25:
        _log.warning(
            "Note: the pixels run from %.4g to %.4g, and the model expects them about %.4g either "
            "side of %.4g. If they are on another scale, its answers mean nothing.",
            *(low, high, preprocessing.spread, preprocessing.centre),
        )
    return names, images


def _read(
    sources: list[str | Path], preprocessing: Preprocessing, split: str, progress: bool
) -> tuple[list[str], np.ndarray]:
    volumes, others = len(preprocessing.size) == 3, list[Path]()
    paths = [path for each in sources for path in _expand(Path(each).expanduser(), volumes, others)]
    if others:
        _log.warning("Note: not read as images: %s.", some([str(path) for path in others]))
    if not paths:
        raise ValueError("No images were given.")
    names: list[str] = []
    parts = []
    for is_npz, group in groupby(paths, lambda path: path.suffix.lower() == ".npz"):
        files = list(group)
        if not is_npz:
            parts.append(preprocessing.resize_files(files, progress)[0])
            names += map(str, files)
            continue
        for path in files:
            key, images = npz_images(path, split)
            parts.append(preprocessing.resize_arrays(images))
            names += [f"{path}:{key}[{index}]" for index in range(len(images))]
    return names, np.concatenate(parts) if parts[1:] else parts[0]


def _expand(path: Path, volumes: bool, others: list[Path]) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.is_dir() or (volumes and is_series(path)):
        return [path]
    if not (found := list(find_images(path, others, volumes))):
        raise ValueError(f"{path} holds no images.")
    return found
