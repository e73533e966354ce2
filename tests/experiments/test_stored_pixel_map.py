"""A model whose filter has a pixel map of the user's own."""

import json
from pathlib import Path

import pytest
import torch

from qiskit_qccnn import InputError, reuploading_circuit, workflows
from qiskit_qccnn.circuits import Amplitudes, Threshold
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.sources import load_ansatz, load_encoding
from qiskit_qccnn.experiments.stored_pixel_map import StoredPixelMap

CODE = """
from pathlib import Path
from qiskit_qccnn.circuits import Encoding, Threshold
from qiskit_qccnn.circuits.encodings import ENCODINGS

Path("ran").touch()

class Soft(Threshold):
    def __call__(self, windows):
        return (windows - self.threshold).tanh()

encoding = Encoding(ENCODINGS["ry"].gates, pixel_map=Soft, reads_threshold=True)
"""


def soft_filter():
    Path("soft.py").write_text(CODE)
    return reuploading_circuit(4, encoding=load_encoding("soft.py"), threshold=0.3)


def test_it_opens_only_with_the_code_that_the_user_names():
    circuit = soft_filter()
    folder = workflows.run(circuit=circuit, epochs=1, train_size=20).folder
    Path("ran").unlink()
    with pytest.raises(InputError, match="file that defines Soft as `model_code`"):
        load_model(folder)
    by_class = load_model(folder, pixel_map_class=type(circuit.pixel_map))
    assert not Path("ran").exists()
    by_file, images = load_model(folder, model_code="soft.py"), torch.rand(3, 1, 8, 8)
    assert by_file.circuit.pixel_map.threshold == 0.3
    assert torch.equal(by_file.logits(images), by_class.logits(images))
    Path("soft.py").write_text(CODE.replace("tanh", "sin"))
    with pytest.raises(InputError, match="not trained with Soft as it is now"):
        load_model(folder, model_code="soft.py")


@pytest.mark.parametrize("name", ["Path", "encoding"])
def test_a_model_file_can_pick_only_a_pixel_map_from_that_code(name):
    stored = StoredPixelMap.of(soft_filter().pixel_map).model_copy(update={"name": name})
    with pytest.raises(InputError, match="not the class of a pixel map"):
        stored.build("soft.py")


@pytest.mark.parametrize(
    ("step", "name", "threshold"),
    [(Threshold(4, 0.5), "threshold", 0.5), (Amplitudes(4), "amplitudes", 0.0)],
)
def test_built_in_steps_keep_their_stored_form(step, name, threshold):
    text = StoredPixelMap.of(step).model_dump_json()
    assert json.loads(text) == {"name": name, "num_pixels": 4, "threshold": threshold}
    assert repr(StoredPixelMap.model_validate_json(text).build(None)) == repr(step)


@pytest.mark.parametrize("settings", [{"num_pixels": 4}, {"num_pixels": torch.tensor(4)}])
def test_settings_that_would_not_make_it_again_are_refused(settings):
    class Forgetful(Threshold):
        def settings(self):
            return settings

    with pytest.raises(InputError, match="cannot hold the pixel_map Forgetful"):
        StoredPixelMap.of(Forgetful(4, 0.5))


def test_plain_functions_from_a_file():
    Path("parts.py").write_text(
        "from qiskit.circuit.library import real_amplitudes as real\n"
        "from qiskit_qccnn.circuits.encodings import higher_order_encoding as pairs\n"
        "def ansatz(num_qubits, index): return real(num_qubits, reps=1)\n"
        "encoding = 3\n"
    )
    parts = {"encoding": load_encoding("parts.py:pairs"), "ansatz": load_ansatz("parts.py")}
    circuit = reuploading_circuit(3, **parts)
    assert (circuit.num_weights, circuit.circuit.count_ops()["rzz"]) == (6, 3)
    with pytest.raises(InputError, match="not an Encoding"):
        load_encoding("parts.py")
