"""What ``qiskit-qccnn run`` does."""

import hashlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.data import Dataset, load_dataset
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
from qiskit_qccnn.experiments.run_folder import Execution, RunFolder, claim_folder, versions
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.models import Architecture, build_network
from qiskit_qccnn.nn import Backend, QuantumLayer
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.report.figures import curves, save_figure

_GPU_FROM_SECONDS = 10
"""Starting CUDA takes seconds, so a run that a CPU is expected to finish sooner stays there."""


def run(
    job: Job | str | Path | None = None,
    *,
    out: str | Path | None = None,
    circuit: FilterCircuit | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, choose its best epoch on the validation split, and score the test split once.

    Repeating an interrupted run continues it from its last epoch, to the same result.

    Args:
        job: A job, a job file, or the name of a shipped one.
        out: The run folder. The default is a new one in ``runs/``. Results are never overwritten.
        circuit: A filter to use instead of the job's built-in one.
        on_epoch: Called after each epoch.
        progress: Show a bar on standard error while image files are read.
        **settings: Fields of ``Job`` that override the job's.
    """
    if isinstance(job, Job):
        job = load_job(None, **job.model_dump() | settings)
    else:
        job = load_job(job, **settings)
    backend = job.make_backend()
    if job.device.startswith("cuda") and int(job.device[5:] or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={job.device!r} is not available: torch sees no such GPU.")
    snapshot = backend.device.snapshot if backend.device else None
    data = load_dataset(job, progress=progress)
    model = _build_model(job, data, circuit, backend)
    described = job.model_dump(mode="json") | ({"encoding": "custom"} if circuit else {})
    stem = re.sub(r"[^\w-]+", "_", Path(job.dataset).resolve().stem)[:60]
    name = f"{stem}-{described['encoding'] if job.model == 'qccnn' else job.model}"
    with claim_folder(Path(out) if out else None, name, _key(job, data, model, snapshot)) as folder:
        trainer, execution = _train(job, data, model, backend, folder, on_epoch)
        with seeded(model.network, job.seed, 0):
            logits = model.logits(data.test.images)
        test = score(logits, data.test.labels, data.task)
        result = Run(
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
            execution=execution(),
            settings=described,
            versions=versions(),
            history=trainer.history,
        )
        model.save(folder.path / "model.safetensors")
        if snapshot:
            snapshot.save(folder.path / "calibration.json")
        predictions = Predictions(data.test.names, logits, data.task)
        predictions.write_csv(folder.path / "test_predictions.csv", data.test.labels)
        save_figure(curves(result), folder.path / "curves.png")
        folder.finish(result)
    return result


def _build_model(
    job: Job, data: Dataset, circuit: FilterCircuit | None, backend: Backend
) -> Classifier:
    architecture = Architecture(
        input_shape=data.train.images.shape[1:],
        outputs=len(data.task.classes),
        **job.model_dump(include=set(Architecture.model_fields)),
    )
    circuit = circuit or job.make_circuit(architecture.window)
    with seeded(None, job.seed):
        network = build_network(architecture, circuit, backend)
    device = job.device
    if device == "auto":
        windows = job.epochs * len(data.train.labels) * architecture.positions
        device = "cuda" if _gains_from_gpu(network[0], windows) else "cpu"
    return Classifier(network.to(device), architecture, circuit, data.preprocessing, data.task)


def _gains_from_gpu(layer: torch.nn.Module, windows: int) -> bool:
    if not isinstance(layer, QuantumLayer) or not layer.weight.requires_grad:
        return False
    seconds = 1e-9 * layer.evaluator.nanoseconds(windows * len(layer.weight))
    return (
        not layer.evaluator.connector and seconds > _GPU_FROM_SECONDS and torch.cuda.is_available()
    )


def _key(job: Job, data: Dataset, model: Classifier, snapshot: Snapshot | None) -> str:
    """A digest of all that determines the result, wherever the files are and whatever runs it."""
    circuit = model.circuit
    gates = [
        (g.name, list(map(str, g.params)), list(map(str, g.qubits))) for g in circuit.circuit.data
    ]
    roles = [p.name for p in circuit.input_params + circuit.weight_params]
    observables = [each.to_list() for each in circuit.observables]
    settings = job.model_dump(exclude={"dataset", "calibration", "device"})
    parts = settings, data.digest, snapshot, gates, roles, observables
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _train(
    job: Job,
    data: Dataset,
    model: Classifier,
    backend: Backend,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> tuple[Trainer, Callable[[], Execution]]:
    """Train to the last epoch. The function returned describes the work up to when it is called."""
    start = time.perf_counter()
    options = job.model_dump(include={"batch_size", "learning_rate", "seed"})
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
    learns = job.model == "qccnn" and job.trainable and model.circuit.num_weights
    noise = backend.device if job.model == "qccnn" else None
    return trainer, lambda: Execution(
        device=str(next(model.network.parameters()).device),
        calibration=noise.snapshot.name if noise and noise.snapshot else None,
        qubits=noise.qubits(model.circuit) if noise else None,
        gradients=backend.gradient if learns else None,
        usage=backend.usage,
        seconds=time.perf_counter() - start,
    )
