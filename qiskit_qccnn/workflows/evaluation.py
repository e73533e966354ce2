"""What ``qiskit-qccnn evaluate`` does."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from qiskit.primitives import BaseEstimatorV2

from qiskit_qccnn._files import write_text
from qiskit_qccnn._progress import working
from qiskit_qccnn.data.layouts.built_in import is_built_in
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation import Answers, Breakdown, Evaluation, Predictions
from qiskit_qccnn.experiments import Classifier, load_model
from qiskit_qccnn.experiments.external_set import ExternalSet, claim_new_folder, load_external
from qiskit_qccnn.experiments.run_folder import versions
from qiskit_qccnn.experiments.running.classifying import classify
from qiskit_qccnn.experiments.running.dry_run import PriceList, list_prices, require_rehearsal
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.backends import answering_for, as_estimator
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.report.back_ends import noise, on_device, sampling
from qiskit_qccnn.report.diagnostic_figures import Errors
from qiskit_qccnn.report.external import PREDICTIONS, evaluation_page
from qiskit_qccnn.report.hardware import save_device_report
from qiskit_qccnn.workflows.explaining import explain_errors, mean_image


def evaluate(
    model: str | Path,
    dataset: str | Path,
    *,
    out: str | Path | None = None,
    by: str | Sequence[str] = (),
    split: str | None = None,
    class_map: Mapping[str, str] | None = None,
    keep_seen: bool = False,
    images: bool = False,
    backend: str | BaseEstimatorV2 = "torch",
    model_code: str | Path | None = None,
    progress: bool = False,
    **reading: Any,
) -> Evaluation:
    """Score a saved model on a labelled dataset, and write its predictions, a record and a page.

    Args:
        model: A model file or a run folder.
        dataset: A dataset in any layout that ``run`` reads.
        out: A new folder. The default is one in ``evaluations/``. Nothing is ever overwritten.
        by: Columns of the dataset, to score each of their groups.
        split: A split that the dataset comes with, or ``"all"``. Without it, the test split is
            taken if there is one, and otherwise all images.
        class_map: The model's class for each of the dataset's that has another name.
        keep_seen: Score the images that the model met in training too, and mark every score so.
            By default they are left out, with all other images of their patients.
        images: Show single images of your own data on the page, under their Grad-CAM.
        backend: Where the filter runs.
        model_code: For a network of your own, its code, as ``FILE.py`` or ``FILE.py:NAME``.
        progress: Show progress on standard error.
        **reading: The job keys that say where the images, labels and patients are, such as
            ``label_column``. For the dataset of a run folder, they default to the run's.
    """
    chosen, local = answering_for(as_estimator(backend))
    classifier = load_model(model, local, model_code=model_code)
    names = Path(model).resolve().name, Path(dataset).expanduser().resolve().name
    default = Path("evaluations", "-on-".join(Path(name).stem for name in names))
    with claim_new_folder(Path(out) if out else None, default) as folder:
        # Every fault of the data shows here, before anything is spent.
        external = load_external(
            classifier,
            model,
            dataset,
            by=by,
            split=split,
            class_map=class_map,
            keep_seen=keep_seen,
            progress=progress,
            **reading,
        )
        data = external.data
        logits, hardware = classify(classifier, data.images, chosen, progress)
        predictions = Predictions(data.names, logits[:, external.outputs], external.task)
        answers = Answers.of([predictions.logits], data.labels, external.task, data.patients)
        scored = answers.only(external.is_scored)
        result = Evaluation(
            folder=folder,
            model=names[0],
            dataset=names[1],
            split=data.split,
            task=external.task,
            class_map=external.class_map,
            overlap=external.overlap,
            caveat=external.overlap.caveat,
            scores=Breakdown.of(scored, external.groups),
            notes=external.notes,
            ran_on=_ran_on(classifier, chosen, hardware),
            hardware=hardware,
            versions=versions(),
        )
        origins = Origins(data.patients, external.is_seen.tolist())
        predictions.write_csv(folder / PREDICTIONS, data.labels, origins)
        record = result.model_dump_json(indent=2, exclude={"folder", "hardware"})
        write_text(folder / "evaluation.json", record + "\n")
        if hardware:
            save_device_report(hardware, folder / "hardware.json")
        is_public = images or is_built_in(str(dataset))
        errors = partial(_errors, classifier, external, scored, is_public)
        evaluation_page(result, scored, classifier, errors).write(result.page.parent, progress)
    return result


def price_evaluation(
    model: str | Path,
    dataset: str | Path,
    *,
    backend: str | BaseEstimatorV2,
    model_code: str | Path | None = None,
    progress: bool = False,
    **options: Any,
) -> PriceList:
    """What ``evaluate`` would cost on a device by each plan, and the error of its logits.

    It works from a snapshot, and does not contact IBM. ``options`` are those of ``evaluate``
    that concern the dataset, which is checked in the same way.
    """
    device = require_rehearsal(answering_for(as_estimator(backend))[0])
    classifier = load_model(model, model_code=model_code)
    external = load_external(classifier, model, dataset, progress=progress, **options)
    with working("Pricing", progress):
        prices = list_prices(classifier.network, external.data.images, device, trained=True)
    assert prices
    return prices


def _errors(model: Classifier, external: ExternalSet, scored: Answers, is_public: bool) -> Errors:
    """The worst errors among the scored images, by their rows among all."""
    rows, images = np.flatnonzero(external.is_scored), external.data.images
    # The mean of one patient's many images would still show that patient.
    one_each = np.sort(rows[np.unique(scored.patients, return_index=True)[1]])
    stand_in = None if is_public else mean_image(images, torch.from_numpy(one_each))
    found = explain_errors(scored, lambda place: (model, images[int(rows[place])]), stand_in)
    return found._replace(rows=rows[found.rows].tolist())


def _ran_on(model: Classifier, backend: Backend, hardware: DeviceReport | None) -> str:
    """A sentence on where the filters ran, if the model has any."""
    if not quantum_layers(model.network):
        return ""
    if hardware:
        record = hardware.model_dump()
        settings = {**record, **record.get("options", {}), "backend": backend.name}
        return f"Its filters ran {on_device(settings)}."
    snapshot = backend.device.snapshot if backend.device else None
    source = snapshot.name if snapshot else "a noise model"
    how = f"{noise(source if backend.device else None)} and {sampling(backend.shots)}"
    return f"Its filters ran on “{backend.name}”, with {how}."
