"""Models that were trained with the first reader, and the logits that it gave them.

The release that had that reader wrote the files in ``reader_1``. They are never made again.
"""

import json
from pathlib import Path

import pytest
from data.reader_1.inputs import write_inputs, write_training_sets
from numpy.testing import assert_allclose

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset, load_images
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.classifier import load_tensors

STORED = Path(__file__).parent / "reader_1"
LOGITS = json.loads((STORED / "logits.json").read_text())

PICTURES = {"grey.png", "colour.png", "white_is_zero_8.tif", "8_bits.dcm", "colour.dcm"}
SLICES = {"ct.dcm", "float.tif", "flat.nii"}
STILL_TAKEN = {
    "grey": PICTURES | {"16_bits.png", "8_bits_one.dcm"},
    "grey_window": PICTURES | {"8_bits_window.dcm"},
    "ct": SLICES,
    "ct_window": SLICES | {"ct_padded.dcm", "mr_rescaled.dcm", "table.dcm"},
    "volumes": {"series", "volume.nii"},
    "volumes_window": {"series", "volume.nii", "series_padded"},
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("reader_1") / "inputs")


@pytest.mark.parametrize("name", LOGITS)
def test_a_file_gives_the_logits_that_it_gave_or_is_refused_with_the_way_on(inputs, name):
    model, refusals = load_model(STORED / f"{name}.safetensors"), {}
    for file, logits in LOGITS[name].items():
        try:
            images = load_images(inputs[file], model.preprocessing)[1]
        except InputError as error:
            refusals[file] = str(error)
        else:
            assert_allclose(model.logits(images)[0], logits, atol=1e-5, err_msg=file)
    assert LOGITS[name].keys() - refusals.keys() == STILL_TAKEN[name]
    for file, message in refusals.items():
        assert file in message
        assert (
            "`pixel_range" if file == "12_bits.png" and name == "grey" else "Train it"
        ) in message


def test_the_range_of_its_bits_gives_an_x_ray_its_former_pixels(inputs):
    model, settings = load_model(STORED / "grey.safetensors"), DataSettings(pixel_range="0,4095")
    images = load_images(inputs["x_ray.dcm"], model.preprocessing, settings=settings)[1]
    assert_allclose(model.logits(images)[0], LOGITS["grey"]["x_ray.dcm"], atol=1e-5)
    with pytest.raises(InputError, match="WhiteIsZero"):
        load_images(inputs["white_is_zero_16.tif"], model.preprocessing, settings=settings)


def test_the_steps_that_a_runs_key_hashes_are_those_that_were_stored():
    for name, settings in write_training_sets().items():
        stored = load_tensors(STORED / f"{name}.safetensors", "model file", 1)[1]["preprocessing"]
        steps = load_dataset(DataSettings(size=4, **settings)).preprocessing
        found = steps.model_dump(mode="json", exclude={"centre", "spread", "reader", "trained_on"})
        del stored["centre"], stored["spread"]
        assert list(found.items()) == list(stored.items())


def test_a_model_that_is_saved_again_keeps_its_reader(inputs):
    load_model(STORED / "grey.safetensors").save("again.safetensors")
    with pytest.raises(InputError, match="Train it again"):
        load_images(inputs["x_ray.dcm"], load_model("again.safetensors").preprocessing)
