"""The fitted plan, epochs on nodes and mitigation, rehearsed on Kingston with hidden errors.

python tests/benchmarks/fitted.py [encodings] [models] [white_noise] [epochs] [mitigation]
"""

import copy
import itertools
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row, print_versions
from torch.nn.functional import cross_entropy

from qiskit_qccnn import QuantumConv2d, get_backend, reuploading_circuit, workflows
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import Trainer, load_job, load_model
from qiskit_qccnn.experiments.running.classifying import placed_for
from qiskit_qccnn.experiments.running.device_training import device_trainer
from qiskit_qccnn.experiments.running.pricing import quote_pass
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.nn.nodes import FitError
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.nn.survey import StandIn, at_measured_weights
from qiskit_qccnn.report import figures

DEVICE = {"hidden_errors": 1, "seed": 0}
TITLES = "Rank", "Rows", "Shots", "QPU seconds", "Packed", "Logits' error", "Bias", "Packed"


def rms(values):
    return values.square().mean().sqrt().item()


def trained(folder, name, **settings):
    run = workflows.run(out=folder / name, **settings)
    return load_model(run.folder), load_dataset(DataSettings(dataset=settings["dataset"]))


def mean_over_tiles(backend, circuit):
    """What the device gives for every window, without shot noise."""
    exact = backend.rehearsal(plan="packed", draws_shots=False)

    def outputs(windows, weights):
        rows = circuit.angles(windows.double(), weights.double()).transpose(1, 2).flatten(0, 1)
        means = torch.from_numpy(exact.measure(circuit, rows.numpy(), 1024)[0])
        return means.unflatten(0, (len(weights), -1)).transpose(1, 2).float()

    return StandIn(outputs)


def compare(name, model, images, *, sample=8, draws=16, tiles=1):
    """Both plans' prices for all images, and their errors on a sample of those.

    The fitted plan's error is against the device's mean over tiles and shots. The packed plan's is
    its shot noise alone, without the differences between its tiles. The errors are found on the
    best ``tiles``: with one, no coherent error averages out.
    """
    network, few = model.network, images[:: math.ceil(len(images) / sample)]
    whole = get_backend("fake_kingston", plan="fitted")
    price, _, (layer,) = quote_pass(network, images, whole, trained=True)
    packed_seconds = whole.packed_seconds(model.circuit, sum(f.design.distinct for f in layer.fits))

    def logits(backend):
        with placed_for(network, images, backend):
            return model.logits(few)

    fitted = get_backend("fake_kingston", plan="fitted", max_tiles=tiles, **DEVICE)
    truth = logits(mean_over_tiles(fitted, model.circuit))
    bias = rms(logits(fitted.rehearsal(draws_shots=False)) - truth)
    # The design does not depend on the device, so each draw only measures its rows again.
    weights, drawn = quantum_layers(network)[0].weight.detach().double(), []
    pairs = zip(layer.fits, weights, strict=True)
    rows = [
        model.circuit.angles(torch.from_numpy(fit.design.windows).T[None], own[None, :, None])[0].T
        for fit, own in pairs
    ]
    with placed(network, StandIn(at_measured_weights(layer))):
        for _ in range(draws):
            means, _ = fitted.measure(model.circuit, torch.cat(rows).numpy(), layer.shots)
            for fit, own in zip(layer.fits, rows, strict=True):
                fit.means, means = means[: len(own)], means[len(own) :]
            drawn.append(model.logits(few))
    error = rms(torch.stack(drawn) - truth)
    packed = fitted.rehearsal(plan="packed")
    noise = torch.stack([logits(packed) for _ in range(draws)]).var(0).mean().sqrt().item()
    rank = max(fit.design.rank or 0 for fit in layer.fits) or "-"
    counts = price.rows, layer.shots, price.qpu_seconds, packed_seconds
    print_row(name, str(rank), *(f"{count:,}" for count in counts), error, bias, noise)


def encodings(folder):
    print_header("Filter", *TITLES)
    names = "rx", "higher_order", "amplitude", "threshold"
    for encoding, layers in itertools.product(names, (1, 3, 5)):
        name, settings = f"{encoding}, {layers}", {"encoding": encoding, "layers": layers}
        model, data = trained(folder, name, dataset="breastmnist", epochs=10, **settings)
        compare(name, model, data.test.images)


def models(folder):
    print_header("Model", *TITLES)
    model, data = trained(folder, "hybrid", dataset="breastmnist", model="hybrid", epochs=10)
    compare("hybrid", model, data.test.images)
    model, data = trained(folder, "pneumonia", dataset="pneumoniamnist", epochs=3, layers=2)
    compare("PneumoniaMNIST", model, data.test.images)
    model, data = trained(folder, "digits", dataset="digits", encoding="higher_order", layers=3)
    compare("digits", model, data.test.images, sample=60)
    model, data = trained(folder, "3x3", dataset="breastmnist", kernel_size=3, epochs=10)
    compare("3×3", model, data.test.images, sample=2)
    settings = {"model": "matic3d", "epochs": 3, "batch_size": 16, "learning_rate": 0.003}
    model, data = trained(folder, "3d", dataset="vesselmnist3d", **settings)
    compare("matic3d", model, data.test.images, sample=8)


