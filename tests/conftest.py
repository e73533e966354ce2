import os
import socket
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from qiskit_qccnn.cli import main


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, request):
    """No network, an empty home and working folder, and a seed of the test's own."""

    def refuse(*arguments, **options):
        raise OSError(f"Tests must not use the network: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


_DATA_DIR = os.environ.get("QCCNN_DATA_DIR") and Path(os.environ["QCCNN_DATA_DIR"]).resolve()


@pytest.fixture
def real_data(monkeypatch):
    """Finds a file or folder of real medical data, or skips the test."""

    def find(name):
        if not _DATA_DIR or not (_DATA_DIR / name).exists():
            pytest.skip(f"needs {name} in QCCNN_DATA_DIR")
        monkeypatch.setenv("QCCNN_DATA_DIR", str(_DATA_DIR))
        return _DATA_DIR / name

    return find


@pytest.fixture
def command(capsys):
    """Runs ``qiskit-qccnn`` in this process, and gives its exit code, output and errors."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call
