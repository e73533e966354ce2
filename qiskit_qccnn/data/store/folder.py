"""The folder of stores: making one, finding it again, and removing those that are of no use."""

import errno
import logging
import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import filelock
import numpy as np
import platformdirs

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.store.pixel_file import Decoded, read_images, write_images

KEPT_DAYS = 30
"""A store that has not been used for this long is removed."""

SPARE_BYTES = 2**28
"""What a store leaves free, so that the run can still save its results."""

_log = logging.getLogger(__name__)


def remove_unused() -> None:
    """Remove the stores that have long been unused, and what a killed process left."""
    _tidy(_place(), None)


def _place() -> Path:
    cache = os.environ.get("QCCNN_CACHE_DIR") or platformdirs.user_cache_path("qiskit_qccnn")
    return Path(cache).expanduser().absolute() / "decoded"


def _private_folder() -> Path:
    """The folder of the stores. Only its owner may enter, since they hold patients' images."""
    folder = _place()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"These images are too large for memory, and {folder} cannot hold them "
            f"({error.strerror}). Set QCCNN_CACHE_DIR to a folder of your own."
        ) from None
    return folder


def kept_store(name: str, batches: Generator[Decoded], count: int) -> Decoded:
    """The images from their store. Only if there is none are the ``batches`` decoded."""
    folder = _private_folder()
    path = folder / f"{name}.pixels"
    _tidy(folder, path)
    lock = _lock_of(path)
    with ExitStack() as held:
        try:
            held.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            _log.warning("Waiting for another process, which is decoding these images.")
            held.enter_context(lock)
        with suppress(FileNotFoundError, zipfile.BadZipFile):  # as after a power cut
            return _open(path)
        unfinished = path.with_suffix(".part")
        held.callback(unfinished.unlink, missing_ok=True)
        with (
            _room_for(batches, count, folder) as fitting,
            open(unfinished, "wb", opener=partial(os.open, mode=0o600)) as file,
        ):
            write_images(file, fitting)
        unfinished.replace(path)
        _log.warning(
            "Note: the decoded images (%s) are kept in %s for later runs. Any run removes them "
            "once they have been unused for %d days, and you may delete them sooner.",
            *(_gibibytes(path.stat().st_size), folder, KEPT_DAYS),
        )
        return _open(path)


def temporary_store(batches: Generator[Decoded], count: int) -> Decoded:
    """The images in a file without a name, which goes with them or with the process."""
    folder = _private_folder()
    with _room_for(batches, count, folder) as fitting, ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
        write_images(file, fitting)
        on_failure.pop_all()
    return read_images(file, None)


def _open(path: Path) -> Decoded:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(path.open("rb"))
        decoded = read_images(file, path)
        on_failure.pop_all()
    with suppress(OSError):  # a file system without locks lets no one remove it either
        _claim(file, alone=False)
    os.utime(path)
    return decoded


@contextmanager
def _room_for(batches: Generator[Decoded], count: int, folder: Path) -> Iterator[Iterator[Decoded]]:
    """The same batches, if ``count`` images like the first fit. A full disk gets one message."""
    remedy = "Free some space, set QCCNN_CACHE_DIR to a larger disk, or use a smaller `size`."
    try:
        with closing(batches):  # which ends their threads and their progress bar
            first, free = next(batches), shutil.disk_usage(folder).free
            one_image = first.pixels[np.arange(1)].nbytes + first.sketches[0].nbytes
            needed = count * one_image + SPARE_BYTES
            if needed > free:
                raise InputError(
                    f"These {count:,} images are too large for memory. Decoded, they need "
                    f"{_gibibytes(needed)} in {folder}, whose disk has {_gibibytes(free)} free. "
                    f"{remedy}"
                )
            yield chain([first], batches)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"The disk of {folder} became full while these {count:,} images were decoded into it "
            f"({error.strerror}). {remedy}"
        ) from None


def _tidy(folder: Path, wanted: Path | None) -> None:
    """Remove what a killed process left, the dataset's earlier stores, and those long unused."""
    for path in [*folder.glob("*-*.part"), *folder.glob("*-*.pixels")]:
        with suppress(OSError), _lock_of(path).acquire(blocking=False):
            is_old = time.time() - path.stat().st_mtime > KEPT_DAYS * 86400
            is_replaced = wanted and _dataset_of(path) == _dataset_of(wanted)
            if path != wanted and (is_old or is_replaced or path.suffix == ".part"):
                with path.open("r+b") as file:
                    _claim(file, alone=True)
                path.unlink()


def _claim(file: IO[bytes], alone: bool) -> None:
    """Mark a store as in use until the file is closed. ``alone`` fails if another has done so."""
    if sys.platform != "win32":  # Windows itself refuses to remove a file that is open
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _lock_of(store: Path) -> filelock.BaseFileLock:
    """Held while any store of the dataset is made, opened or removed."""
    return filelock.FileLock(store.with_name(f"{_dataset_of(store)}.lock"))


def _dataset_of(store: Path) -> str:
    return store.name.partition("-")[0]


def _gibibytes(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
