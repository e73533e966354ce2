"""Calibration snapshots, and the devices that they describe."""

import importlib
from typing import TYPE_CHECKING, Any

from qiskit_qccnn.noise.lookup import Calibration, list_snapshots, load_snapshot
from qiskit_qccnn.noise.snapshot import Snapshot

if TYPE_CHECKING:
    from qiskit_qccnn.noise.device import Device

__all__ = ["Calibration", "Device", "Snapshot", "list_snapshots", "load_snapshot"]


def __getattr__(name: str) -> Any:
    # Reading a snapshot should not wait for torch and Qiskit.
    if name == "Device":
        return importlib.import_module(f"{__name__}.device").Device
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