def white_noise(_):
    print_header("Filter", "Rank", "Rows", "Features' error", "Allowed")
    images = 2 * torch.rand(40, 1, 28, 28, generator=torch.Generator().manual_seed(0)) - 1
    for encoding, layers in itertools.product(("rx", "higher_order", "amplitude"), (1, 2, 3, 5)):
        scale = {} if encoding == "amplitude" else {"scale": 4 * np.pi}
        circuit = reuploading_circuit(4, encoding=encoding, layers=layers, **scale)
        backend = get_backend("fake_kingston", plan="fitted", max_tiles=1, **DEVICE)
        torch.manual_seed(0)
        layer = QuantumConv2d(
            1, circuit.num_outputs, 2, 2, circuit=circuit, backend=backend, trainable=False
        )
        name = f"{encoding}, {layers}"
        try:
            with backend.recording() as recording:
                fitted = layer(images)
        except FitError as refusal:
            print_row(name, "-", str(backend.usage.rows), str(refusal).partition(", so")[0], "-")
            continue
        ((fit,), shots), layer.backend = recording.layers[0], mean_over_tiles(backend, circuit)
        record = fit.check(backend.goal, shots)
        error = rms(fitted - layer(images))
        print_row(name, str(record.rank), str(backend.usage.rows), error, record.allowed_error)


def epochs_of_seed(seed):
    settings = {"backend": "fake_kingston", "plan": "fitted", "encoding": "higher_order"}
    settings |= {"layers": 3, "epochs": 15, "device_epochs": 5, "hidden_errors": 1}
    job = load_job(**settings, seed=seed, hidden_seed=seed)
    setup, backend = Setup.of(job, load_dataset(job)), job.make_backend()
    model, test = setup.build(backend.local()), setup.data.test
    network, local = model.network, backend.local(setup.circuit)

    def loss_on(device):
        with placed_for(network, test.images, device):
            return cross_entropy(model.logits(test.images), test.labels).item()

    def train(trainer, count):
        for _ in range(count):
            trainer.run_epoch()

    with placed(network, local):
        trainer = Trainer(network, **setup.trainer_arguments)
        train(trainer, 10)
        history, last = list(trainer.history), copy.deepcopy(network.state_dict())
        trainer.restore_best()
        best, losses = copy.deepcopy(network.state_dict()), [loss_on(local), loss_on(backend)]
        network.load_state_dict(last)
        train(trainer, 5)
        trainer.restore_best()
        losses.append(loss_on(backend))
    network.load_state_dict(best)
    with backend.recording() as answers:
        with device_trainer(network, setup, history, backend) as trainer:
            train(trainer, 5)
            trainer.restore_best()
        losses.append(loss_on(backend))
    print_row(str(seed), *losses, str(backend.target.bill(answers)["estimated_seconds"]))
    return losses


def epochs(_):
    """Test losses on the digits. Both continuations start from the same ten local epochs."""
    titles = "Simulated", "On the device", "5 more local epochs", "5 device epochs", "QPU seconds"
    print_header("Seed", *titles)
    rows = [epochs_of_seed(seed) for seed in range(5)]
    simulated, device, longer, adapted = means = np.mean(rows, axis=0)
    print_row("Mean", *means.tolist(), "")
    print(f"Won back: {(device - adapted) / (device - simulated):.0%} by device epochs, ", end="")
    print(f"{(device - longer) / (device - simulated):.0%} by local ones")


def mitigation(folder):
    """Five higher-order uploads: each remedy's price, and its error on the best tile."""
    settings = {"encoding": "higher_order", "layers": 5, "epochs": 10}
    model, data = trained(folder, "mitigation", dataset="breastmnist", **settings)
    images, (layer,) = data.test.images, quantum_layers(model.network)
    few = images[::80]
    with torch.no_grad():
        ideal = layer(few)
    titles = "Calibrated errors", "With hidden ones", "QPU seconds"
    print_header("Option", *titles)
    remedies = [
        {"mitigation": False},
        {},
        {"twirling": "gates"},
        {"twirling": "all"},
        {"decoupling": "XX"},
        {"fractional_gates": True},
        {"zne": (1, 3)},
        {"zne": (1, 3, 5)},
        {"zne": (1, 3), "twirling": "all"},
        {"repetition_delay": 100e-6},
    ]
    for options in remedies:
        errors = []
        for hidden in None, 1:
            backend = get_backend("fake_kingston", max_tiles=1, hidden_errors=hidden, **options)
            with placed(layer, mean_over_tiles(backend, layer.circuit)), torch.no_grad():
                errors.append(rms(layer(few) - ideal))
        backend = get_backend("fake_kingston", plan="fitted", fit_error=0.02, **options)
        price = quote_pass(model.network, images, backend, trained=False).price
        print_row(str(options), *errors, str(price.qpu_seconds))


PARTS = {part.__name__: part for part in (encodings, models, white_noise, epochs, mitigation)}

if __name__ == "__main__":
    print_versions("qiskit-ibm-runtime")
    figures.save_figure = lambda *_: None  # they take longer than a small run
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
