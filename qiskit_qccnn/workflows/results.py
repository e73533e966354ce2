"""Brings the predictions of a stored run up to date."""

from torch import Tensor

from qiskit_qccnn.experiments import Classifier, Run, load_model
from qiskit_qccnn.experiments.results import patients_digest, save_predictions
from qiskit_qccnn.experiments.run_folder import FORMAT_VERSION, save_record
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.placement import placed_locally


def validation_logits(setup: Setup, model: Classifier, backend: Backend) -> Tensor:
    """The chosen model's logits on the validation split, simulated if the back end is a device."""
    with placed_locally(model.network, backend), seeded(model.network, setup.job.seed, 0, 2):
        return model.logits(setup.data.val.images)


def with_present_patients(run: Run, setup: Setup, backend: Backend) -> Run:
    """Give a stored run the patients that its data have now. Its test logits stay as they are.

    A run's key leaves out the patients, so those that it was stored with may be out of date. This
    also takes a run from format 1, which had no patients, to the present format.
    """
    if run.patients_digest == patients_digest(setup.data):
        return run
    code = setup.job.model if source_file(setup.job.model) else None
    step = type(setup.circuit.pixel_map)
    model = load_model(run.folder, backend, model_code=code, pixel_map_class=step)
    val = validation_logits(setup, model, backend)
    fields = save_predictions(run.folder, setup.data, val, run.predictions().predictions.logits)
    run = run.model_copy(update=fields | {"format_version": FORMAT_VERSION})
    save_record(run)
    return run
