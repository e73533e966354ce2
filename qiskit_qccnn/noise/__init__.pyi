from .device import Device
from .lookup import Calibration, list_snapshots, load_snapshot
from .snapshot import Snapshot

__all__ = ["Calibration", "Device", "Snapshot", "list_snapshots", "load_snapshot"]
