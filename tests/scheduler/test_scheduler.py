"""``PatchScheduler`` as a general estimator."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning.neural_networks import EstimatorQNN
from reference import random_filter

from qiskit_qccnn import PatchScheduler, get_backend, reuploading_circuit
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.scheduler import steps

BACKENDS = ["torch", "aer_simulator"]


def bell():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("x"), 0)
    circuit.cx(0, 1)
    return circuit


@pytest.mark.parametrize("name", BACKENDS)
def test_pubs_of_any_shape_match_qiskits_estimator(name, rng):
    circuit, fixed = random_filter(rng, 3, 15).circuit, bell().assign_parameters([0.4])
    values = rng.normal(size=(3, 1, circuit.num_parameters))
    pubs = [
        (circuit, ["ZZI", {"XIY": 0.5, "III": 2.0}], values),
        (fixed, "XX"),
        (circuit, ["XXX", "YYY", "ZZZ"], values[:, 0]),
        (circuit, "IIZ", rng.normal(size=(300, circuit.num_parameters))),
    ]
    ours = get_backend(name).run(pubs).result()
    for own, expected in zip(ours, StatevectorEstimator().run(pubs).result(), strict=True):
        assert own.data.evs.shape == expected.data.evs.shape
        np.testing.assert_allclose(own.data.evs, expected.data.evs, atol=1e-12)


@pytest.mark.parametrize("count", [2, 7, 333])
def test_aer_gives_the_rows_in_order_from_several_cores(count, monkeypatch, rng):
    monkeypatch.setattr("qiskit_qccnn.scheduler.aer._WORK_A_LANE", 1)
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    angles = rng.normal(size=(count, 1))
    values = PatchScheduler().run([(bell(), "ZI", angles)]).result()[0].data.evs
    np.testing.assert_allclose(values, np.cos(angles[:, 0]), atol=1e-12)


def test_rows_are_merged_and_run_only_in_the_bases_asked_of_them():
    scheduler, circuit = PatchScheduler(), bell()
    scheduler.run([(circuit, [["ZI"], ["IZ"]], [[0.0], [-0.0], [1], [2]]), (circuit, "XX", [3])])
    assert (scheduler.usage.rows, scheduler.usage.jobs) == (4, 2)


@pytest.mark.parametrize("shots", [None, 10**7])
def test_large_batches_are_split_into_jobs(shots, monkeypatch, rng):
    monkeypatch.setattr(steps, "MAX_JOB_ROWS", 4)
    scheduler, angles = PatchScheduler(shots=shots, seed=0), rng.permutation(np.arange(50) % 10.0)
    values = scheduler.run([(bell(), "ZI", angles[:, None])]).result()[0].data.evs
    np.testing.assert_allclose(values, np.cos(angles), atol=5 / shots**0.5 if shots else 1e-12)
    assert scheduler.usage.jobs == 3


@pytest.mark.parametrize("name", BACKENDS)
def test_shots_are_real_joint_and_independent(name):
    scheduler = get_backend(name, shots=100, seed=0)
    pub = bell(), [["ZI"], ["IZ"]], np.ones((4000, 1))
    result = scheduler.run([pub]).result()[0].data
    first, second = result.evs
    np.testing.assert_allclose(first, second)  # the two qubits agree in every shot
    np.testing.assert_allclose(first * 50, (first * 50).round(), atol=1e-9)
    deviation = np.sin(1) / 10
    assert first.mean() == pytest.approx(np.cos(1), abs=5 * deviation / 4000**0.5)
    assert first.std() == pytest.approx(deviation, rel=5 / 8000**0.5)
    assert result.stds.mean() == pytest.approx(deviation, rel=0.03)
    assert (scheduler.run([pub]).result()[0].data.evs != result.evs).any()
    assert (
        get_backend(name, shots=100, seed=0).run([pub]).result()[0].data.evs == result.evs
    ).all()


def test_shots_depend_on_the_seed_and_not_on_the_threads():
    shares = np.tile([0.1, 0.2, 0.3, 0.4], (5000, 1))
    drawn = steps.sample_shots(shares, 10**6, np.random.default_rng(0))
    with one_thread():
        assert (steps.sample_shots(shares, 10**6, np.random.default_rng(0)) == drawn).all()
    assert len(np.unique(drawn, axis=0)) > 4990  # no stream repeats another
    covariance = np.diag(shares[0]) - np.outer(shares[0], shares[0])
    np.testing.assert_allclose(
        10**6 * np.cov(drawn.T), covariance, atol=5 * 0.24 * (2 / 5000) ** 0.5
    )


@pytest.mark.parametrize("calibration", [None, "ibm_brisbane"])
@pytest.mark.parametrize(("shots", "radians"), [(10**6, 32), (10**6, 10**5), (10**12, 3)])
def test_rounding_stays_far_below_the_shot_noise(calibration, shots, radians, monkeypatch, rng):
    monkeypatch.setattr(steps, "sample_shots", lambda shares, *_: shares.astype(float))
    circuit = reuploading_circuit(3, encoding="ry", layers=5, scale=1).circuit
    pub = circuit, "ZZI", rng.uniform(-radians, radians, (50, circuit.num_parameters))
    found, exact = (
        get_backend(name, shots=count, calibration=calibration).run([pub]).result()[0].data.evs
        for name, count in (("torch", shots), ("aer_simulator", None))
    )
    np.testing.assert_allclose(found, exact, atol=0.01 / shots**0.5, rtol=0)


def test_precision_overrides_shots():
    scheduler = PatchScheduler(shots=7)
    results = scheduler.run(
        [(bell(), "ZI", [1], precision) for precision in (None, 0, 0.1)]
    ).result()
    assert [result.metadata["shots"] for result in results] == [7, None, 100]


def test_a_circuit_changed_in_place_is_prepared_again():
    scheduler, circuit = PatchScheduler(), bell()
    before = scheduler.run([(circuit, "ZI", [1])]).result()[0].data.evs
    circuit.x(1)
    assert scheduler.run([(circuit, "ZI", [1])]).result()[0].data.evs == pytest.approx(-before)


def test_the_stock_qnn_needs_one_job_a_pass(rng):
    circuit, scheduler = reuploading_circuit(3), PatchScheduler()
    names = "circuit", "observables", "input_params", "weight_params"
    options = {name: getattr(circuit, name) for name in names}
    ours, stock = (
        EstimatorQNN(**options, estimator=e, default_precision=0) for e in (scheduler, None)
    )
    x, w = rng.normal(size=(4, 3)), rng.normal(size=3)
    np.testing.assert_allclose(ours.forward(x, w), stock.forward(x, w), atol=1e-12)
    np.testing.assert_allclose(ours.backward(x, w)[1], stock.backward(x, w)[1], atol=1e-12)
    assert scheduler.usage.jobs == 2


def test_nan_is_refused():
    with pytest.raises(ValueError, match="finite"):
        PatchScheduler().run([(bell(), "ZI", [np.nan])])
