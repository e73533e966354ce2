"""A methods section, written from a run's record and its model file."""

from collections.abc import Mapping
from pathlib import Path

from qiskit_qccnn._text import counted, listed
from qiskit_qccnn.data import Preprocessing
from qiskit_qccnn.experiments import Classifier, Run, Variant, augmentation
from qiskit_qccnn.noise.names import is_device
from qiskit_qccnn.report.back_ends import noise, on_device, sampling
from qiskit_qccnn.report.checklist import add_checklist
from qiskit_qccnn.report.model_description import describe_model, layers_table
from qiskit_qccnn.report.page import Page

INTERVALS = (
    "Intervals are at 95% and treat the patient as the unit. Each is Agresti and Coull's, at the "
    "effective sample size that the score's variance between patients gives. The variance of the "
    "AUC is DeLong's, as Obuchowski extended it to clustered images."
)
MEASURES = (
    "Performance was measured by the area under the ROC curve (AUC), average precision, "
    "sensitivity, specificity, predictive values, accuracy and the Brier score."
)

_NORMALISATIONS = {
    "symmetric": "scaled to run from −1 to 1",
    "unit": "scaled to run from 0 to 1",
    "standard": "standardised by the mean and deviation of the training images",
}
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "stochastic gradient descent"}
_SCHEDULES = {
    "constant": "a learning rate of",
    "cosine": "a cosine schedule from a learning rate of",
    "one_cycle": "a one-cycle schedule that peaks at a learning rate of",
}
_BEST = {"accuracy": "highest validation accuracy", "auc": "highest validation AUC"}
_BEST |= {"loss": "lowest validation loss"}
_GRADIENTS = {
    "backprop": "backpropagation through the simulator",
    "shift": "the parameter-shift rule",
    "spsa": "SPSA",
}


def add_methods(page: Page, variant: Variant, model: Classifier | None, study: list[str]) -> None:
    """The methods of one variant.

    Args:
        page: The page, with its results so far.
        variant: The variant.
        model: One of its models, unless that cannot be loaded.
        study: Sentences on how it was chosen among others, and how it was compared with them.
    """
    run = variant.runs[0]
    page.heading("Methods")
    page.text(*_data(run), _preparation(run, model), lead="Data")
    page.text(*describe_model(run, model), lead="Model")
    page.text(*_training(run), *_selection(variant), *_execution(run), lead="Training")
    page.text(MEASURES, INTERVALS, _on_folds(run), *study, lead="Statistics")
    page.text(software(run.versions), lead="Software")
    answered = {19, 23, 25, 26, 28, 29, 32, 35}
    if run.split_by:
        answered.add(20)
    if model:
        page.table("layers", layers_table(model))
        answered |= {9, 22, 24}
    add_checklist(page, answered)


def resizing(steps: Preprocessing) -> list[str]:
    """What was done to each image before it was normalised, as phrases."""
    phrases = []
    if steps.window:
        phrases.append("clipped to the range from {:g} to {:g}".format(*steps.window))
    if steps.pixel_range:
        phrases.append("read with {:g} as black and {:g} as white".format(*steps.pixel_range))
    if len(steps.size) == 2 and not steps.separate_channels:
        phrases.append("taken in colour" if steps.channels == 3 else "taken in grey")
    size = "×".join(map(str, steps.size))
    if steps.spacing:
        return [*phrases, f"resampled to {size} voxels of {steps.spacing:g} mm"]
    return [*phrases, f"brought to {size} {'pixels' if len(steps.size) == 2 else 'voxels'}"]


def software(versions: Mapping[str, str]) -> str:
    """A sentence that names each package with its version."""
    return f"The work used {listed([' '.join(pair) for pair in versions.items()])}."


def _data(run: Run) -> list[str]:
    sizes, classes = run.split_sizes, [f"“{name}”" for name in run.task.classes]
    kind = "labels" if run.task.multilabel else "classes"
    dataset = Path(run.settings["dataset"]).name
    sentences = [f"The dataset “{dataset}” has the {kind} {listed(classes)}."]
    tested = counted(sizes["test"], "image")
    if run.test.patients and run.test.patients < run.test.count:
        tested += f" of {counted(run.test.patients, 'patient')}"
    trained = f"{sizes['train']:,} images for training and {sizes['val']:,} for validation"
    if run.folds:
        sentences.append(
            f"In {len(run.folds)}-fold cross-validation, each of {tested} was tested once, and the "
            f"predictions were pooled. On average a fold had {trained}."
        )
    else:
        sentences.append(f"There were {trained}, and {tested} for testing.")
    if run.split_by:
        sentences.append(f"The split was by {run.split_by}.")
    return sentences


