"""Images to make predictions for."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
from torch import Tensor

from qiskit_qccnn.data.arrays import npz_images, to_images
from qiskit_qccnn.data.folders import find_images, is_series
from qiskit_qccnn.data.preprocessing import Preprocessing


def load_images(
    sources: str | Path | Iterable[str | Path] | np.ndarray,
    preprocessing: Preprocessing,
    *,
    split: str = "test",
    progress: bool = False,
) -> tuple[list[str], Tensor]:
    """The names of the images in files, folders or an array, and the images as a model's input."""
    if isinstance(sources, np.ndarray):
        resized = preprocessing.resize_arrays(to_images(sources, "The array"))
        return [str(index) for index in range(len(resized))], preprocessing.normalise(resized)
    listed = [sources] if isinstance(sources, str | Path) else sources
    volumes = len(preprocessing.size) == 3
    paths = [path for source in listed for path in _expand(Path(source).expanduser(), volumes)]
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
    return names, preprocessing.normalise(np.concatenate(parts) if parts[1:] else parts[0])


def _expand(path: Path, volumes: bool) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.is_dir() or (volumes and is_series(path)):
        return [path]
    if not (found := list(find_images(path, [], volumes))):
        raise ValueError(f"{path} holds no images.")
    return found
