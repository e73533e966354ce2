"""From a model back to the run that trained it, and from a run back to its dataset."""

from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Dataset, DataSettings, load_dataset
from qiskit_qccnn.experiments.run_folder import Run, load_run


def find_run(model: str | Path) -> Run | None:
    """The run that a run folder or a model file belongs to, unless the file has left its folder."""
    path = Path(model)
    folder = path.parent if path.name == "model.safetensors" else path
    return load_run(folder) if (folder / "run.json").is_file() else None


def dataset_of(run: Run) -> Dataset:
    """The dataset as the run had it. An error names no file, so that a page can show it."""
    try:
        data = load_dataset(DataSettings.among(run.settings), ignore_unread=True)
    except InputError, OSError:
        raise InputError("The run's dataset cannot be read from here.") from None
    if data.digest != run.data_digest:
        raise InputError("The dataset has changed since the run.")
    return data
