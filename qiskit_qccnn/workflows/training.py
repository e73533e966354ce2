"""What ``qiskit-qccnn run`` does with a single job."""

import logging
import operator
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_qccnn._progress import working
from qiskit_qccnn._text import listed
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.data.cases.cases import SPLITS
from qiskit_qccnn.evaluation.fingerprints import Fingerprints
from qiskit_qccnn.experiments import (
    Classifier,
    Epoch,
    Job,
    Run,
    augmentation,
    load_job,
)
from qiskit_qccnn.experiments.folders import fold_name, require_room
from qiskit_qccnn.experiments.folds import parts_of, pool_folds
from qiskit_qccnn.experiments.job import given_keys, needless_keys
from qiskit_qccnn.experiments.results import save_predictions, stored_bytes
from qiskit_qccnn.experiments.run_folder import (
    Execution,
    RunFolder,
    claim_folder,
    refuse_taken,
    versions,
)
from qiskit_qccnn.experiments.run_key import run_key
from qiskit_qccnn.experiments.running.classifying import classify
from qiskit_qccnn.experiments.running.dry_run import PriceList, list_prices, require_rehearsal
from qiskit_qccnn.experiments.running.epochs import train_epochs
from qiskit_qccnn.experiments.running.pricing import authorise_run, training_price
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.soundness import sound_run
from qiskit_qccnn.experiments.stored_grid import save_grid
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.experiments.unread import FILTER_KEYS, refuse_unread, unread_keys
from qiskit_qccnn.hardware.settings import Spending
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.threshold import Threshold
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.scheduler import JobsPending, Usage
from qiskit_qccnn.workflows.results import validation_logits, with_present_patients

_COPIES_IN_CHECKPOINTS = 8
"""A checkpoint has the latest weights, the best and Adam's two means, and replaces one like it."""

_SLOW_FROM_QUBITS = 16
"""A 4×4 window is ordinary in a classical network, and here it has 65,536 amplitudes."""