def _preparation(run: Run, model: Classifier | None) -> str:
    phrases = resizing(model.preprocessing) if model else []
    return f"Images were {listed([*phrases, _NORMALISATIONS[run.settings['normalisation']]])}."


def _training(run: Run) -> list[str]:
    """Runs that were stored before a key existed lack it, and ran as its default does."""
    settings = run.settings
    epochs = counted(settings["epochs"], "epoch")
    rate = f"{_SCHEDULES[settings.get('schedule') or 'constant']} {settings['learning_rate']:g}"
    decay = settings.get("weight_decay")
    if decay is None and settings["optimiser"] == "adamw":
        decay = 0.01
    if decay:
        rate += f", with a weight decay of {decay:g}"
    weighted = ", with the classes weighted equally," if settings.get("class_weights") else ""
    sentences = [
        f"Cross-entropy{weighted} was minimised for {epochs} in batches of "
        f"{settings['batch_size']:,}, by {_OPTIMISERS[settings['optimiser']]} with {rate}."
    ]
    if patience := settings.get("patience"):
        sentences.append(f"Training stopped early after {counted(patience, 'epoch')} without gain.")
    if not settings.get("augment"):
        return [*sentences, "There was no augmentation."]
    mirrored = "mirrored, " if settings.get("flips") else ""
    most = run.augmentation or augmentation.RANGES
    return [
        *sentences,
        f"Training images were randomly {mirrored}turned by up to "
        f"{most['turn_degrees']:.0f}°, shifted by up to {most['shift']:.0%}, "
        f"zoomed by up to {most['zoom']:.0%}, and changed in contrast and brightness by up to "
        f"{most['light']:.0%}.",
    ]


def _selection(variant: Variant) -> list[str]:
    settings = variant.runs[0].settings
    best = _BEST.get(settings["best_by"])
    sentences = [f"The epoch with the {best} was kept." if best else "The last epoch was kept."]
    if settings.get("fit_threshold"):
        sentences.append(
            "The decision threshold was fitted on the validation images, as the shift of the "
            "logits with the lowest cross-entropy when the classes weigh equally."
        )
        sentences.append(_threshold(variant))
    if len(variant.runs) > 1:
        sentences.append(f"Training was repeated with {len(variant.runs)} seeds on the same split.")
    return sentences


def _threshold(variant: Variant) -> str:
    """Where the thresholds for the positive class lay, if there is one and they were recorded."""
    task = variant.runs[0].task
    if task.positive is None:
        return ""
    name = task.classes[task.positive]
    found = sorted(run.thresholds[name] for run in variant.runs if run.thresholds)
    if not found:
        return ""
    ends = " to ".join(dict.fromkeys(f"{end:.2f}" for end in (found[0], found[-1])))
    return f"That called an image “{name}” above an unshifted probability of {ends}."


def _execution(run: Run) -> list[str]:
    if not run.quantum:
        return []
    settings, execution = run.settings, run.execution
    if is_device(settings["backend"]):
        epochs = settings.get("device_epochs")
        last = f" and the last {counted(epochs, 'epoch')}" if epochs else ""
        sentences = [
            f"The test images{last} ran {on_device(settings)}.",
            f"Other epochs were simulated, with {noise(execution.calibration)}.",
        ]
    else:
        how = f"{noise(execution.calibration)} and {sampling(settings.get('shots'))}"
        mitigated = " Readout errors were mitigated." if settings.get("mitigation") else ""
        sentences = [f"Circuits were simulated, with {how}.{mitigated}"]
    if execution.gradients:
        sentences.append(f"Gradients came from {_GRADIENTS[execution.gradients]}.")
    return sentences


def _on_folds(run: Run) -> str:
    if not run.folds:
        return ""
    return (
        f"Standard errors between patients were multiplied by {run.widening:.2f}, since each "
        f"patient also trained the other folds' models."
    )
