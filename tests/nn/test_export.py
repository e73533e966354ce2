"""Exported files, in ONNX Runtime. It has no wheel for every Python, and these tests then skip."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from qiskit_machine_learning.connectors import TorchConnector
from torch import nn

from qiskit_qccnn import (
    FilterQNN,
    InputError,
    QuantumConv2d,
    QuantumLinear,
    export_onnx,
    get_backend,
    reuploading_circuit,
    workflows,
)
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import load_job, load_model
from qiskit_qccnn.models import Architecture, build_network, window_size
from qiskit_qccnn.models.networks import MODELS

onnxruntime = pytest.importorskip("onnxruntime")


def exported(path, images):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: images.numpy()})[0]


def check(network, path, shape):
    for count in 1, 5:
        images = torch.rand(count, *shape) * 2 - 1
        images[0, :, :2] = 0  # blank windows, which lie on the threshold too
        expected = network.eval()(images).detach()
        np.testing.assert_allclose(exported(path, images), expected, atol=1e-5, rtol=0)


CASES = {
    "qccnn": ((1, 4, 4, 4), {"encoding": "amplitude"}),
    "matic3d": ((1, 28, 28, 28), {}),
    "kulkarni": ((1, 8, 8), {"width": 0.1}),
    "melanoma": ((3, 12, 12), {"width": 0.1, "kernel_size": 2, "circuit": "simple_pooling"}),
    "qcnn": ((1, 2, 2), {}),
    "hybrid": ((1, 8, 8), {}),
    "linear": ((1, 4, 4), {}),
}


@pytest.mark.parametrize("model", MODELS)
def test_each_built_in_model(model):
    shape, settings = CASES[model]
    job = load_job(model=model, **settings)
    fields = job.model_dump(include=set(Architecture.model_fields))
    architecture = Architecture(**fields, input_shape=shape, outputs=2)
    network = build_network(architecture, job.make_circuit(window_size(architecture)))
    export_onnx(network, torch.zeros(1, *shape), "m.onnx")
    assert network.training
    check(network, "m.onnx", shape)


def test_noise_and_a_measured_grid_in_one_network():
    noisy = get_backend("torch", calibration="ibm_brisbane")
    device = get_backend("fake_fez", plan="grid", shots=64, seed=0)
    threshold = reuploading_circuit(2, encoding="threshold")
    network = nn.Sequential(
        QuantumConv2d(1, 2, (1, 2), circuit=threshold, backend=noisy),
        QuantumConv2d(2, 8, (2, 1), padding=1, groups=2, bias=True, backend=device),
    )
    export_onnx(network, torch.zeros(1, 1, 4, 4), "m.onnx")
    device.rng = np.random.default_rng(0)  # the same shots again
    images = torch.rand(3, 1, 4, 4) - 0.5
    with torch.no_grad():
        np.testing.assert_allclose(exported("m.onnx", images), network(images), atol=1e-5)


_WITHOUT_TORCH = """
import json, sys
import numpy as np, onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession("model.onnx")
notes = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
steps = notes["preprocessing"]
grey = Image.open("new.png").convert("L").resize(steps["size"][::-1], Image.BILINEAR)
small = np.array(grey, np.float32)
(logits,) = session.run(None, {"images": (small[None, None] - steps["centre"]) / steps["spread"]})
assert not {"torch", "qiskit"} & set(sys.modules)
print(json.dumps([notes["classes"][logits.argmax()], logits.tolist()]))
"""


def test_the_file_alone_classifies_a_picture(command, rng, tmp_path):
    run = workflows.run(epochs=1, size="6x8", normalisation="standard", fit_threshold=True)
    code, out, _ = command("export", run.folder, "--out", "model.onnx")
    assert code == 0
    assert "without noise" in out
    assert "convert('L') and resize((8, 6), BILINEAR)" in onnx.load("model.onnx").doc_string
    for folder in tmp_path, Path(workflows.__file__).parents[1], Path(torch.__file__).parent:
        assert str(folder).encode() not in Path("model.onnx").read_bytes()
    Image.fromarray(rng.integers(256, size=(20, 30, 3), dtype=np.uint8)).save("new.png")
    name, logits = json.loads(subprocess.check_output([sys.executable, "-c", _WITHOUT_TORCH]))
    expected = workflows.predict(run.folder, "new.png")
    np.testing.assert_allclose(logits, expected.logits, atol=1e-5)
    assert [name] == expected.classes
    code, _, errors = command("export", run.folder)
    assert (code, "nothing was overwritten" in errors) == (1, True)


def test_a_devices_grid_gives_what_predict_gives(command):
    run = workflows.run(epochs=1, train_size=20)
    flags = "--backend", "fake_fez", "--shots", 64, "--seed", 2
    for plan in "packed", "fitted":
        code, _, errors = command("export", run.folder, *flags, "--plan", plan)
        assert (code, "--plan" in errors, Path("model.onnx").exists()) == (1, True, False)
    assert (
        "on fake_fez, with 64 shots" in command("export", run.folder, *flags, "--plan", "grid")[1]
    )
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8), dtype=np.uint8)
    backend = get_backend("fake_fez", shots=64, seed=2, plan="grid")
    expected = workflows.predict(run.folder, pixels, backend=backend).logits
    found = exported("model.onnx", torch.tensor(pixels[:, None]) / 127.5 - 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_run_on_a_grid_exports_as_it_was_measured(command):
    run = workflows.run(
        epochs=1, train_size=20, test_size=10, backend="fake_fez", plan="grid", shots=64
    )
    assert "measured on fake_fez" in workflows.export(run.folder, "m.onnx").description
    images = load_dataset(DataSettings.among(run.settings)).test.images
    tested = run.predictions().predictions.logits
    np.testing.assert_allclose(exported("m.onnx", images), tested, atol=1e-5)
    assert abs(load_model(run.folder).logits(images) - tested).max() > 0.01
    other = workflows.run(epochs=1, train_size=20, seed=1)
    shutil.copy(run.folder / "grid.safetensors", other.folder)
    assert "not measured with the model" in command("export", other.folder)[2]


class Own(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, input):
        return self.function(input)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QuantumLinear(2, 2, backend=get_backend("torch", shots=8)), "QuantumLinear '0'"),
        (lambda: TorchConnector(FilterQNN(reuploading_circuit(2))), "TorchConnector '0'"),
        (lambda: QuantumLinear(3, 3), "expects 3 features"),
        (lambda: nn.Linear(3, 3), r"fails on a batch of the shape \(2, 2\)"),
        (lambda: Own(lambda x: x.igamma(x)), "igamma"),
        (lambda: Own(lambda x: x.reshape(len(x), -1)), "any size"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        export_onnx(nn.Sequential(make()), torch.zeros(1, 2), "m.onnx")
    assert not Path("m.onnx").exists()
