"""How well a model's logits match the labels."""

from collections.abc import Hashable, Sequence
from typing import Literal, get_args

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import Schema
from qiskit_qccnn.data import Task
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation.influence import (
    WIDENING_FOR_FOLDS,
    PatientScore,
    Term,
    column_means,
    mean_auc,
    sum_of_means,
)
from qiskit_qccnn.evaluation.intervals import bounded

Metric = Literal["auc", "accuracy", "balanced_accuracy", "loss"]


class Scores(Schema):
    """The scores on one split. A score is ``None`` where the split lacks a class that it needs.

    Attributes:
        count: The number of images.
        patients: The number of their patients, where that was recorded.
        leaked: How many of the images are also in an earlier split, or have their patient there.
        accuracy: As MedMNIST defines it; with several labels, the mean over labels.
        majority_rate: The accuracy of always giving the split's most common answer.
        balanced_accuracy: The mean recall of the classes that are present.
        auc: The area under the ROC curve; with more than two classes, the mean of each against the
            rest, over the classes that are present.
        auc_interval: Its 95% interval over patients.
        positive_class: The class that ``sensitivity`` is the recall of, in a binary task.
        sensitivity: The recall of the positive class; with more than two classes, the mean over
            them. Two classes of which neither is known to be positive have none.
        specificity: The same for the negative class.
        recalls: The recall of each class, by its name.
        confusion: Counts, with true classes as rows and predicted ones as columns. With several
            labels, a row for each: true negatives, false positives, false negatives and true
            positives.
    """

    count: int
    patients: int | None = None
    leaked: int | None = None
    accuracy: float
    majority_rate: float
    balanced_accuracy: float | None
    auc: float | None
    auc_interval: tuple[float, float] | None
    positive_class: str | None
    sensitivity: float | None
    specificity: float | None
    recalls: dict[str, float | None] = Field(default_factory=dict)
    confusion: list[list[int]]


def loss(logits: Tensor, labels: Tensor, task: Task, reduction: str = "mean") -> Tensor:
    """Cross-entropy: over the classes, or for each label separately if there are several."""
    if task.multilabel:
        targets = labels.to(logits.dtype)
        return binary_cross_entropy_with_logits(logits, targets, reduction=reduction)
    return cross_entropy(logits, labels, reduction=reduction)


def probabilities(logits: Tensor, task: Task) -> Tensor:
    """The probability of each class."""
    return logits.double().sigmoid() if task.multilabel else logits.double().softmax(1)


def decisions(logits: Tensor, task: Task) -> Tensor:
    """The predictions, in the form of the labels."""
    return (logits > 0).long() if task.multilabel else logits.argmax(1)


def accuracy(logits: Tensor, labels: Tensor, task: Task) -> float:
    """The share of predictions that are right."""
    return (decisions(logits, task) == labels).double().mean().item()


def score(
    logits: Tensor, labels: Tensor, task: Task, origins: Origins | None = None, widening: float = 1
) -> Scores:
    """All the scores of ``logits``. Without ``origins``, each image counts as a patient.

    ``widening`` is a factor on the intervals, for predictions that are pooled over folds.
    """
    outcomes, classes = _outcomes(logits, labels, task), range(len(task.classes))
    shares = class_flags(labels, task).mean(0)
    majority = np.maximum(shares, 1 - shares).mean() if task.multilabel else shares.max()
    rejected, false_alarms, missed, found = outcomes[finding_classes(task)].T
    patients: Sequence[Hashable] = origins.patients if origins else range(len(labels))
    balanced = patient_score("balanced_accuracy", logits, labels, task, patients)
    auc = patient_score("auc", logits, labels, task, patients)
    _, low, high = bounded([auc], widening) or (None, None, None)
    return Scores(
        count=len(labels),
        patients=len(set(origins.patients)) if origins else None,
        leaked=sum(origins.leaked) if origins else None,
        accuracy=accuracy(logits, labels, task),
        majority_rate=majority,
        balanced_accuracy=balanced.value if balanced else None,
        auc=auc.value if auc else None,
        auc_interval=None if low is None or high is None else (low, high),
        positive_class=None if task.positive is None else task.classes[task.positive],
        sensitivity=_mean_rate(found, missed),
        specificity=_mean_rate(rejected, false_alarms),
        recalls={task.classes[k]: _mean_rate(outcomes[[k], 3], outcomes[[k], 2]) for k in classes},
        confusion=confusion_matrix(logits, labels, task).tolist(),
    )


