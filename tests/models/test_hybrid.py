"""The hybrid model, its twins and its backbones."""

import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from sklearn.metrics.pairwise import rbf_kernel

from qiskit_qccnn import reuploading_circuit, workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import load_job, load_model
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.models import Architecture, build_network
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.random_features import RandomFeatures

SMALL = {"train_size": 20, "val_size": 10, "test_size": 10, "epochs": 2}
BACKBONE = SMALL | {"backbone": "test_resnet", "backbone_weights": "own.safetensors", "size": 32}


@pytest.mark.parametrize(
    "shape", [(1, 8, 8), (3, 28, 28), (1, 33, 70), (3, 224, 224), (1, 28, 28, 28), (2, 5, 16, 16)]
)
def test_it_and_its_twins_take_any_shape_with_few_weights(shape):
    features = set()
    for twin in {}, {"classical": True}, {"classical": True, "random_features": True}:
        architecture = Architecture(model="hybrid", input_shape=shape, outputs=3, filters=4, **twin)
        network = build_network(architecture, reuploading_circuit(4, encoding="ry", layers=2))
        assert network(torch.rand(2, *shape)).shape == (2, 3)
        assert sum(weights.numel() for weights in network.parameters()) < 110_000
        features.add(network.features(torch.rand(2, *shape)).shape)
    assert len(features) == 1


def test_it_learns_the_digits():
    assert workflows.run(model="hybrid", epochs=4, augment=False).test_accuracy > 0.9


@pytest.mark.parametrize(
    ("settings", "epochs"), [({}, 38), ({"train_size": 20}, 200), ({"epochs": 3}, 3)]
)
def test_a_small_dataset_gets_more_epochs_unless_they_are_given(settings, epochs):
    job = load_job(model="hybrid", **settings)
    assert Setup.of(job, load_dataset(job)).job.epochs == epochs


def test_random_features_approximate_the_gaussian_kernel():
    windows = torch.randn(6, 4)
    features = RandomFeatures(4, 40_000)(windows)
    kernel = 2 * features @ features.T / 40_000
    assert np.allclose(kernel, rbf_kernel(windows), atol=0.025)  # That is five standard errors.


@pytest.mark.parametrize("model", ["hybrid", "qccnn", "kulkarni"])
def test_random_features_stay_fixed_and_are_saved(model):
    job = load_job(model=model, random_features=True, **SMALL)
    data = load_dataset(job)
    before = Setup.of(job, data).build("torch").network.features
    run = workflows.run(job)
    trained = load_model(run.folder)
    assert not run.quantum
    assert torch.equal(trained.network.features.weight, before.weight)
    assert torch.allclose(
        trained.logits(data.test.images), run.predictions().predictions.logits.float(), atol=1e-5
    )


@pytest.fixture
def pretrained():
    """A small backbone with random weights and statistics, saved as a download would be."""
    network = timm.create_model("test_resnet")
    network(torch.rand(4, 3, 32, 32))
    save_file(network.state_dict(), "own.safetensors")
    return network.eval()


@pytest.mark.parametrize("augment", [False, True])
def test_a_frozen_backbone_gives_timms_features_after_training(pretrained, augment, tmp_path):
    run = workflows.run(colour=True, augment=augment, **BACKBONE)
    (tmp_path / "own.safetensors").unlink()
    images, config = torch.rand(3, 3, 32, 32), pretrained.pretrained_cfg
    mean, deviation = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    pretrained.reset_classifier(0)
    expected = pretrained((images - mean) / deviation)
    assert torch.allclose(load_model(run.folder).network.backbone(images), expected, atol=1e-6)
    assert b"own.safetensors" not in (run.folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("classes", [0, 2])
def test_weights_may_have_another_head_or_none(classes):
    network = timm.create_model("test_resnet", num_classes=classes)
    save_file(network.state_dict(), "own.safetensors")
    backbone = Backbone("test_resnet", (3, 32, 32), fine_tune=False)
    backbone.load_pretrained("own.safetensors")
    assert torch.equal(backbone.body.layer4[0].conv1.weight, network.layer4[0].conv1.weight)


@pytest.mark.parametrize("is_deeper", [False, True])
def test_the_weights_of_a_deeper_or_a_shallower_network_are_refused(is_deeper):
    weights = timm.create_model("test_resnet").state_dict()
    last = weights.pop("layer4.0.conv1.weight")
    if is_deeper:
        weights |= {"layer4.0.conv1.weight": last, "layer4.1.conv1.weight": last.clone()}
    save_file(weights, "own.safetensors")
    with pytest.raises(InputError, match="or has other layers"):
        Backbone("test_resnet", (1, 32, 32), fine_tune=False).load_pretrained("own.safetensors")


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_sweep_shares_only_a_frozen_backbones_features(pretrained, monkeypatch, fine_tune):
    evaluated, features = [], Backbone._features

    def counting(backbone, images):
        evaluated.append(len(images))
        return features(backbone, images)

    monkeypatch.setattr(Backbone, "_features", counting)
    settings = BACKBONE | {"fine_tune": fine_tune, "epochs": 1}
    [variant] = workflows.sweep(seeds=2, workers=1, **settings).variants
    # Each run evaluates the validation split twice and the test split once.
    assert evaluated.count(10) == (6 if fine_tune else 2)
    with one_thread():
        alone = workflows.run(seed=1, **settings)
    assert alone.history == variant.runs[1].history
    logits = [run.predictions().predictions.logits for run in (alone, variant.runs[1])]
    assert torch.equal(*logits)


@pytest.mark.parametrize("classical", [False, True])
def test_a_fine_tuned_backbone_changes_and_is_saved(pretrained, classical):
    job = load_job(fine_tune=True, classical=classical, **BACKBONE)
    run = workflows.run(job)
    model = load_model(run.folder)
    assert not torch.equal(model.network.backbone.body.bn1.weight, pretrained.bn1.weight)
    logits = model.logits(load_dataset(job).test.images)
    assert torch.allclose(logits, run.predictions().predictions.logits.float(), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--backbone resnet19", "Unknown backbone 'resnet19'. Did you mean"),
        ("--backbone local-dir:.", "Unknown backbone"),
        ("--backbone test_resnet --backbone-weights absent.pt", "absent.pt do not exist"),
        ("--backbone test_resnet --backbone-weights text.pt", "holds no weights of test_resnet"),
        ("--backbone test_resnet --normalisation standard", "must stay 'unit'"),
        ("--backbone test_resnet --model qccnn", "backbone is not read by the model 'qccnn'"),
        ("--backbone test_resnet --stride 1", "not read by a model with a backbone"),
        ("--model hybrid --fine-tune", "not read by a model without a backbone"),
        ("--backbone timm/test_resnet.r160_in1k", "could not be fetched: no route. Download"),
    ],
)
def test_a_bad_backbone_gets_one_message(command, arguments, message, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    (tmp_path / "text.pt").write_text(json.dumps({}))
    code, _, errors = command("run", "--size", 8, "--train-size", 20, *arguments.split())
    assert (code, errors.count("\n")) == (1, 1)
    assert message in errors
    assert not (tmp_path / "runs").exists()
