"""Calibration snapshots, and the devices that they describe."""

from qiskit_qccnn.noise.device import Calibration, Device
from qiskit_qccnn.noise.lookup import list_snapshots, load_snapshot
from qiskit_qccnn.noise.snapshot import Snapshot

__all__ = ["Calibration", "Device", "Snapshot", "list_snapshots", "load_snapshot"]
