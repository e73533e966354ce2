"""Whether a stored run can be used as it is, or has to be trained again."""

from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.experiments.classifier import FORMAT_VERSION as MODEL_FORMAT
from qiskit_qccnn.experiments.classifier import load_tensors
from qiskit_qccnn.experiments.run_folder import Run, load_run


def whole_run(folder: Path) -> Run | None:
    """The run in this folder, if it has finished and all its files are whole."""
    try:
        run = load_run(folder)
        for part in run.parts():
            load_tensors(part.folder / "model.safetensors", "model file", MODEL_FORMAT)
        table = (folder / "test_predictions.csv").read_bytes()
    except InputError, OSError:
        return None
    return run if table.endswith(b"\n") and table.count(b"\n") > run.test.count else None


def sound_run(folder: Path) -> Run | None:
    """The same after a slower check, which reads every prediction."""
    if not (run := whole_run(folder)):
        return None
    try:
        for split in ["test", "val"] if run.patients_digest else ["test"]:
            run.predictions(split)
    except InputError, OSError:
        return None
    return run