def confusion_matrix(logits: Tensor, labels: Tensor, task: Task) -> np.ndarray:
    """The counts that ``Scores.confusion`` holds."""
    if task.multilabel:
        return _outcomes(logits, labels, task)
    count = len(task.classes)
    cells = count * labels + decisions(logits, task)
    return cells.bincount(minlength=count**2).view(count, count).numpy()


def gives_one_answer(confusion: Sequence[Sequence[float]], images: int, task: Task) -> bool:
    """Whether these counts are of a model that predicts the same for all, as a dead one does."""
    counts = np.array(confusion)
    if images < 2:
        return False
    if task.multilabel:
        return bool(np.isin(counts[:, 1] + counts[:, 3], [0, images]).all())
    return bool(counts.sum(0).max() == images)


def finding_classes(task: Task) -> list[int]:
    """The classes that sensitivity is about. Two of which neither is positive give none."""
    if task.positive is not None:
        return [task.positive]
    return [] if task.binary else list(range(len(task.classes)))


def patient_score(
    metric: Metric,
    logits: Tensor,
    labels: Tensor,
    task: Task,
    patients: Sequence[Hashable],
    *,
    folds: Sequence[int] | None = None,
) -> PatientScore | None:
    """A score as ``judge`` takes it, or ``None`` if the images lack a class it needs.

    Args:
        metric: ``"auc"``, ``"accuracy"``, ``"balanced_accuracy"`` or ``"loss"``.
        logits: The model's outputs, ``(images, classes)``.
        labels: The images' labels.
        task: What the labels mean.
        patients: Whose each image is.
        folds: The fold of each image, if the logits are pooled from a cross-validation. The
            standard error is then widened, and the AUC ranks images only within a fold.
    """
    check_name("metric", metric, get_args(Metric))
    if not len(logits) == len(labels) == len(patients):
        sizes = f"{len(logits)}, {len(labels)} and {len(patients)}"
        raise InputError(f"logits, labels and patients must be equally long, got {sizes}.")
    if not len(labels):
        return None
    if folds is None:
        return _patient_score(metric, logits, labels, task, patients, None)
    if len(folds) != len(labels):
        raise InputError(
            f"folds must name a fold for each of {len(labels)} images, got {len(folds)}."
        )
    pooled = _patient_score(metric, logits, labels, task, patients, np.array(folds))
    return pooled.widened(WIDENING_FOR_FOLDS) if pooled else None


def _patient_score(
    metric: Metric,
    logits: Tensor,
    labels: Tensor,
    task: Task,
    patients: Sequence[Hashable],
    folds: np.ndarray | None,
) -> PatientScore | None:
    flags = class_flags(labels, task)
    if metric == "auc":
        ranked = [1] if task.binary else slice(None)  # MedMNIST ranks by the last of two classes.
        chances = probabilities(logits, task).numpy()
        return mean_auc(flags[:, ranked], chances[:, ranked], patients, folds)
    predicted = decisions(logits, task)
    if metric == "balanced_accuracy":
        terms = _recall_terms(flags, class_flags(predicted, task), task)
        return sum_of_means(terms, patients) if terms else None
    values = (
        loss(logits.double(), labels, task, "none") if metric == "loss" else predicted == labels
    )
    by_image = values.double().reshape(len(labels), -1).mean(1).numpy()
    return sum_of_means([Term(by_image, np.ones(len(labels), bool), 1)], patients)


def class_flags(labels: Tensor, task: Task) -> np.ndarray:
    """Whether each image has each class."""
    if task.multilabel:
        return labels.numpy().astype(bool)
    return labels.numpy()[:, None] == np.arange(len(task.classes))


def _outcomes(logits: Tensor, labels: Tensor, task: Task) -> np.ndarray:
    """For each class, its true negatives, false positives, false negatives and true positives."""
    flags, chosen = class_flags(labels, task), class_flags(decisions(logits, task), task)
    kinds = ~flags & ~chosen, ~flags & chosen, flags & ~chosen, flags & chosen
    return np.sum(kinds, 1).T


def _recall_terms(flags: np.ndarray, chosen: np.ndarray, task: Task) -> list[Term]:
    """The recalls that balanced accuracy averages. With several labels, half are of absences."""
    sides = [flags, ~flags] if task.multilabel else [flags]
    if not all(side.any() for side in sides):
        return []
    right = flags == chosen
    return [term for side in sides for term in column_means(right, side, 1 / len(sides))]


def _mean_rate(hits: np.ndarray, misses: np.ndarray) -> float | None:
    """The mean share of hits, over the classes that had a chance of one."""
    present = hits + misses > 0
    return float(np.mean(hits[present] / (hits + misses)[present])) if present.any() else None
