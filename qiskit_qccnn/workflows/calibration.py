"""What ``qiskit-qccnn calibrate`` does."""

import datetime
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qiskit_qccnn import circuits
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.noise import Calibration, Snapshot, load_snapshot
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
        raise InputError(f"A snapshot's file name must end in .json, got {out}.")
    if re.fullmatch(r"ibm_\w+", str(source)):
        from qiskit_qccnn.hardware.ibm.account import live_snapshot

        snapshot = live_snapshot(str(source), date)
    elif date:
        raise InputError("A date applies only to a live device, whose name starts with ibm_.")
    else:
        snapshot = load_snapshot(source)
    path = Path(out) if out else LOCAL_FOLDER / f"{_file_name(snapshot)}.json"
    if path.exists() and not _holds(path, snapshot):
        raise FileExistsError(f"{path} exists, and nothing was overwritten. Choose another --out.")
    snapshot.save(path)
    return snapshot, path


def _holds(path: Path, snapshot: Snapshot) -> bool:
    try:
        return read_snapshot(path) == snapshot
    except ValueError:
        return False


def _file_name(snapshot: Snapshot) -> str:
    """A snapshot's name, with nothing in it that a path would take for more than a name."""
    return re.sub(r"[^\w-]", "_", snapshot.name)


class ChipMap(NamedTuple):
    """The qubits that a filter gets, its two-qubit gates there, and the picture's file."""

    qubits: list[int]
    gates: int
    path: Path


def draw_chip(
    calibration: Calibration,
    circuit: circuits.FilterCircuit,
    *,
    qubits: Sequence[int] | None = None,
    out: str | Path | None = None,
) -> ChipMap:
    """Draw a chip's errors, and ring the qubits on which a filter is simulated.

    Args:
        calibration: A snapshot, or its name or path.
        circuit: The filter.
        qubits: The qubits to put it on. The default is the best ones.
        out: The picture. The default is ``<device>_<day>_map.png``.
    """
    # Writing a snapshot should not wait for torch and Matplotlib.
    from qiskit_qccnn.noise import Device
    from qiskit_qccnn.report.chip import chip_map
    from qiskit_qccnn.report.figures import save_figure

    snapshot = load_snapshot(calibration)
    device = Device(snapshot, qubits=qubits)
    chosen, path = device.qubits(circuit), Path(out or f"{_file_name(snapshot)}_map.png")
    save_figure(chip_map(snapshot, chosen), path)
    gates = max(native.num_nonlocal_gates() for native in device.transpile(circuit))
    return ChipMap(chosen, gates, path)
