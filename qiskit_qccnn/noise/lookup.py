"""Finds a snapshot by name or path."""

import re
from pathlib import Path

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._files import shipped
from qiskit_qccnn.noise.console_csv import read_console_csv
from qiskit_qccnn.noise.names import FAKE
from qiskit_qccnn.noise.snapshot import Snapshot, read_snapshot

Calibration = str | Path | Snapshot

LOCAL_FOLDER = Path("calibrations")
"""Where ``calibrate`` writes snapshots, and where names are looked for besides the shipped ones."""


def list_snapshots() -> dict[str, Path]:
    """The shipped and the local snapshots, by name."""
    local = {path.stem: path for path in LOCAL_FOLDER.glob("[!.]*.json")}
    return dict(sorted((shipped("calibrations", ".json") | local).items()))


def load_snapshot(source: Calibration) -> Snapshot:
    """A snapshot, without contacting IBM.

    Args:
        source: A snapshot, its file or a CSV export; a snapshot's name; a device's name, for its
            latest snapshot; or the name of one of Runtime's fake backends.

    Example:
        >>> load_snapshot("ibm_brisbane").name
        'ibm_brisbane_2025-02-26'
    """
    if isinstance(source, Snapshot):
        return source
    path, name = Path(source).expanduser(), str(source)
    if path.is_file():
        is_table = path.suffix.lower() in (".csv", ".tsv", ".xlsx")
        return read_console_csv(path) if is_table else read_snapshot(path)
    if path.suffix or len(path.parts) > 1:
        raise FileNotFoundError(f"The calibration {path} does not exist.")
    if name.startswith(FAKE):
        from qiskit_qccnn.noise.runtime import fake_snapshot

        return fake_snapshot(name)
    dated = list_snapshots()
    known = {re.sub(r"_\d{4}-\d\d-\d\d$", "", stem): file for stem, file in dated.items()} | dated
    if name not in known:
        raise InputError(
            f"{unknown_name('calibration', name, known)} 'qiskit-qccnn calibrate' makes more."
        )
    return read_snapshot(known[name])
