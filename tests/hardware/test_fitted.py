"""The fitted plan, against rehearsals of every window and against the loopback service."""

import json
import pickle

import numpy as np
import pytest
import torch
from hardware.server import nth
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn import (
    FilterCircuit,
    QuantumConv2d,
    QuantumConv3d,
    QuantumLinear,
    get_backend,
    reuploading_circuit,
    workflows,
)
from qiskit_qccnn.experiments import load_job
from qiskit_qccnn.hardware.fitted.windows import Windows
from qiskit_qccnn.hardware.ibm.account import live_snapshot
from qiskit_qccnn.nn.nodes import FitError

ONE_TILE = {"qubits": [0, 1, 2, 3], "hidden_errors": 2, "job_seconds": 10_000}


def smooth(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    levels = torch.rand(*shape[:2], *[1] * (len(shape) - 2), generator=generator)
    return 1.6 * levels - 1 + 0.3 * torch.rand(shape, generator=generator)


def own_circuit(**outputs):
    """Products and functions of pixels, in a circuit without weights."""
    x, circuit = ParameterVector("x", 4), QuantumCircuit(2)
    circuit.ry(2 * x[0] * x[1] + x[2].sin(), 0)
    circuit.cx(0, 1)
    circuit.rx(x[3] + x[0], 1)
    return FilterCircuit(circuit, x, [], **outputs)


def loss_of(run):
    test = run.predictions()
    return torch.nn.functional.cross_entropy(test.predictions.logits, test.labels).item()


def rms(values):
    return values.square().mean().sqrt().item()


@pytest.fixture
def dry_run(ibm):
    live_snapshot("ibm_heron").save("heron.json")
    return "--dry-run", "--calibration", "heron.json"


LAYERS = {
    "higher order": (reuploading_circuit(4, encoding="higher_order", layers=2), 2),
    "amplitude": (reuploading_circuit(4, encoding="amplitude"), 1),
    "threshold": (reuploading_circuit(4, encoding="threshold"), 1),
    "probabilities": (own_circuit(probabilities=[1, 0]), 1),
    "two bases": (own_circuit(observables=SparsePauliOp(["ZZ", "YI"], [2, 1])), 1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_fit_is_nearer_to_the_device_than_the_packed_plan_and_cheaper(name):
    (circuit, filters), images = LAYERS[name], smooth(80, 1, 12, 12)
    torch.manual_seed(0)
    layer = QuantumConv2d(1, filters * circuit.num_outputs, 2, 2, circuit=circuit, trainable=False)
    ideal = layer(images)
    fitted = get_backend("fake_manila", plan="fitted", seed=0, **ONE_TILE)
    packed = fitted.rehearsal(plan="packed")
    outputs = []
    for backend in fitted.rehearsal(plan="packed", draws_shots=False), packed, fitted:
        layer.backend = backend
        outputs.append(layer(images))
    device, by_packed, by_fit = outputs
    assert rms(by_fit - device) < rms(by_packed - device)
    assert rms(by_fit - device) < rms(ideal - device)
    assert fitted.usage.jobs == len(circuit.measurements)
    assert name == "threshold" or fitted.usage.shots < packed.usage.shots / 3


def test_a_given_error_is_met_for_volumes_in_groups():
    torch.manual_seed(0)
    layer, volumes = QuantumConv3d(2, 8, (1, 2, 2), 2, groups=2), smooth(20, 2, 6, 8, 8)
    shots = []
    for error in 0.03, 0.005:
        layer.backend = backend = get_backend(
            "fake_manila", plan="fitted", fit_error=error, seed=0, **ONE_TILE
        )
        fitted = layer(volumes)
        layer.backend = backend.rehearsal(plan="packed", draws_shots=False)
        assert error / 10 < rms(fitted - layer(volumes)) < error
        shots.append(backend.usage.shots)
    assert shots[1] > 20 * shots[0]


def test_a_fitted_layer_has_the_local_simulators_gradients_and_can_be_copied():
    backend = get_backend("fake_manila", plan="fitted", seed=0)
    layer, slopes = pickle.loads(pickle.dumps(QuantumLinear(2, 2, backend=backend))), []
    inputs = smooth(300, 2).requires_grad_()
    for own in layer.backend, backend.local(layer.circuit):
        layer.backend = own
        slopes.append(torch.autograd.grad(layer(inputs).sum(), [inputs, layer.weight]))
    torch.testing.assert_close(*slopes)


def test_white_noise_grows_the_basis_or_is_refused():
    images = 2 * torch.rand(60, 1, 12, 12, generator=torch.Generator().manual_seed(0)) - 1
    backend = get_backend("fake_manila", plan="fitted", seed=0, **ONE_TILE)
    torch.manual_seed(0)
    circuit = reuploading_circuit(4, layers=2, scale=4 * np.pi)
    layer = QuantumConv2d(1, 4, 2, 2, circuit=circuit, backend=backend, trainable=False)
    with backend.recording() as recording:
        fitted = layer(images)
    assert recording.layers[0].fits[0].design.rank > 20
    layer.backend = backend.rehearsal(plan="packed", draws_shots=False)
    assert rms(fitted - layer(images)) < 1024**-0.5

    circuit = reuploading_circuit(4, encoding="higher_order", layers=3, scale=4 * np.pi)
    backend = backend.rehearsal()
    with pytest.raises(FitError, match=r"not sent. `plan='packed'` would cost about 656 QPU"):
        QuantumConv2d(1, 4, 2, 2, circuit=circuit, backend=backend)(images)
    assert backend.usage.jobs == 0


def test_a_sample_stands_for_all_windows_and_survives_rounding(rng):
    circuit, pixels = reuploading_circuit(2), rng.random((4000, 2))
    pixels[::2] = 1  # a background
    exact, rounded = (Windows.of(circuit, own) for own in (pixels, pixels * (1 + 1e-7)))
    sample = exact.sample(400, 0, 1 + exact.pixels[:, 0])
    # The half that is no background has about 400 draws of a spread of 0.3.
    np.testing.assert_allclose(sample.shares @ sample.pixels, pixels.mean(0), atol=0.04)
    again = rounded.sample(400, 0, 1 + rounded.pixels[:, 0])
    np.testing.assert_allclose(again.pixels, sample.pixels, atol=1e-6)


def test_predict_fits_checks_records_and_repeats_for_nothing(
    ibm, predict, model, smooth_dataset, dry_run, rng, monkeypatch
):
    ibm.rng = rng
    # However many batches the images take, they share one job.
    monkeypatch.setattr("qiskit_qccnn.experiments.batches._EVALUATION_PIXELS", 500)
    options = {"images": smooth_dataset, "size": 100}
    code, prices, _ = predict("--plan", "fitted", *dry_run, **options)
    plans = {plan["name"]: plan for plan in prices["plans"]}
    assert (code, prices["plan"], ibm.jobs) == (0, "fitted", [])
    assert plans["fitted"]["shot_error"] < plans["packed"]["shot_error"]

    code, first, err = predict("--plan", "fitted", **options)
    report = first["hardware"]
    (fit,) = report["fits"]
    assert (code, report["plan"], len(ibm.jobs)) == (0, "fitted", 1)
    assert 0 <= prices["qpu_seconds"] - ibm.billed <= 1
    assert report["billed_seconds"] == ibm.billed
    assert fit["nodes"] + fit["checks"] == plans["fitted"]["rows"] < fit["windows"]
    assert 0.8 * fit["shot_noise"] < fit["misfit"] < 1.4 * fit["shot_noise"]
    assert f"misfit {fit['misfit']:.4f}" in err
    errors = np.subtract(first["logits"], workflows.predict(model, smooth_dataset).logits.numpy())
    assert np.sqrt(np.mean(errors**2)) < plans["packed"]["shot_error"]

    monkeypatch.setattr("qiskit_qccnn.experiments.batches._EVALUATION_PIXELS", 700)
    code, again, _ = predict("--plan", "fitted", "--feature-maps", "maps.png", cap=0, **options)
    assert (code, len(ibm.jobs), again["hardware"]["newly_billed_seconds"]) == (0, 1, 0)
    np.testing.assert_allclose(again["logits"], first["logits"], atol=1e-5)


def test_a_device_that_does_not_follow_the_basis_gives_prices_and_no_features(
    ibm, predict, smooth_dataset, dry_run
):
    ibm.distort = lambda values: values + 0.5 * np.sin(300 * values)
    for _ in range(2):
        code, out, err = predict("--plan", "fitted", images=smooth_dataset, size=100)
        assert (code, out, len(ibm.jobs)) == (1, "", 1)
    assert "failed its check" in err
    assert "--fit-rank 32 would cost about" in err
    _, prices, _ = predict(*dry_run, images=smooth_dataset, size=100)
    assert f"--plan packed would cost about {prices['qpu_seconds']} QPU" in err


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [("--plan fitted", 4), ("--plan grid", 4), ("--plan fitted --frozen", 2)],
)
def test_an_epoch_on_nodes_is_one_job_and_is_resumed(
    ibm, run, smooth_dataset, dry_run, flags, jobs
):
    flags = [*flags.split(), "--dataset", smooth_dataset, "--epochs", 4, "--device-epochs", 3]
    flags += "--json", "--best-by", "last"
    ibm.after = nth("POST jobs", 2, lambda: setattr(ibm, "holding", True))
    assert run(*flags, "--no-wait")[0] == 75
    ibm.holding = False
    code, out, err = run(*flags)
    assert code == 0, err
    result = json.loads(out)
    # The filter is still in the last epoch, so the grid's test has that epoch's rows.
    assert len(ibm.jobs) == (jobs - 1 if "grid" in flags else jobs)
    assert result["hardware"]["run_seconds"] == ibm.billed
    assert result["history"][-1][1] < result["history"][0][1]
    assert ibm.billed <= json.loads(run(*flags, *dry_run)[1])["qpu_seconds"]


def test_epochs_on_nodes_learn_what_the_snapshot_hides():
    common = {"backend": "fake_manila", "plan": "fitted", "hidden_errors": 4, "best_by": "last"}
    common |= {
        "train_size": 300,
        "val_size": 30,
        "test_size": 200,
        "epochs": 8,
        "max_gate_error": 1,
    }
    local, on_device = (workflows.run(**common, device_epochs=count) for count in (0, 3))
    assert loss_of(on_device) < 0.9 * loss_of(local)


def test_a_large_pass_is_planned_from_a_sample_which_must_not_miss_a_pattern(
    model, smooth_dataset, monkeypatch
):
    monkeypatch.setattr("qiskit_qccnn.nn.survey._MOST_WINDOWS", 150)
    backend = get_backend("fake_manila", plan="fitted", seed=0)
    with pytest.raises(ValueError, match="missed a rare one"):
        workflows.predict(model, smooth_dataset, backend=backend)
    images = np.tile(np.load(smooth_dataset)["train_images"], (3, 1, 1))
    images += np.arange(240, dtype=np.uint8)[:, None, None] // 80
    monkeypatch.setattr("qiskit_qccnn.nn.survey._MOST_WINDOWS", 400)
    (fit,) = workflows.predict(model, images, backend=backend).hardware.fits
    assert (fit.windows <= 320, fit.passed) == (True, True)


def test_epochs_on_the_grid_need_a_circuit_that_has_one(dataset):
    options = {"backend": "fake_manila", "plan": "grid", "epochs": 1, "device_epochs": 1}
    with pytest.raises(ValueError, match="have no grid"):
        workflows.run(dataset=dataset, encoding="higher_order", **options)


def test_the_hybrid_model_trains_and_is_tested_on_nodes(smooth_dataset):
    options = {"backend": "fake_manila", "plan": "fitted", "epochs": 2, "device_epochs": 1}
    result = workflows.run(dataset=smooth_dataset, model="hybrid", filters=2, **options)
    report = json.loads((result.folder / "hardware.json").read_text())
    assert [fit["passed"] for fit in report["fits"]] == [True, True]
    assert result.execution.usage.jobs == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "torch", "plan": "fitted"}, "needs an ibm_"),
        ({"plan": "fitted", "grid": True}, "grid"),
        ({"plan": "fitted", "gradient": "shift"}, "gradient"),
        ({"fit_error": 0.1}, "not read by a plan other"),
        ({"plan": "grid", "fit_rank": 20}, "not read by a plan other"),
        ({"hidden_seed": 1}, "not read by a rehearsal without"),
        ({"backend": "ibm_fez", "hidden_errors": 1}, "not read by a real device"),
        ({"zne": (1, 2)}, "odd numbers"),
        ({"zne": (1, 3), "fractional_gates": True}, "cannot be combined"),
        ({"twirling": "all", "fractional_gates": True}, "cannot be combined"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(options, message):
    options = {"backend": "fake_fez"} | options
    with pytest.raises(ValueError, match=message):
        load_job(**options).make_backend()
    with pytest.raises(ValueError, match=message):
        get_backend(options.pop("backend"), **options)
