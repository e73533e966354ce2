from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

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
