"""What a store is called, so that it is found again only while it is still right."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.images import DicomImage, ImageSource
from qiskit_qccnn.data.formats.registry import format_of
from qiskit_qccnn.data.settings import DataSettings, SplitSettings

CLOCK_TICK = 2.0
"""The coarsest file systems give all changes within this many seconds the same time."""

_DECODING = "formats", "pixels", "store"
_LIBRARIES = "imagecodecs", "nibabel", "numpy", "pillow", "pydicom", "torch"
_AFTER_DECODING = {*SplitSettings.model_fields, "normalisation", "positive_class"}


class Identity(NamedTuple):
    """Which store some images belong in.

    Attributes:
        dataset: A hash of the dataset's place and of the settings that choose and prepare images.
        state: A hash of all that determines the pixels. A store of another state is out of date.
        last_change: When the newest file was changed.
    """

    dataset: str
    state: str
    last_change: float

    def wait_for_the_clock(self) -> None:
        """Wait until a change to any file must alter its time, and so the state."""
        time.sleep(min(CLOCK_TICK, max(0, self.last_change + CLOCK_TICK - time.time())))


def identify(
    sources: Sequence[ImageSource | ImageArray], steps: str, settings: DataSettings
) -> Identity:
    """The identity of these images after ``steps``, which spell out how they are prepared."""
    place = os.path.abspath(os.path.expanduser(settings.dataset))
    dataset = json.dumps([place, settings.model_dump(include=_deciding_settings())])
    state, last_change = hashlib.sha256(_decoder() + steps.encode()), 0.0
    for source in sources:
        marks: list[object] = [source.name if isinstance(source, ImageArray) else str(source)]
        for file in _files_of(source):
            # Unlike the time of modification, that of a change of status cannot be set back.
            found = file.stat()
            marks += str(file), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
            last_change = max(last_change, found.st_mtime, found.st_ctime)
        state.update(ascii(marks).encode())
    name = hashlib.sha256(dataset.encode()).hexdigest()[:16]
    return Identity(name, state.hexdigest()[:32], last_change)


def _deciding_settings() -> set[str]:
    return DataSettings.model_fields.keys() - _AFTER_DECODING - {"dataset"}


def _files_of(source: ImageSource | ImageArray) -> Iterator[Path]:
    """Every file that an image's pixels are read from."""
    if isinstance(source, ImageArray):
        assert isinstance(source.content, Path)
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
