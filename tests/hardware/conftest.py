import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hardware.server import Clock, Ibm

from qiskit_qccnn import workflows
from qiskit_qccnn.hardware import dispatch, tracking


@pytest.fixture
def ibm(monkeypatch, socket_guard, tmp_path):
    """The loopback service, with an account for it in the environment."""
    server = Ibm(Clock(tmp_path / "clock"))
    socket_guard.ports.add(server.port)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    for module in dispatch, tracking:
        monkeypatch.setattr(module, "time", server.clock)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def tls(ibm, monkeypatch, tmp_path):
    """Makes the service speak TLS."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(ibm.use_tls(tmp_path)))
    for name, value in ibm.environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def forker():
    if sys.platform != "linux":
        pytest.skip("forks after importing torch")
    paths = [str(Path(__file__).parents[1]), str(Path(workflows.__file__).parents[2])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-m", "hardware.forker"], env=environment, **pipes
    ) as it:
        yield it


@pytest.fixture
def fork(forker, ibm):
    """Starts a command in new processes, and gives their ids and a function that awaits them.

    Each writes ``PID.json`` and ``PID.err``. With ``die_at``, it kills itself at that change to
    the journal, counted from 1.
    """

    def call(*arguments, copies=1, die_at=None):
        kept = {
            name: os.environ[name] for name in os.environ.keys() & {"HOME", "REQUESTS_CA_BUNDLE"}
        }
        order = {
            "arguments": list(map(str, arguments)),
            "environment": ibm.environment | kept,
            "folder": os.getcwd(),
            "port": ibm.port,
            "clock": ibm.clock.path,
            "copies": copies,
            "die_at": die_at,
        }
        print(json.dumps(order), file=forker.stdin)
        return json.loads(forker.stdout.readline()), lambda: json.loads(forker.stdout.readline())

    return call


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Bright and dark images of 4×4 pixels. The 15 test images have 60 distinct windows."""
    rng, arrays = np.random.default_rng(0), {}
    for split, count in ("train", 16), ("val", 4), ("test", 15):
        labels = np.arange(count) % 2
        pixels = rng.integers(0, 156, (count, 4, 4)) + 100 * labels[:, None, None]
        arrays |= {f"{split}_images": pixels.astype(np.uint8), f"{split}_labels": labels[:, None]}
    np.savez(path := tmp_path_factory.mktemp("data") / "small.npz", **arrays)
    return path


@pytest.fixture(scope="session")
def smooth_dataset(tmp_path_factory):
    """Images like ``dataset``'s but smoother, and so many that the fitted plan needs a basis."""
    rng, arrays = np.random.default_rng(0), {}
    for split, count in ("train", 80), ("val", 10), ("test", 100):
        labels = np.arange(count) % 2
        levels = rng.integers(0, 130, (count, 1, 1)) + 100 * labels[:, None, None]
        pixels = levels + rng.integers(0, 20, (count, 4, 4))
        arrays |= {f"{split}_images": pixels.astype(np.uint8), f"{split}_labels": labels[:, None]}
    np.savez(path := tmp_path_factory.mktemp("data") / "smooth.npz", **arrays)
    return path


@pytest.fixture(scope="session")
def model(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    return workflows.run(dataset=dataset, epochs=8, learning_rate=0.05, out=out).folder


@pytest.fixture
def predict(command, model, dataset):
    """``predict`` on a device. With the default arguments, it is five jobs of four seconds."""

    def call(*flags, cap=60, backend="ibm_heron", size=3.1, images=dataset):
        capped = [] if cap is None else ["--max-qpu-seconds", cap]
        options = ["--backend", backend, "--job-seconds", size, *capped, *flags]
        code, out, err = command("predict", model, images, "--json", *options)
        return code, out and json.loads(out), err

    return call


@pytest.fixture
def run(command, dataset):
    """``run`` on the device."""

    def call(*flags, cap=200):
        options = ["--dataset", dataset, "--epochs", 2, "--learning-rate", 0.05, "--shots", 256]
        capped = [] if cap is None else ["--max-qpu-seconds", cap]
        return command("run", "--backend", "ibm_heron", *options, *capped, *flags)

    return call


@pytest.fixture(scope="session")
def check(model, dataset):
    """Asserts that ``predict`` succeeded with the simulator's logits, but for rounded counts."""
    ideal = workflows.predict(model, dataset).logits.numpy()

    def compare(result):
        code, out, err = result
        assert code == 0, err
        np.testing.assert_allclose(out["logits"], ideal, atol=0.01)
        return out

    return compare
