"""Finds a snapshot by name or path."""

import re
from os import PathLike
from pathlib import Path

from qiskit_qccnn._checks import InputError, did_you_mean, unknown_name
from qiskit_qccnn._files import shipped
from qiskit_qccnn.noise.console_csv import read_console_csv
from qiskit_qccnn.noise.names import FAKE, fake_name, live_name
from qiskit_qccnn.noise.snapshot import Snapshot, read_snapshot

Calibration = str | Path | Snapshot
"""A ``BackendV2`` is one too. It is not named here, since listing snapshots needs no Qiskit."""

LOCAL_FOLDER = Path("calibrations")
"""Where ``calibrate`` writes snapshots, and where names are looked for besides the shipped ones."""


def list_snapshots() -> dict[str, Path]:
    """The shipped and the local snapshots, by name."""
    local = {path.stem: path for path in LOCAL_FOLDER.glob("[!.]*.json")}
    return dict(sorted((shipped("calibrations", ".json") | local).items()))


def load_snapshot(source: Calibration) -> Snapshot:
    """A snapshot, without logging in to IBM.

    Args:
        source: A snapshot, its file or a CSV export; a snapshot's name; a device's name, for its
            latest snapshot; the name of one of Runtime's fake backends; or any ``BackendV2``,
            which is asked for its calibration.

    Example:
        >>> load_snapshot("ibm_brisbane").name
        'ibm_brisbane_2025-02-26'
    """
    if isinstance(source, Snapshot):
        return source
    if not isinstance(source, str | PathLike):
        from qiskit_qccnn.noise.targets import backend_snapshot

        return backend_snapshot(source)
    path, name = Path(source).expanduser(), str(source)
    if path.is_file():
        is_table = path.suffix.lower() in (".csv", ".tsv", ".xlsx")
        return read_console_csv(path) if is_table else read_snapshot(path)
    if path.suffix or len(path.parts) > 1:
        if path.is_dir():
            raise InputError(
                f"The calibration {path} is a folder. Name a snapshot's file, such as a noisy "
                f"run's calibration.json."
            )
        raise FileNotFoundError(f"The calibration {path} does not exist.")
    if name.startswith(FAKE):
        from qiskit_qccnn.noise.runtime import fake_snapshot

        return fake_snapshot(name)
    dated = list_snapshots()
    known = {re.sub(r"_\d{4}-\d\d-\d\d$", "", stem): file for stem, file in dated.items()} | dated
    if name not in known:
        from qiskit_qccnn.noise.runtime import fake_backends

        if fake_name(name) in fake_backends():
            raise InputError(
                f"There is no snapshot of {name}. Give {fake_name(name)} for the one that Runtime "
                f"carries, or make one with 'qiskit-qccnn calibrate'."
            )
        raise InputError(
            f"{unknown_name('calibration', name, known)} 'qiskit-qccnn calibrate' makes more."
        )
    return read_snapshot(known[name])


def snapshot_of_device(name: str, calibration: Calibration) -> Snapshot:
    """``load_snapshot``, for a calibration that must be of the device or stand-in ``name``."""
    from qiskit.providers import BackendV2

    if not isinstance(calibration, Calibration | BackendV2):
        raise InputError(f"The calibration of {name} must be a snapshot, or its name or path.")
    snapshot, device = load_snapshot(calibration), live_name(name)
    if snapshot.device != device:
        renamed = " Only its file's name says which device an export is of, so restore that name."
        raise InputError(
            f"The calibration {snapshot.name} is of {snapshot.device}, not of {device}."
            f"{'' if snapshot.date else renamed}"
        )
    return snapshot


def offline_snapshot(name: str) -> Snapshot:
    """The latest snapshot of a device, or else the one that Runtime's fake backend carries."""
    device = live_name(name)
    if any(stem.rpartition("_")[0] == device for stem in list_snapshots()):
        return load_snapshot(device)
    from qiskit_qccnn.noise.runtime import fake_backends

    if name == device and fake_name(name) not in fake_backends():
        hint = did_you_mean(name, map(live_name, fake_backends()), closeness=0.85)
        raise InputError(
            f"There is no snapshot of {name} to work from offline.{hint} Make one with "
            f"'qiskit-qccnn calibrate {name}', or give `calibration`."
        )
    return load_snapshot(fake_name(name))