_log = logging.getLogger(__name__)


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

    Repeating an interrupted run continues it from its last epoch, to the same result. With
    ``folds``, it does all this for each fold, and scores their pooled predictions.

    Args:
        job: A job, a job file, or the name of a shipped one.
        out: The run folder. The default is a new one in ``runs/``. Results are never overwritten.
        circuit: A filter to use instead of the job's, or the name or file of one.
        on_epoch: Called after each epoch.
        progress: Show a bar on standard error while image files are read.
        **settings: Fields of ``Job`` that override the job's and, for a device, the options of
            ``DeviceBackend``. Epochs are then simulated, apart from the last ``device_epochs``, and
            the test split runs on the device.
    """
    if out:
        refuse_taken(Path(out))
    setup, backend = set_up(job, circuit, progress, settings)
    model, backend = build_model(setup, backend)
    note_wide_filter(model)
    snapshot = backend.device.snapshot if backend.device else None
    key = run_key(setup, snapshot)
    copies = len(setup.data.folds or [setup.data]) + _COPIES_IN_CHECKPOINTS
    require_room(Path(out or "runs"), copies * stored_bytes(model.network, setup.data))
    authorise_run(model.network, setup, backend, key)
    with claim_folder(Path(out) if out else None, setup.name, key) as folder:
        if setup.data.folds:
            return _run_folds(setup, backend, snapshot, folder, on_epoch)
        return _run_in(folder, setup, model, backend, on_epoch)


def price_run(
    job: Job | str | Path | None = None,
    *,
    circuit: FilterCircuit | str | Path | None = None,
    progress: bool = False,
    **settings: Any,
) -> PriceList:
    """What ``run`` would cost on a device by each plan, and the error of its features.

    It works from a snapshot, trains nothing, and does not contact IBM.
    """
    setup, backend = set_up(job, circuit, progress, settings)
    model, _ = build_model(setup, require_rehearsal(backend))
    prices = price_setup(setup, model, backend, progress)
    assert prices
    return prices


def price_setup(
    setup: Setup, model: Classifier, backend: Backend, progress: bool
) -> PriceList | None:
    """The prices of testing an untrained model on a back end, with any epochs there."""

    def price(part: Setup) -> PriceList | None:
        training, images = partial(training_price, model.network, part), part.data.test.images
        return list_prices(model.network, images, backend, trained=False, training=training)

    if backend.rehearsal() is None:  # Free work has no prices, so no fold need be prepared.
        return None
    with working("Pricing", progress):
        return reduce(operator.add, filter(None, map(price, parts_of(setup))))


def train_into(path: Path, setup: Setup, snapshot: Snapshot | None) -> None:
    """One run of a sweep, into an empty folder, with no checkpoints and no plot."""
    backend, folder = setup.job.make_backend(snapshot), RunFolder(path, None)
    model, backend = build_model(setup, backend)
    if isinstance(first := model.network[0], Backbone):
        first.share_features()
    folder.finish(_train_and_test(setup, model, backend, folder, None))


def set_up(
    job: Job | str | Path | None,
    circuit: FilterCircuit | str | Path | None,
    progress: bool,
    settings: dict[str, Any],
) -> tuple[Setup, Backend]:
    """A job on its data, and its back end, from the arguments of ``run``."""
    # What may be spent is no part of a job, so that a job file can never agree to it.
    spending = {name: settings.pop(name) for name in Spending.model_fields if name in settings}
    own = circuit if isinstance(circuit, FilterCircuit) else None
    if circuit is not None and own is None:
        settings["circuit"] = circuit
    job = load_job(job, **settings)
    if own:
        job = job.model_copy(update={"circuit": "custom"})
        refuse_unread([*given_keys(settings), "circuit"], needless_keys(dict(job)))
    _note_dropped(job)
    backend = job.make_backend(**spending)
    data = load_dataset(job, progress=progress, pictures_only=bool(job.backbone))
    return Setup.of(job, data, own), backend


def note_wide_filter(model: Classifier) -> None:
    """Say why a run that was accepted may still seem to hang."""
    qubits = max((layer.circuit.num_qubits for layer in quantum_layers(model.network)), default=0)
    if qubits >= _SLOW_FROM_QUBITS:
        _log.warning(
            "Note: the filter has %d qubits, and each can double the time that it takes to "
            "simulate. If no epoch ends, give a smaller `kernel_size` or `size`.",
            qubits,
        )


def _note_dropped(job: Job) -> None:
    if dropped := sorted(job.model_fields_set & unread_keys(dict(job)).keys()):
        _log.warning("Note: this run has no use for %s.", listed(dropped))


def build_model(setup: Setup, backend: Backend) -> tuple[Classifier, Backend]:
    """The model and its back end. Layers are put on a device only for the steps that run there."""
    model = setup.build(local := backend.local())
    return model, backend if quantum_layers(model.network) else local


def _run_folds(
    setup: Setup,
    backend: Backend,
    snapshot: Snapshot | None,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> Run:
    """Run the folds that the folder lacks, and pool them. They share the back end and its cap."""
    folder.save_checkpoint({}, {})  # It only marks the folder, as each fold has its own.
    parts, pending = [], []
    for number, part in enumerate(parts_of(setup), 1):
        place = folder.path / fold_name(number)
        if stored := sound_run(place):
            parts.append(with_present_patients(stored, part, backend))
            continue
        _log.info("Fold %d of %d", number, setup.job.folds)
        backend.usage = Usage()
        own_folder = RunFolder(place, run_key(part, snapshot))
        try:
            parts.append(_run_in(own_folder, part, *build_model(part, backend), on_epoch))
        except JobsPending as waiting:
            # The folds' tests can wait in IBM's queue together. Epochs there go one fold at a time.
            if setup.job.device_epochs:
                raise
            pending += waiting.job_ids
    if pending:
        raise JobsPending(list(dict.fromkeys(pending)))
    pooled = pool_folds(folder.path, parts, setup.data.digest)
    folder.finish(pooled)
    return pooled


def _run_in(
    folder: RunFolder,
    setup: Setup,
    model: Classifier,
    backend: Backend,
    on_epoch: Callable[[Epoch], None] | None,
) -> Run:
    from qiskit_qccnn.report.figures import curves, save_figure  # A sweep's workers draw nothing.

    result = _train_and_test(setup, model, backend, folder, on_epoch)
    save_figure(curves(result), folder.path / "curves.png")
    folder.finish(result)
    return result


def _train_and_test(
    setup: Setup,
    model: Classifier,
    backend: Backend,
    folder: RunFolder,
    on_epoch: Callable[[Epoch], None] | None,
) -> Run:
    job, data = setup.job, setup.data
    trainer, start = train_epochs(setup, model, backend, folder, on_epoch)
    backend.rng = np.random.default_rng([job.seed, 0])  # `seeded` reaches only layers now on it.
    with seeded(model.network, job.seed, 0):
        logits, report = classify(model, data.test.images, backend)
    if report:
        from qiskit_qccnn.report.hardware import save_device_report

        save_device_report(report, folder.path / "hardware.json")
        save_grid(folder.path, model.network, backend, np.random.default_rng([job.seed, 0]))
    scored = save_predictions(folder.path, data, validation_logits(setup, model, backend), logits)
    simulated, layers = backend.local(model.circuit), quantum_layers(model.network)
    noise = simulated.device if layers else None
    qubits = sorted({q for each in layers for q in noise.qubits(each.circuit)}) if noise else None
    learns = any(layer.trainable and layer.weight.numel() for layer in layers)
    gradients = backend.epoch_gradient if job.device_epochs else simulated.gradient
    execution = Execution(
        device=str(next(model.network.parameters()).device),
        calibration=noise.snapshot.name if noise and noise.snapshot else None,
        qubits=qubits,
        gradients=gradients if learns else None,
        usage=backend.usage,
        seconds=time.perf_counter() - start,
        job_ids=tuple(each.job_id for each in report.jobs) if report else (),
    )
    fingerprints = Fingerprints.of(data.train.images, data.val.images)
    replace(model, fingerprints=fingerprints).save(folder.path / "model.safetensors")
    if simulated.device and simulated.device.snapshot:
        simulated.device.snapshot.save(folder.path / "calibration.json")
    settings = job.record()
    if model.circuit is not setup.circuit:  # A network of the user's own has brought its filter.
        settings |= dict.fromkeys(FILTER_KEYS)
    return Run(
        **scored,
        folder=folder.path,
        val_accuracy=trainer.best.val_accuracy,
        test_accuracy=scored["test"].accuracy,
        test_auc=scored["test"].auc,
        best_epoch=trainer.best.epoch,
        thresholds=_thresholds(model),
        task=data.task,
        split_sizes={split: len(getattr(data, split).labels) for split in SPLITS},
        data_digest=data.digest,
        parameters=model.count_parameters(),
        execution=execution,
        settings=settings,
        augmentation=augmentation.RANGES if job.augment else None,
        versions=versions(),
        history=trainer.history,
    )


def _thresholds(model: Classifier) -> dict[str, float] | None:
    last = model.network[-1]
    return last.by_class(model.task) if isinstance(last, Threshold) else None
