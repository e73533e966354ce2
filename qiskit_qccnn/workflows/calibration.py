"""What ``qiskit-qccnn calibrate`` does."""

import datetime
import re
from pathlib import Path

from qiskit_qccnn.noise import Snapshot, load_snapshot
from qiskit_qccnn.noise.lookup import LOCAL_FOLDER
from qiskit_qccnn.noise.snapshot import read_snapshot


def calibrate(
    source: str | Path, *, date: datetime.datetime | None = None, out: str | Path | None = None
) -> tuple[Snapshot, Path]:
    """Write a snapshot, and return it with its path. A different snapshot is never overwritten.

    Args:
        source: A live device (``ibm_*``), a fake backend (``fake_*``), or a CSV export.
        date: For a live device, a past moment.
        out: The file. The default is ``calibrations/<device>_<day>.json``.
    """
    if out and Path(out).suffix != ".json":
        raise ValueError(f"A snapshot's file name must end in .json, got {out}.")
    if re.fullmatch(r"ibm_\w+", str(source)):
        from qiskit_qccnn.noise.runtime import live_snapshot

        snapshot = live_snapshot(str(source), date)
    elif date:
        raise ValueError("A date applies only to a live device, whose name starts with ibm_.")
    else:
        snapshot = load_snapshot(source)
    path = Path(out) if out else LOCAL_FOLDER / f"{file_name(snapshot)}.json"
    if path.exists() and not _holds(path, snapshot):
        raise FileExistsError(f"{path} exists, and nothing was overwritten. Choose another --out.")
    snapshot.save(path)
    return snapshot, path


def _holds(path: Path, snapshot: Snapshot) -> bool:
    try:
        return read_snapshot(path) == snapshot
    except ValueError:
        return False


def file_name(snapshot: Snapshot) -> str:
    """A snapshot's name, with nothing in it that a path would take for more than a name."""
    return re.sub(r"[^\w-]", "_", snapshot.name)
