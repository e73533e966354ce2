"""Tiles, prices and dry runs. None of it needs an account."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import rustworkx
import torch
from noisy_reference import line
from reference import through_layer

from qiskit_qccnn import get_backend, reuploading_circuit, workflows
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.hardware import TileRules
from qiskit_qccnn.hardware.packing import Price, make_request, pack
from qiskit_qccnn.hardware.tiles import get_chip
from qiskit_qccnn.noise import load_snapshot

(MEASUREMENT,) = reuploading_circuit(4).measurements


def loads(snapshot, rows, shots, job_seconds=120, spread=False):
    settings = {"device": "any", "rules": TileRules(), "shots": shots, "spread": spread}
    request, _ = make_request(MEASUREMENT, np.random.default_rng(0).random((rows, 8)), **settings)
    return pack(request, np.arange(rows), get_chip(snapshot, TileRules()), job_seconds)


@pytest.mark.parametrize(
    ("name", "gate", "readout", "count"),
    [
        ("ibm_brisbane", 0.03, 0.1, 20),
        ("ibm_brisbane", 0.02, 0.05, 14),
        ("ibm_kingston", 0.03, 0.1, 25),
    ],
)
def test_tiles_are_many_good_and_apart(name, gate, readout, count):
    snapshot = load_snapshot(name)
    rules = TileRules(max_gate_error=gate, max_readout_error=readout)
    tiles = get_chip(snapshot, rules).tiles(MEASUREMENT)
    assert len(tiles) == count
    errors = {each.qubits: each.error for each in snapshot.couplings}
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(list(errors))
    distance = rustworkx.distance_matrix(graph)
    used = [sorted({qubit for _, qubits in tile.gates for qubit in qubits}) for tile in tiles]
    assert min(distance[np.ix_(a, b)].min() for a, b in itertools.combinations(used, 2)) >= 2
    assert max(errors[q] for tile in tiles for _, q in tile.gates if q[1:]) <= gate
    assert max(snapshot.qubits[q].readout_error for own in used for q in own) <= readout


@pytest.mark.parametrize(("size", "count"), [(4, 1), (8, 1), (9, 2), (14, 3)])
def test_tiles_on_a_line(size, count):
    assert len(get_chip(line(size), TileRules()).tiles(MEASUREMENT)) == count


def test_the_price_is_ibms_formula():
    (quick,) = loads(line(9), 100, 1000)
    assert quick.seconds == np.ceil(2 + 50_000 * 0.000262)
    (slow,) = loads(line(9).model_copy(update={"repetition_delay": 0.002}), 100, 1000)
    assert 1e-6 + 8e-7 * 0.5 < slow.tiles[0].seconds < 3e-6  # readout, then eight two-qubit gates
    assert slow.seconds == 103


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize(
    ("rows", "shots", "seconds"), [(1, 5, 3), (41, 900, 5), (7, 9_000_000, 1e9)]
)
def test_jobs_hold_each_row_once_within_ibms_limits(rows, shots, seconds, spread):
    jobs = loads(line(14), rows, shots, seconds, spread)
    assert sorted(np.concatenate([np.unique(job.slots) for job in jobs])) == list(range(rows))
    given = sum(job.shots * np.bincount(job.slots.ravel(), minlength=rows) for job in jobs)
    assert given.min() >= shots
    assert max(len(job.slots) * job.shots for job in jobs) <= 10**7
    assert max(job.seconds for job in jobs) <= min(seconds, 10_800)
    assert Price.of(jobs).rows == rows


def test_neighbouring_windows_get_unrelated_tiles():
    ramp = np.linspace(0, 1, 900)[:, None].repeat(8, 1)
    settings = {"device": "any", "rules": TileRules(), "shots": 1, "spread": False}
    request, places = make_request(MEASUREMENT, ramp, **settings)
    (job,) = pack(request, np.arange(900), get_chip(line(14), TileRules()), 120)
    tile = (np.argsort(job.slots.ravel()) % 3)[places]
    for lag in 1, 2, 3, 14:
        assert np.mean(tile[lag:] == tile[:-lag]) == pytest.approx(1 / 3, abs=0.07)  # ± 0.016


@pytest.mark.parametrize("mitigation", [False, True])
def test_a_rehearsed_tile_is_the_calibrated_simulator(rng, mitigation):
    snapshot = line(3).model_copy(update={"device": "ibm_line"})
    options = {"calibration": snapshot, "qubits": [0, 1, 2], "mitigation": mitigation}
    rehearsal = get_backend("fake_line", **options).rehearsal(draws_shots=False)
    x, w = torch.tensor(rng.random((5, 3))), torch.tensor(rng.random((2, 3)))
    backends = rehearsal, get_backend("aer_simulator", **options), "torch"
    packed, noisy, ideal = (through_layer(reuploading_circuit(3), b)(x, w) for b in backends)
    torch.testing.assert_close(packed, noisy, atol=1e-6, rtol=0)
    assert (packed - ideal).abs().max() > 0.02


def test_the_dry_runs_logit_error_is_that_of_the_formula(predict, model, dataset):
    """With a linear head, each window adds the variance of its weighted sum of ±1 outcomes."""
    perfect = {"prob_meas0_prep1": 0, "prob_meas1_prep0": 0, "sx_error": 0, "x_error": 0}
    chip = line(
        9, dict.fromkeys(range(9), perfect | {"t1": 1, "t2": 1}), dict.fromkeys(range(8), 0)
    )
    chip.model_copy(update={"device": "ibm_line"}).save("line.json")
    code, out, err = predict(
        "--dry-run", "--calibration", "line.json", backend="ibm_line", size=120
    )
    assert code == 0, err
    packed, grid, matched, _ = out["plans"]
    assert (out["qpu_seconds"], packed["rows"], packed["tiles"], packed["jobs"]) == (11, 60, 2, 1)
    assert (grid["rows"], grid["executions"]) == (81, 81 * 512)
    assert (
        matched["shot_error"]
        <= packed["shot_error"]
        == pytest.approx(packed["total_error"], rel=1e-3)
    )

    network = load_model(model).network
    pixels = torch.tensor(np.load(dataset)["test_images"] / 127.5 - 1, dtype=torch.float32)
    windows = torch.nn.functional.unfold(pixels[:, None], 2, stride=2).transpose(1, 2).flatten(0, 1)
    circuit = network.features.circuit
    pairs = [a.compose(b) for a, b in itertools.product(circuit.observables, repeat=2)]
    squares = type(circuit)(circuit.circuit, circuit.input_params, circuit.weight_params, pairs)
    weight = network.features.weight.detach()
    means, moments = (through_layer(c, "torch", 1)(windows, weight) for c in (circuit, squares))
    covariance = moments.view(-1, 4, 4) - means[:, :, None] * means[:, None]
    head = network.head.weight.detach().view(2, 4, 4)
    variance = torch.einsum("caw,iwab,cbw->ic", head, covariance.view(15, 4, 4, 4).float(), head)
    # 810 logits were drawn, in nearly opposite pairs, so the estimate is good to 3.5%.
    assert packed["shot_error"] == pytest.approx((variance.mean() / 1024).sqrt().item(), rel=0.12)


def test_breastmnist_fits_the_free_plan(real_data, command):
    real_data("breastmnist.npz")
    code, out, err = command("run", "ibm_brisbane", "--dry-run", "--json")
    assert code == 0, err
    estimate = json.loads(out)
    assert (estimate["windows"], estimate["error_of"]) == (30_576, "features")
    assert 400 < estimate["qpu_seconds"] <= 420
    assert estimate["plans"][-1]["name"] == "fitted"
    assert estimate["plans"][-1]["qpu_seconds"] <= 20


def test_a_dry_run_says_why_a_plan_does_not_apply_and_gives_a_wide_filters_error(
    command, dataset, monkeypatch
):
    options = {"dataset": dataset, "backend": "fake_manila", "encoding": "higher_order"}
    simulated = workflows.price_run(**options)
    monkeypatch.setattr("qiskit_qccnn.nn.devices.MAX_NOISY_QUBITS", 3)
    rough = workflows.price_run(**options)
    assert (simulated.simulated_noise, rough.simulated_noise) == (True, False)
    assert 0.5 < rough.plans[0].total_error / simulated.plans[0].total_error < 2
    assert rough.plans[0].total_error > 1.5 * rough.plans[0].shot_error
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    assert "grid             It needs inputs" in command("run", "--dry-run", *flags)[1]


def test_a_dry_run_needs_a_device_and_a_quantum_layer(dataset):
    with pytest.raises(ValueError, match="backend='ibm_kingston'"):
        workflows.price_run(dataset=dataset)
    with pytest.raises(ValueError, match="no quantum layer"):
        workflows.price_run(dataset=dataset, backend="ibm_kingston", classical=True)


def test_windows_that_training_will_part_are_priced_apart(dataset):
    Path("net.py").write_text(
        "from torch import nn\nfrom qiskit_qccnn import QuantumLinear\n"
        "def model(*_):\n"
        "    nn.init.zeros_((first := nn.Linear(16, 2)).weight)\n"
        "    return nn.Sequential(nn.Flatten(), first, QuantumLinear(2, 2))\n"
    )
    chip = line(5).model_copy(update={"device": "ibm_line"})
    chip.save("line.json")
    options = {"model": "net.py", "backend": "ibm_line", "calibration": "line.json"}
    assert workflows.price_run(dataset=dataset, **options).plans[0].rows == 15
