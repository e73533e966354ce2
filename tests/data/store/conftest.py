from pathlib import Path

import pytest

from qiskit_qccnn.data.pixels import sources
from qiskit_qccnn.data.store import identity


@pytest.fixture
def on_disk(monkeypatch):
    """Once called, every dataset counts as too large for memory. Gives the folder of stores."""

    def start():
        monkeypatch.setattr(sources, "MEMORY_BYTES", 0)
        monkeypatch.setattr(identity, "CLOCK_TICK", 0.02)
        monkeypatch.setenv("QCCNN_CACHE_DIR", "cache")
        return Path("cache", "decoded")

    return start
