import math
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Statevector, partial_trace, purity
from qiskit.transpiler import CouplingMap
from reference import random_filter

from qiskit_qccnn import FilterCircuit, reuploading_circuit
from qiskit_qccnn.analysis import entangling_capability, expressibility


def sim_circuit(number):
    """Circuits 1, 2 and 9 of Sim et al. (2019), on four qubits with one layer."""
    circuit, angles = QuantumCircuit(4), iter(ParameterVector("θ", 8))
    if number == 9:
        circuit.h(range(4))
        circuit.cz([3, 2, 1], [2, 1, 0])
    for qubit in range(4):
        circuit.rx(next(angles), qubit)
        if number != 9:
            circuit.rz(next(angles), qubit)
    if number == 2:
        circuit.cx([3, 2, 1], [2, 1, 0])
    return circuit


@pytest.mark.parametrize(
    ("number", "divergence", "entanglement"), [(1, 0.30, 0), (2, 0.29, 159 / 256), (9, 0.68, 1)]
)
def test_the_numbers_of_sim_et_al(number, divergence, entanglement):
    # The paper's figure is one run, with a deviation of 0.02. The mean of eight adds little.
    runs = [expressibility(sim_circuit(number), seed=seed) for seed in range(8)]
    assert np.mean(runs) == pytest.approx(divergence, abs=0.045)
    found = entangling_capability(sim_circuit(number), samples=50_000)
    assert found == pytest.approx(entanglement, abs=4 * found.error + 1e-9)
    assert found.error < 0.002


def test_an_idle_qubit_gives_the_logarithm_of_the_bins():
    assert expressibility(QuantumCircuit(1)) == pytest.approx(math.log(75))
    # Haar's share of the last bin is 75^-4095 here, which no float holds.
    assert expressibility(QuantumCircuit(12), samples=4) == pytest.approx(4095 * math.log(75))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 6, 7, 11])
def test_both_metrics_equal_those_of_statevector(width, rng):
    circuit, count = random_filter(rng, width, 18), 16
    inputs, weights = rng.normal(size=(count, 3)), rng.normal(size=(count, 4))
    parameters = circuit.input_params + circuit.weight_params
    states = [
        Statevector(circuit.circuit.assign_parameters(dict(zip(parameters, row)), strict=False))  # noqa: B905
        for row in np.hstack([inputs, weights])
    ]
    others = [[k for k in range(width) if k != qubit] for qubit in range(width)]
    measures = [
        2 - 2 * np.mean([purity(partial_trace(state, rest)).real for rest in others])
        for state in states
    ]
    found = entangling_capability(circuit, samples=count, inputs=inputs, weights=weights)
    assert found == pytest.approx(np.mean(measures), abs=1e-5)

    fidelities = [abs(a.inner(b)) ** 2 for a, b in zip(states[::2], states[1::2], strict=True)]
    counts, edges = np.histogram(np.clip(fidelities, 0, 1), 4, (0, 1))
    with np.errstate(divide="ignore"):
        tails = (2**width - 1) * np.log(1 - edges.astype(np.longdouble))
    shares, haar = counts / counts.sum(), -np.diff(np.exp(tails))
    expected = sum(p * np.log(p / q) for p, q in zip(shares, haar, strict=True) if p)
    found = expressibility(circuit, samples=count // 2, bins=4, inputs=inputs, weights=weights)
    assert found == pytest.approx(float(expected))


def test_phases_that_no_measurement_sees_still_count():
    circuit = QuantumCircuit(2)
    circuit.h([0, 1])
    circuit.rzz(Parameter("θ"), 0, 1)
    found = entangling_capability(circuit)  # the mean of sin² θ
    assert found == pytest.approx(0.5, abs=4 * found.error)


@pytest.mark.parametrize("metric", [expressibility, entangling_capability])
@pytest.mark.parametrize("layers", [1, 4])
def test_error_bars_match_the_scatter_between_seeds(metric, layers):
    circuit = reuploading_circuit(3, encoding="ry", layers=layers)
    runs = [metric(circuit, samples=2000, seed=seed) for seed in range(30)]
    # The deviation of 30 values is itself uncertain by 13%.
    assert 0.55 < np.std(runs, ddof=1) / np.mean([run.error for run in runs]) < 1.5


def test_inputs_are_sampled_unless_one_window_is_given():
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(3 * x, 0)
    only_data = FilterCircuit(circuit, [x], [])
    assert expressibility(only_data) < 0.5
    assert expressibility(only_data, inputs=[[0.3]]) == pytest.approx(math.log(75))


def test_a_seed_repeats_and_the_result_is_a_float():
    circuit = reuploading_circuit(4, encoding="amplitude")
    first = expressibility(circuit, seed=3)
    assert isinstance(first, float)
    assert first == expressibility(circuit, seed=3) != expressibility(circuit, seed=4)
    assert pickle.loads(pickle.dumps(first)).error == first.error > 0


def test_measurements_and_a_devices_spare_qubits_are_left_out():
    plain = sim_circuit(2)
    measured = plain.measure_all(inplace=False)
    placed = transpile(measured, coupling_map=CouplingMap.from_line(60), seed_transpiler=0)
    for circuit in measured, placed:
        assert entangling_capability(circuit) == pytest.approx(entangling_capability(plain))
    assert measured.count_ops()["measure"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 0}, "samples must be"),
        ({"inputs": (1, -1)}, r"range \(low, high\)"),
        ({"inputs": np.zeros((5, 3))}, r"shape \(draws, 4\)"),
        ({"weights": (0, math.nan)}, "finite"),
        ({"max_seconds": 1e-6}, "would take an estimated"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        expressibility(reuploading_circuit(4), **options)


def test_what_cannot_be_computed_is_refused():
    with pytest.raises(ValueError, match="40 qubits"):
        expressibility(reuploading_circuit(40))
    with pytest.raises(TypeError, match="got str"):
        expressibility("rx")
    x, circuit = Parameter("x"), QuantumCircuit(1)
    circuit.ry(x.log(), 0)
    with pytest.raises(ValueError, match="not finite"):
        expressibility(FilterCircuit(circuit, [x], []))
