"""Files of each format version, as that version wrote them. They are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import load_job, load_model, load_run, load_sweep
from qiskit_qccnn.workflows import run, sweep

STORED = Path(__file__).parent / "format_1"
SIZES = {"train_size": 40, "val_size": 20, "test_size": 10, "epochs": 3}


@pytest.mark.parametrize("record", sorted(STORED.rglob("run.json")), ids=lambda p: p.parent.name)
def test_a_run_folder_opens_and_its_model_gives_its_logits(record):
    result, model = load_run(record.parent), load_model(record.parent / "model.safetensors")
    assert (len(result.history), result.test.count) == (3, 10)
    assert model.task.classes == tuple("0123456789")
    images = load_dataset(load_job(None, **result.settings)).test.images
    table = record.parent / "test_predictions.csv"
    saved = np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(-10, 0))
    np.testing.assert_allclose(model.logits(images), saved, atol=1e-5)


def test_a_checkpoint_resumes():
    seen, folder = [], shutil.copytree(STORED / "unfinished", "unfinished")
    result = run(out=folder, encoding="amplitude", layers=2, on_epoch=seen.append, **SIZES)
    assert len(seen) == 1
    for epoch, stored in zip(result.history, load_run(STORED / "run").history, strict=True):
        assert epoch._replace(val_auc=None) == pytest.approx(stored, abs=1e-4)


def test_a_sweep_opens_and_needs_no_run_again():
    model, twin = load_sweep(STORED / "sweep").variants
    assert (model.controls, len(model.runs), len(twin.runs)) == ({"classical": twin.label}, 1, 1)
    sizes, settings = [], {"encoding": "higher_order", "controls": ["classical"], **SIZES}
    sweep(out=STORED / "sweep", dry_run=True, on_checked=sizes.append, **settings)
    assert sizes[0].missing == 0
