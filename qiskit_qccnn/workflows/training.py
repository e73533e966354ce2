"""What ``qiskit-qccnn run`` does with a single job."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.data.cases import SPLITS
from qiskit_qccnn.experiments import (
    Classifier,
    Epoch,
    Job,
    Predictions,
    Run,
    Trainer,
    load_job,
    score,
)
from qiskit_qccnn.experiments.job import TRAINING_KEYS
from qiskit_qccnn.experiments.run_folder import Execution, RunFolder, claim_folder, versions
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.report.figures import curves, save_figure


def run(
    job: Job | str | Path | None = None,
    *,
    out: str | Path | None = None,
    circuit: FilterCircuit | str | Path | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, choose its best epoch on the validation split, and score the test split once.

    Repeating an interrupted run continues it from its last epoch, to the same result.

    Args:
        job: A job, a job file, or the name of a shipped one.
        out: The run folder. The default is a new one in ``runs/``. Results are never overwritten.
        circuit: A filter to use instead of the job's, or the name or file of one.
        on_epoch: Called after each epoch.
        progress: Show a bar on standard error while image files are read.
        **settings: Fields of ``Job`` that override the job's.
    """
    own = circuit if isinstance(circuit, FilterCircuit) else None
    if circuit is not None and own is None:
        settings["circuit"] = circuit
    if isinstance(job, Job):
        job = load_job(None, **job.model_dump() | settings)
    else:
        job = load_job(job, **settings)
    backend = job.make_backend()
    data = load_dataset(job, progress=progress)
    setup = Setup.of(job.model_copy(update={"circuit": "custom"}) if own else job, data, own)
    model = setup.build(backend)
    key = setup.key(backend.device.snapshot if backend.device else None)
    with claim_folder(Path(out) if out else None, setup.name, key) as folder:
        result = _train_and_test(setup, model, backend, folder, on_epoch)
        save_figure(curves(result), folder.path / "curves.png")
        folder.finish(result)
    return result


def train_into(path: Path, setup: Setup, snapshot: Snapshot | None) -> None:
    """One run of a sweep, into an empty folder, with no checkpoints and no plot."""
    backend, folder = setup.job.make_backend(snapshot), RunFolder(path, None)
    folder.finish(_train_and_test(setup, setup.build(backend), backend, folder, None))


def _train_and_test(
    setup: Setup,
    model: Classifier,
    backend: Backend,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> Run:
    job, data, start = setup.job, setup.data, time.perf_counter()
    options = job.model_dump(include=TRAINING_KEYS - {"epochs"})
    trainer = Trainer(model.network, data.train, data.val, **options)
    if spent := folder.resume(trainer):
        backend.usage, earlier = spent
        start -= earlier
    while len(trainer.history) < job.epochs:
        epoch = trainer.run_epoch()
        folder.checkpoint(trainer, backend.usage, time.perf_counter() - start)
        if on_epoch:
            on_epoch(epoch)
    trainer.restore_best()
    with seeded(model.network, job.seed, 0):
        logits = model.logits(data.test.images)
    test = score(logits, data.test.labels, data.task)
    execution = _execution(setup, model, backend, time.perf_counter() - start)
    model.save(folder.path / "model.safetensors")
    if backend.device and backend.device.snapshot:
        backend.device.snapshot.save(folder.path / "calibration.json")
    predictions = Predictions(data.test.names, logits, data.task)
    predictions.write_csv(folder.path / "test_predictions.csv", data.test.labels)
    return Run(
        folder=folder.path,
        val_accuracy=trainer.best.val_accuracy,
        test_accuracy=test.accuracy,
        test_auc=test.auc,
        best_epoch=trainer.best.epoch,
        test=test,
        task=data.task,
        split_sizes={split: len(getattr(data, split).labels) for split in SPLITS},
        data_digest=data.digest,
        notes=list(data.notes),
        execution=execution,
        settings=job.model_dump(mode="json"),
        versions=versions(),
        history=trainer.history,
    )


def _execution(setup: Setup, model: Classifier, backend: Backend, seconds: float) -> Execution:
    learns = setup.job.quantum and setup.job.trainable and model.circuit.num_weights
    noise = backend.device if setup.job.quantum else None
    return Execution(
        device=str(next(model.network.parameters()).device),
        calibration=noise.snapshot.name if noise and noise.snapshot else None,
        qubits=noise.qubits(model.circuit) if noise else None,
        gradients=backend.gradient if learns else None,
        usage=backend.usage,
        seconds=seconds,
    )
