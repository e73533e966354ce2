"""The GPU against the CPU. These are skipped where there is none."""

import copy

import numpy as np
import pytest
import torch
from reference import check_against_statevector, random_filter

from qiskit_qccnn import (
    FilterCircuit,
    QuantumConv2d,
    QuantumLinear,
    get_backend,
    pooling_circuit,
    reuploading_circuit,
    workflows,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def with_probabilities(own, qubits):
    return FilterCircuit(own.circuit, own.input_params, own.weight_params, probabilities=qubits)


FILTERS = {
    "rx": lambda: (reuploading_circuit(4), 2, "torch"),
    "deep": lambda: (
        reuploading_circuit(4, encoding="ry", ansatz="strongly", layers=2),
        2,
        "torch",
    ),
    "amplitude": lambda: (reuploading_circuit(4, encoding="amplitude"), 2, "torch"),
    "wide": lambda: (reuploading_circuit(9, encoding="higher_order", layers=2), 3, "torch"),
    "six": lambda: (reuploading_circuit(6, encoding="ry", layers=2), (2, 3), "torch"),
    "probabilities": lambda: (with_probabilities(reuploading_circuit(4), [2, 0, 1]), 2, "torch"),
    "network": lambda: (pooling_circuit(16), 4, "torch"),
    "grid": lambda: (reuploading_circuit(4), 2, get_backend("torch", grid=True)),
    "noise": lambda: (reuploading_circuit(4), 2, get_backend("torch", calibration="ibm_fez")),
}


def two_passes(layer, first, second):
    values = layer(first), layer(second)
    return values, torch.autograd.grad((values[0] * values[1]).sum(), (first, second, layer.weight))


@pytest.mark.parametrize("name", FILTERS)
def test_steps_match_the_cpu_and_copy_nothing_to_the_host(name):
    circuit, side, backend = FILTERS[name]()
    cpu = QuantumConv2d(1, 2 * circuit.num_outputs, side, circuit=circuit, backend=backend).double()
    gpu = copy.deepcopy(cpu).cuda()
    for step in range(3):  # the first copies its tables to the GPU
        images = torch.rand(2, 2, 1, 9, 9, dtype=torch.float64, requires_grad=True)
        there = images.cuda()
        torch.cuda.set_sync_debug_mode("error" if step else "default")
        try:
            results = two_passes(gpu, *there)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        torch.testing.assert_close(results, two_passes(cpu, *images), check_device=False)
        with torch.inference_mode():
            torch.testing.assert_close(gpu(there[0]), results[0][0])
        for layer in cpu, gpu:
            layer.weight.data += 0.1
    assert copy.deepcopy(gpu).weight.is_cuda


@pytest.mark.parametrize(
    ("seed", "backend"), [*((seed, "torch") for seed in range(8)), (2, "aer_simulator")]
)
def test_random_circuits(seed, backend):
    rng = np.random.default_rng(seed)
    circuit = random_filter(rng, 1 + seed % 8, 15)
    layer = QuantumLinear(3, 2 * circuit.num_outputs, circuit=circuit, backend=backend)
    for _ in range(2):
        check_against_statevector(
            lambda x, w: torch.func.functional_call(layer, {"weight": w.cuda()}, x.cuda()).cpu(),
            circuit,
            rng,
        )


def test_a_run_on_the_gpu_matches_the_cpu():
    gpu, cpu = (workflows.run(device=device, epochs=2) for device in ("cuda", "cpu"))
    assert gpu.execution.device == "cuda:0"
    np.testing.assert_allclose(gpu.history, cpu.history, atol=5e-3)
    assert workflows.predict(gpu.folder, np.zeros((1, 8, 8), np.uint8)).logits.shape == (1, 10)


def test_only_a_large_run_takes_the_gpu_unasked():
    assert workflows.run(epochs=1).execution.device == "cpu"
    large = workflows.run(epochs=4, size=28, kernel_size=3, stride=1, encoding="ry", layers=3)
    assert large.execution.device == "cuda:0"
