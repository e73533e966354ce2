"""What a store is called, so that it is found again only while it is still right."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.images import DicomImage, ImageSource
from qiskit_qccnn.data.formats.registry import format_of
from qiskit_qccnn.data.settings import DataSettings, SplitSettings

CLOCK_TICK = 2.0
"""The coarsest file systems give all changes within this many seconds the same time."""

_DECODING = "formats", "pixels", "store"
_LIBRARIES = "imagecodecs", "nibabel", "numpy", "pillow", "pydicom", "scikit-learn", "torch"
_DECIDING_SETTINGS = DataSettings.model_fields.keys() - {
    *SplitSettings.model_fields,
    *"dataset normalisation positive_class".split(),
}


def store_name(
    sources: Sequence[ImageSource | ImageArray], steps: str, settings: DataSettings
) -> str:
    """The name of the store of these images, as ``dataset-state``.

    The first part is a hash of the dataset's place, and of the settings that choose and prepare
    images. The second is one of all that determines the pixels, so a store of the same dataset and
    another state is out of date. ``steps`` spells out how the images are prepared.
    """
    place = os.path.abspath(os.path.expanduser(settings.dataset))
    dataset = json.dumps([place, settings.model_dump(include=_DECIDING_SETTINGS)], sort_keys=True)
    state, last_change = hashlib.sha256(_decoder() + steps.encode()), 0.0
    for source in sources:
        marks = [_part_of_file(source)]
        for file in _files_of(source):
            # Unlike the time of modification, that of a change of status cannot be set back.
            found = file.stat()
            marks += os.path.abspath(file), found.st_ino, found.st_size
            marks += found.st_mtime_ns, found.st_ctime_ns
            last_change = max(last_change, found.st_mtime, found.st_ctime)
        state.update(ascii(marks).encode())
    # No file is read until a further change to it would have to alter its time, and so the state.
    time.sleep(min(CLOCK_TICK, max(0, last_change + CLOCK_TICK - time.time())))
    return f"{hashlib.sha256(dataset.encode()).hexdigest()[:16]}-{state.hexdigest()[:32]}"


def _part_of_file(source: ImageSource | ImageArray) -> object:
    """Which array or frame is taken, of a file that has several."""
    if isinstance(source, ImageArray):
        return source.key
    return source.frame if isinstance(source, DicomImage) else None


def _files_of(source: ImageSource | ImageArray) -> Iterator[Path]:
    """Every file that an image's pixels are read from."""
    if isinstance(source, ImageArray):
        if isinstance(source.content, Path):  # the digits come with scikit-learn
            yield source.content
    elif isinstance(source, DicomImage):
        yield from source.files
    else:
        yield source
        found = format_of(source)
        if found and found.voxels_beside:  # SPM keeps the orientation in a third file
            beside = (source.with_suffix(suffix) for suffix in (*found.voxels_beside, ".mat"))
            yield from filter(Path.exists, beside)


@cache
def _decoder() -> bytes:
    """A hash of the code that decodes, which can change between two installs of one version."""
    data = Path(__file__).parents[1]
    files = sorted(file for part in _DECODING for file in data.glob(f"{part}/**/*.py"))
    code = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(code + " ".join(map(version, _LIBRARIES)).encode()).digest()
