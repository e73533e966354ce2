import gc
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from guard import SocketGuard

from qiskit_qccnn.cli import main
from qiskit_qccnn.report import figures

_SAVE_FIGURE = figures.save_figure


def pytest_configure():
    """One thread a process, since the workers fill the cores. A test of threads sets its own."""
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS":
        os.environ[name] = "1"
    torch.set_num_threads(1)


def pytest_collection_finish():
    """Spares every later garbage collection a walk through all that has been imported."""
    gc.freeze()


def pytest_sessionfinish():
    """Some extension modules report as leaked whatever is still frozen at the end."""
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def _unrendered():
    """The plots that every run leaves are built but not rendered, which outlasts a small run."""

    def save(figure, path):
        if path.name.endswith(("curves.png", "hardware.png")):
            path.touch()
        else:
            _SAVE_FIGURE(figure, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "save_figure", save)
        yield


@pytest.fixture
def rendered(monkeypatch):
    """Renders a run's plots after all."""
    monkeypatch.setattr(figures, "save_figure", _SAVE_FIGURE)


@pytest.fixture(autouse=True)
def socket_guard(monkeypatch):
    """Fails a test that reaches for any address but the loopback ports added to ``ports``."""
    guard = SocketGuard()
    guard.install(monkeypatch.setattr)
    yield guard
    assert not guard.refused, f"The test tried to reach {guard.refused}"


@pytest.fixture
def loopback(socket_guard):
    """Allows 127.0.0.1, on any port, for servers that choose their own."""
    socket_guard.any_port = True


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, request):
    """An empty home and working folder, no account or proxy, and a seed of the test's own."""
    for name in list(os.environ):
        if name.startswith(("QISKIT_IBM_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("QCCNN_CACHE_DIR", raising=False)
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
