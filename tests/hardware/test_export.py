from pathlib import Path

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from qiskit_qccnn import InputError, QuantumConv2d, export_onnx, get_backend
from qiskit_qccnn.data import load_dataset


def test_export_pays_for_the_nodes_once_and_only_with_a_cap(ibm, command, predict, model, dataset):
    flags = "--backend", "ibm_heron", "--plan", "grid", "--job-seconds", 60
    code, _, errors = command("export", model, *flags)
    assert (code, len(ibm.jobs), Path("model.onnx").exists()) == (1, 0, False)
    assert "--max-qpu-seconds" in errors
    _, measured, _ = predict("--plan", "grid", size=60)
    jobs = len(ibm.jobs)
    code, out, errors = command("export", model, *flags)
    assert (code, len(ibm.jobs)) == (0, jobs), errors
    assert "measured on ibm_heron" in out
    images = load_dataset(dataset).test.images.numpy()
    (logits,) = ReferenceEvaluator("model.onnx").run(None, {"images": images})
    np.testing.assert_allclose(logits, measured["logits"], atol=1e-5)


def test_a_mistake_in_the_call_is_found_before_the_device_is_paid(ibm):
    layer = QuantumConv2d(1, 4, 2, backend=get_backend("ibm_heron", grid=True, max_qpu_seconds=60))
    example = torch.zeros(1, 1, 4, 4)
    with pytest.raises(InputError, match="expects 1 input channels"):
        export_onnx(layer, example[0], "m.onnx")
    with pytest.raises(InputError, match="must be text"):
        export_onnx(layer, example, "m.onnx", metadata={"classes": 2})
    with pytest.raises(IsADirectoryError, match="is a folder"):
        export_onnx(layer, example, ".")
    with pytest.raises(TypeError, match=r"workflows\.export"):
        export_onnx("runs/mine", example, "m.onnx")
    assert not ibm.jobs
