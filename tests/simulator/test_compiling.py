"""The kernel in the places where compiled code tends to fail."""

import multiprocessing
import os
import subprocess
import sys
import textwrap

import pytest
import torch

from qiskit_qccnn import QuantumConv2d, reuploading_circuit
from qiskit_qccnn.simulator import launch

SMALL = """
    from qiskit_qccnn.simulator.lanes import at

    def double(thread, _, address):
        at(address, 0)[0] *= 2
"""


def start(script, folder, **variables):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = os.environ | variables
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def test_processes_share_one_compilation_where_the_package_cannot_be_written_to(tmp_path):
    # A file where the folder should be stops even a user whom permissions do not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "small.py").write_text(textwrap.dedent(SMALL))
    script = """
        import small
        from qiskit_qccnn._jit import compile_once, run_on_threads
        double = compile_once(small.double)
        print(*run_on_threads(double, 1, [21]), bool(double.cache_hits))
    """
    cache = tmp_path / "cache"
    variables = {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    processes = [start(script, tmp_path, **variables) for _ in range(2)]
    assert sorted(each.communicate()[0] for each in processes) == ["42 False\n", "42 True\n"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_a_processor_without_wide_vectors(tmp_path):
    script = """
        import torch
        from qiskit_qccnn import QuantumLinear, reuploading_circuit
        circuit = reuploading_circuit(9, encoding="higher_order", layers=2)
        layer, x = QuantumLinear(9, 9, circuit=circuit), torch.rand(1, 9, requires_grad=True)
        ours = layer(x)
        plain = layer.evaluator.simulator._parts[0].in_torch(x[..., None], layer.weight[..., None])
        leaves = x, layer.weight
        found = [(y.flatten(), *torch.autograd.grad(y.sum(), leaves)) for y in (ours, plain)]
        torch.testing.assert_close(*found, atol=1e-4, rtol=0)
    """
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    process = start(script, tmp_path, **variables)
    process.communicate()
    assert process.returncode == 0


@pytest.fixture
def step(monkeypatch):
    """A step over overlapping windows, in many pieces."""
    monkeypatch.setattr(launch, "_SHORTEST_PIECE", 1000)
    layer = QuantumConv2d(1, 8, 2, circuit=reuploading_circuit(4, encoding="ry", layers=2))
    images, threads = torch.rand(7, 1, 9, 9, requires_grad=True), torch.get_num_threads()

    def run(threads):
        torch.set_num_threads(threads)
        maps = layer(images)
        return [maps.detach(), *torch.autograd.grad(maps.sum(), (images, layer.weight))]

    yield run
    torch.set_num_threads(threads)


def test_the_number_of_threads_changes_no_bit(step):
    torch.testing.assert_close(step(3), step(1), atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_wait_for_its_parents_threads(step):
    expected = step(2)

    def check():
        sys.exit(not all(map(torch.equal, step(2), expected, strict=True)))

    worker = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0
