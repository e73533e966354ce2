"""Large filters are refused before they take memory, and large passes run in parts."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from executors import use_executor
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from reference import check_against_statevector, random_filter, through_layer

from qiskit_qccnn import (
    FilterCircuit,
    QuantumConv2d,
    QuantumLinear,
    get_backend,
    reuploading_circuit,
)
from qiskit_qccnn.simulator.simulator import Executors

TOO_LARGE = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
from qiskit_qccnn import workflows
from qiskit_qccnn.circuits import pooling_circuit, random_circuit, reuploading_circuit

for attempt in [
    lambda: workflows.run(kernel_size=12, size=16, encoding="higher_order"),
    lambda: workflows.run(layers=100, ansatz_reps=100),
    lambda: workflows.run(kernel_size=16, size=16, encoding="amplitude", layers=100),
    lambda: workflows.analyze(layers=100, ansatz_reps=100, ansatz="strongly", kernel_size=16),
    lambda: workflows.analyze("random", kernel_size=16),
    lambda: reuploading_circuit(10**5, encoding="higher_order"),
    lambda: reuploading_circuit(10**9),
    lambda: reuploading_circuit(4, layers=10**9),
    lambda: random_circuit(2000),
    lambda: pooling_circuit(10**9),
]:
    try:
        attempt()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_circuits_past_the_limits_are_refused_within_a_cap_on_memory():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", TOO_LARGE], capture_output=True, text=True, env=one_thread
    )
    assert result.stdout.count("The circuit is too large") == 10, result.stderr[-2000:]


def test_a_small_circuit_whose_gates_unfold_into_too_many_is_refused(monkeypatch):
    monkeypatch.setattr("qiskit_qccnn.circuits.limits.MAX_GATES", 1000)
    circuit = QuantumCircuit(1)
    circuit.rx(x := Parameter("x"), 0)
    for _ in range(4):
        gate, circuit = circuit.to_gate(), QuantumCircuit(1)
        for _ in range(6):
            circuit.append(gate, [0])
    with pytest.raises(ValueError, match="1,001 gates or more"):
        FilterCircuit(circuit, [x], [])


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("nn.evaluator.MAX_PASS_VALUES", 1),
        ("nn.connector.MAX_PUB_ANGLES", 30),
        ("circuits.measurements.MAX_TABLE_ENTRIES", 4),
        ("scheduler.aer._MAX_BOUND_ANGLES", 200),
    ],
)
def test_a_pass_in_parts_gives_the_same_values_and_gradients(
    monkeypatch, rng, backend, limit, value
):
    monkeypatch.setattr(f"qiskit_qccnn.{limit}", value)
    circuit = random_filter(rng, 3, 6, names=["rx", "ry", "cx", "rzz"])
    function = through_layer(circuit, get_backend(backend, gradient="shift", grid=False))
    check_against_statevector(function, circuit, rng, windows=3)


def test_shots_and_their_errors_do_not_depend_on_how_the_table_is_cut(monkeypatch):
    def estimate():
        circuit = QuantumCircuit(3)
        circuit.ry(1.0, circuit.qubits)
        pub = circuit, [{"ZIZ": 1, "IZI": 0.5}, {"ZZZ": 2}]
        data = get_backend("torch", shots=100, seed=0).run([pub]).result()[0].data
        return data.evs, data.stds

    whole = estimate()
    monkeypatch.setattr("qiskit_qccnn.circuits.measurements.MAX_TABLE_ENTRIES", 6)
    np.testing.assert_allclose(estimate(), whole, atol=1e-12)


@pytest.mark.parametrize("groups", [1, 2])
def test_filters_that_do_not_fit_side_by_side_run_in_groups(monkeypatch, groups):
    layer = QuantumConv2d(2, 24, (1, 2), groups=groups).double()
    images = torch.rand(2, 2, 2, 3, dtype=torch.float64, requires_grad=True)

    def step():
        values = layer(images)
        return values, *torch.autograd.grad(values.square().sum(), [images, layer.weight])

    expected, widths, run = step(), [], Executors._run

    def noting(self, executor, windows, weights):
        widths.append(len(weights))
        return run(self, executor, windows, weights)

    use_executor("plain", monkeypatch)
    layer.backend = "torch"  # so that it chooses again
    monkeypatch.setattr(Executors, "_run", noting)
    monkeypatch.setattr("qiskit_qccnn.simulator.costs.Cost.most_filters", 5)
    torch.testing.assert_close(step(), expected)
    assert max(widths) == 5


def test_a_network_too_large_to_search_whole_is_still_contracted_rightly(monkeypatch, rng):
    monkeypatch.setattr("qiskit_qccnn.simulator.contraction._MOST_FOR_FULL_MERGE", 0)
    monkeypatch.setattr("qiskit_qccnn.simulator.contraction._ABSURD_SIZE", 1)
    use_executor("network", monkeypatch)
    for _ in range(5):
        circuit = random_filter(rng, 4, 12)
        check_against_statevector(through_layer(circuit, "torch"), circuit, rng)


def test_a_grid_that_is_too_large_for_its_filters_is_refused():
    backend = get_backend("torch", grid=True)
    layer = QuantumLinear(12, 12 * 1024, circuit=reuploading_circuit(12), backend=backend)
    with pytest.raises(ValueError, match="531,441 nodes for each of 12,288 channels"):
        layer(torch.zeros(1, 12))
