import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from qiskit_qccnn import workflows
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import load_model

pytestmark = pytest.mark.usefixtures("undrawn", "unpriced")


def test_the_page_of_a_trained_model(command, read_page, rng):
    run = workflows.run(encoding="ry", ansatz="strongly", epochs=1, learning_rate=0.05, seed=3)
    code, out, _ = command("analyze", run.folder, "--json")
    found = json.loads(out)
    page = read_page(Path(found["page"]))
    assert code == 0
    assert "Did it need a quantum computer?" in page.text
    assert {"response", "windows", "gradients"} <= page.names("figures")

    model, windows = load_model(run.folder), rng.uniform(-1, 1, (9, 4))
    expected = model.network.features(torch.tensor(windows).view(9, 1, 2, 2)).detach().flatten(1)
    with open(page.path.parent / "tables/formulas.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for channel, own in enumerate(expected.T):
        names = vars(np) | {f"x{k}": column for k, column in enumerate(windows.T)}
        exec("\n".join(row["Formula"] for row in rows if row["Channel"] == str(channel)), names)
        np.testing.assert_allclose(names["y"], own, atol=1e-6)

    stand_in = found["learned"]["stand_in"]
    assert stand_in["quantum_size"] == 12
    assert f"{stand_in['chosen']['size']} coefficients" in page.text
    assert stand_in["chosen"]["test"] > 0.97
    assert min(found["learned"]["correlations"]) < 0.999


@pytest.mark.parametrize("model", ["qccnn", "matic3d"])
def test_a_frozen_filter_is_the_same_before_and_after(model, rng):
    shape = (28, 28, 28) if model == "matic3d" else (6, 6)
    arrays = {}
    for split in "train", "val", "test":
        arrays[f"{split}_images"] = rng.integers(256, size=(12, *shape), dtype=np.uint8)
        arrays[f"{split}_labels"] = np.arange(12) % 2
    arrays["test_images"][0] = arrays["train_images"][0]
    np.savez("own.npz", **arrays)
    run = workflows.run(dataset="own.npz", model=model, trainable=False, epochs=1, seed=5)
    learned = workflows.analyze(run.folder, max_seconds=0.2).learned
    np.testing.assert_array_equal(learned.change.before, learned.change.after)
    assert learned.extremes.windows.shape[2] == 1  # only means of the user's own images
    assert "flatters" in learned.replacement.caveat
    if model == "qccnn":
        assert workflows.analyze(run.folder, images=True).learned.extremes.windows.shape[2] == 6


def test_the_test_images_do_not_choose_the_stand_in(monkeypatch):
    run, given = workflows.run(epochs=1), []

    def stop(network, *images, **_):
        given.extend(images)
        raise KeyboardInterrupt

    monkeypatch.setattr("qiskit_qccnn.workflows.learning.classical_stand_in", stop)
    with pytest.raises(KeyboardInterrupt):
        workflows.analyze(run.folder)
    data = load_dataset("digits")
    training, validation = given
    assert torch.equal(validation, data.val.images)
    assert (torch.cdist(training.flatten(1), data.train.images.flatten(1)).amin(1) < 0.01).all()


def test_a_model_file_alone_gets_its_formula(command):
    shutil.copy(
        workflows.run(epochs=1, train_size=20).folder / "model.safetensors", "m.safetensors"
    )
    code, out, _ = command("analyze", "m.safetensors")
    assert code == 0
    assert "Channel 3 ≈ " in out
    assert "Skipped stand_in: That takes the run's folder" in out
