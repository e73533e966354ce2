"""A key changes the run or is refused, and a record holds only what was read."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from qiskit_qccnn import reuploading_circuit, workflows
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import Job, Trainer, load_job, load_run
from qiskit_qccnn.experiments.settings import TrainingSettings
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.experiments.unread import CONDITIONAL_KEYS
from qiskit_qccnn.models import MODELS
from qiskit_qccnn.models.backbone import Backbone

SMALL = {"train_size": 20, "val_size": 10, "test_size": 10, "epochs": 1}

QUANTUM_MODELS = [name for name in MODELS if name != "linear"]

OTHER_VALUES = {
    "dataset": ["other.npz"],
    "size": [26],
    "colour": [True],
    "window": ["50,200"],
    "spacing": [2.0],
    "channel_axis": ["first"],
    "pixel_range": ["0,100"],
    "normalisation": ["standard", "unit"],
    "image_folder": ["."],
    "include": ["*T1*"],
    "exclude": ["*T2*"],
    "series": ["T1"],
    "missing_files": ["drop"],
    "label_folder": [1],
    "blank_labels": ["drop"],
    "uncertain_labels": ["drop"],
    "rare_classes": ["drop"],
    "patient_folder": [1],
    "no_patients": [True],
    "split_column": ["part"],
    "split_names": ["a,b,c"],
    "file_column": ["image"],
    "label_column": ["grade"],
    "patient_column": ["visitor"],
    "patient_pattern": ["^.."],
    "positive_class": ["0"],
    "train_size": [4],
    "val_size": [2],
    "test_size": [2],
    "split_seed": [1],
    "folds": [2],
    "fold": [1],
    "keep_test": [True],
    "model": ["linear", "qccnn"],
    "classical": [True, False],
    "random_features": [True],
    "backbone": ["test_resnet"],
    "backbone_weights": ["weights.safetensors"],
    "fine_tune": [True],
    "fit_threshold": [True, False],
    "activation": ["tanh"],
    "width": [0.25],
    "filters": [2],
    "kernel_size": [1],
    "stride": [1],
    "trainable": [False, True],
    "circuit": ["reuploading", "simple_pooling"],
    "encoding": ["ry", "rx"],
    "ansatz": ["strongly", "basic"],
    "layers": [2, 1],
    "ansatz_reps": [2],
    "scale": [0.3],
    "entangled": [False],
    "epochs": [1],
    "batch_size": [3],
    "optimiser": ["sgd", "adam"],
    "learning_rate": [0.1],
    "weight_decay": [0.5],
    "schedule": ["one_cycle", "constant"],
    "class_weights": [True, False],
    "augment": [True, False],
    "flips": [False],
    "patience": [2],
    "best_by": ["loss"],
    "seed": [2],
    "backend": ["aer_simulator"],
    "shots": [64],
    "calibration": [str(Path(__file__).parents[1] / "noise/fixtures/snapshot_format_1.json")],
    "qubits": [(3, 2, 1, 0)],
    "mitigation": [True],
    "gradient": ["spsa"],
    "grid": [True],
    "device": ["cuda:99"],
    "device_epochs": [1],
    "max_gate_error": [0.01],
    "max_readout_error": [0.01],
    "plan": ["fitted"],
    "twirling": ["all"],
    "decoupling": ["XX"],
    "fractional_gates": [True],
    "repetition_delay": [1e-4],
    "zne": ["1,3"],
    "fit_error": [0.01],
    "fit_rank": [40],
    "hidden_errors": [1],
    "hidden_seed": [1],
}
"""For each key, values of which the first that a job does not have is tried."""

SHAPES = {
    "hybrid": {"width": 0.125},
    "matic3d": {"size": 24, "dataset": "volumes.npz"},
    "kulkarni": {"width": 0.125},
    "melanoma": {"width": 0.125, "size": 24, "kernel_size": 2, "stride": 2},
    "qcnn": {"size": 2},
}
"""What keeps each model small."""


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("keys"), np.random.default_rng(0)
    for name, shape in ("images", (8, 8)), ("other", (8, 8)), ("volumes", (6, 6, 6)):
        images = rng.integers(256, size=(20, *shape), dtype=np.uint8)
        owners = np.arange(20) // 2
        np.savez(folder / f"{name}.npz", images=images, labels=owners % 2, patient=owners)
    return folder


class Observed:
    """What a job does, found in stages so that only those needed to tell two jobs apart are run."""

    load = staticmethod(functools.cache(load_dataset))

    def __init__(self, job):
        self.job, self.backend = job, job.make_backend()
        self.setup = Setup.of(job, self.load(DataSettings.among(dict(job))))
        self.model = self.setup.build(self.backend)
        # Kulkarni's two ReLU units are often dead from the start, which would hide the filter.
        for layer in self.model.network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.bias.data += 0.4

    @functools.cached_property
    def data(self):
        data = self.setup.data
        return data.task, data.origins, data.train.images.numpy().tobytes()

    @functools.cached_property
    def untrained(self):
        with seeded(self.model.network, 0):
            logits = self.model.logits(self.setup.data.test.images[:1])
        return logits.tolist(), self.backend.usage.jobs

    @functools.cached_property
    def trained(self):
        trainer = Trainer(self.model.network, **self.setup.trainer_arguments)
        seen = []  # Threshold encoding can hide a change to the images from the weights.
        self.model.network[0].register_forward_pre_hook(lambda _, own: seen.append(own[0].sum()))
        trainer.run_epoch()
        if self.job.model == "qcnn":  # Its few weights can move alike in Adam's first step.
            trainer.run_epoch()
        weights = torch.cat([t.flatten() for t in self.model.network.state_dict().values()])
        return weights.tolist(), seen, self.backend.usage.jobs

    def differs_from(self, other):
        stages = "data", "untrained", "trained"
        return any(getattr(self, stage) != getattr(other, stage) for stage in stages)


TESTED_APART = {"epochs", "best_by", "patience", "rare_classes"}
"""Whatever the model, they show only over many epochs or on data that are otherwise refused."""


@pytest.mark.parametrize(
    ("model", "circuit", "classical"),
    [("linear", None, None)]
    + [(model, circuit, False) for model in QUANTUM_MODELS for circuit in CIRCUITS]
    + [(model, None, True) for model in QUANTUM_MODELS],
)
def test_every_key_changes_the_run_or_is_refused(model, circuit, classical, datasets, monkeypatch):
    assert OTHER_VALUES.keys() == Job.model_fields.keys()
    monkeypatch.chdir(datasets)
    monkeypatch.setattr(Backbone, "load_pretrained", lambda *_: None)
    # With this seed, the random circuit has gates on two qubits at every width.
    base = {"dataset": "images.npz", "seed": 3, "train_size": 7, **SHAPES.get(model, {})}
    base |= {"model": model, "circuit": circuit, "classical": classical}
    try:
        before = Observed(load_job(**base))
    except ValueError:
        assert model == "qcnn"  # It needs a circuit with an output for each class.
        return
    keys, idle = OTHER_VALUES.keys() - TESTED_APART, []
    if circuit not in (None, "reuploading"):  # What a circuit cannot touch is tried with one.
        keys -= DataSettings.model_fields.keys() | TrainingSettings.model_fields.keys()
    for key in sorted(keys):
        value = next(value for value in OTHER_VALUES[key] if value != getattr(before.job, key))
        try:
            after = Observed(load_job(**base | {key: value}))
        except ValueError:
            continue
        if after.job.record()[key] is None:
            assert classical, f"{key} was dropped, though the run is no control"
        elif not after.differs_from(before):
            idle.append(key)
    assert not idle


def test_the_epochs_and_the_choice_among_them_change_the_run():
    restless = SMALL | {"model": "linear", "learning_rate": 5}
    last, best = (
        workflows.run(**restless | {"epochs": 6, "best_by": by}) for by in ("last", "loss")
    )
    assert best.best_epoch < last.best_epoch == len(last.history) == 6


def test_the_policy_on_rare_classes_changes_the_run(rng):
    np.savez("rare.npz", images=rng.normal(size=(21, 4, 4)), labels=[0, 1] * 10 + [2])
    with pytest.raises(ValueError, match="rare_classes"):
        workflows.run(dataset="rare.npz")
    assert workflows.run(dataset="rare.npz", rare_classes="drop", epochs=1).task.binary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--circuit pooling --layers 3", "layers is not read by the circuit 'pooling'"),
        ("--model melanoma --encoding rx", "encoding is not read by the circuit 'pooling'"),
        ("--model qcnn --filters 4 --stride 1", "filters and stride are not read by the model"),
        ("--width 2", "width is not read by the model 'qccnn'"),
        ("--width 2 --classical", "width is not read by the model 'qccnn'"),
        ("--encoding amplitude --scale 2", "scale is not read by the encoding 'amplitude'"),
        ("--ansatz-reps 0 --ansatz strongly", "ansatz is not read"),
        ("--model kulkarni --activation tanh", "only by its classical twin"),
        ("--model linear --shots 8", "shots is not read by the model 'linear'"),
        ("--frozen --gradient spsa", "gradient is not read"),
        ("--circuit own.py --layers 2", "layers is not read by a circuit of your own"),
        ("--circuit pooling --layers 3 --seeds 2 --controls linear", "layers is not read"),
        ("idle.toml", "layers is not read"),
        ("idle.toml --epochs 1", "layers is not read"),
        ("swept.toml", "layers is not read"),
        ("swept.toml --seeds 2", "layers is not read"),
    ],
)
def test_a_key_that_nothing_reads_is_refused(command, arguments, message):
    Path("idle.toml").write_text('circuit = "pooling"\nlayers = 3')
    Path("swept.toml").write_text('circuit = "pooling"\n[sweep]\nlayers = [1, 3]')
    code, _, errors = command("run", *arguments.split())
    assert (code, message in errors) == (1, True)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"classical": True, "sweep": {"layers": [1, 2]}},
        {"variants": [{"circuit": "pooling", "layers": 2}, {}]},
        {"model": "kulkarni", "controls": ["classical"], "sweep": {"activation": ["relu", "tanh"]}},
        {"model": "kulkarni", "controls": ["bounded"], "activation": "tanh"},
    ],
)
def test_a_sweep_refuses_a_key_that_makes_no_difference_to_its_rows(settings):
    with pytest.raises(ValueError, match="is not read"):
        workflows.sweep(dry_run=True, **settings)


def test_a_row_is_named_by_the_keys_that_it_reads():
    lists = {"circuit": ["reuploading", "pooling"], "layers": [2, 3]}
    controls = ["classical", "linear"]
    study = workflows.sweep(sweep=lists, controls=controls, shots=8, workers=1, **SMALL)
    records = {variant.label: variant.runs[0].settings for variant in study.variants}
    assert {label: (own["layers"], own["shots"]) for label, own in records.items()} == {
        "circuit=reuploading, layers=2": (2, 8),
        "circuit=reuploading, layers=3": (3, 8),
        "circuit=pooling": (None, 8),
        "classical: circuit=reuploading": (None, None),
        "classical: circuit=pooling": (None, None),
        "linear": (None, None),
    }


def test_a_flag_may_make_the_job_files_own_keys_needless(command):
    flags = [word for key, value in SMALL.items() for word in (f"--{key.replace('_', '-')}", value)]
    code, output, errors = command("run", "digits", "--circuit", "pooling", "--json", *flags)
    settings = json.loads(output)["settings"]
    assert (code, settings["encoding"], settings["layers"]) == (0, None, None)
    assert "no use for encoding and layers" in errors
    sizes, flags = [], {"dataset": "digits", "circuit": "pooling", "controls": "none"}
    workflows.sweep("monnet_breastmnist", dry_run=True, on_checked=sizes.append, **flags)
    assert sizes[0].variants == 1


@pytest.mark.parametrize(
    "settings", [{"circuit": "pooling"}, {"model": "linear"}, {"classical": True}]
)
def test_a_record_or_a_whole_job_repeats_its_run(settings):
    first = workflows.run(**settings, **SMALL)
    for whole in load_run(first.folder).settings, load_job(**settings, **SMALL).model_dump():
        assert workflows.run(**whole).history == first.history
        with pytest.raises(ValueError, match="width is not read"):
            load_job(**whole | {"width": 2})


def test_a_circuit_object_refuses_the_keys_of_built_in_circuits():
    for settings in {"layers": 2}, {"model": "linear"}:
        with pytest.raises(ValueError, match="is not read"):
            workflows.run(circuit=reuploading_circuit(4), **settings)


def test_an_own_model_refuses_the_keys_that_it_ignores():
    Path("own.py").write_text(
        "from torch import nn\n"
        "def model(architecture, circuit, backend):\n"
        "    layer = architecture.convolution(1, circuit, backend)\n"
        "    return nn.Sequential(layer, nn.Flatten(), nn.LazyLinear(10))\n"
    )
    assert workflows.run(model="own.py", filters=2, stride=3, **SMALL).settings["filters"] == 2
    with pytest.raises(ValueError, match=r"width is not read by the model own\.py"):
        workflows.run(model="own.py", width=2, **SMALL)


def test_an_own_model_with_its_own_filter_records_none_of_the_jobs():
    Path("own.py").write_text(
        "from torch import nn\n"
        "from qiskit_qccnn import QuantumConv2d, reuploading_circuit\n"
        "def model(*_):\n"
        "    layer = QuantumConv2d(1, 4, 2, 2, circuit=reuploading_circuit(4, encoding='ry'))\n"
        "    return nn.Sequential(layer, nn.Flatten(), nn.Linear(64, 10))\n"
    )
    first = workflows.run(model="own.py", **SMALL)
    assert first.settings["circuit"] is first.settings["encoding"] is None
    assert workflows.run(**first.settings).history == first.history


@pytest.mark.parametrize("name", [None, "breastmnist"])
@pytest.mark.parametrize(
    "settings",
    [{"backend": "fake_kingston"}, {"model": "melanoma"}, {"circuit": "random"}, {"dataset": "x"}],
)
def test_a_job_object_takes_overrides_as_its_source_does(name, settings):
    assert dict(load_job(load_job(name), **settings)) == dict(load_job(name, **settings))


def test_a_run_from_a_job_object_gets_the_presets_of_its_overrides():
    small = SMALL | {"size": 12, "width": 0.05}
    settings = workflows.run(Job(), model="melanoma", **small).settings
    assert [settings[key] for key in ("circuit", "kernel_size", "stride")] == ["pooling", 3, 1]
    tested = workflows.run(load_job(), backend="fake_manila", **SMALL | {"test_size": 1})
    assert tested.settings["mitigation"]
    assert json.loads((tested.folder / "hardware.json").read_text())["mitigation"]


def test_a_classical_model_needs_no_circuit_that_it_does_not_use():
    study = workflows.sweep("cong", dataset="digits", seeds=1, workers=1, **SMALL)
    assert (len(study.runs), study.missing) == (3, 0)
    twin = workflows.run(model="qcnn", classical=True, size=28, **SMALL)
    assert not any(twin.settings[key] for key in CONDITIONAL_KEYS - {"classical"})


@pytest.mark.parametrize("settings", [{"encoding": "threshold"}, {"circuit": "random"}])
def test_threshold_encoding_tells_unit_pixels_apart(settings):
    circuit = load_job(normalisation="unit", **settings).make_circuit(4)
    bits = circuit.pixel_map(torch.tensor([[0.0], [0.4], [0.6], [1]]))
    assert bits.flatten().tolist() == [0, 0, 1, 1]
