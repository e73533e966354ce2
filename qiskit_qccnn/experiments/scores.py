"""How well a model's logits match the labels."""

from statistics import NormalDist

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from qiskit_qccnn._files import Schema
from qiskit_qccnn.data import Task


class Scores(Schema):
    """The scores on one split. A score is ``None`` where the split lacks a class that it needs.

    Attributes:
        count: The number of images.
        accuracy: As MedMNIST defines it; with several labels, the mean over labels.
        majority_rate: The accuracy of always giving the split's most common answer.
        balanced_accuracy: The mean recall of the classes that are present.
        auc: The area under the ROC curve; with more than two classes, the mean of each against the
            rest, over the classes that are present.
        auc_interval: DeLong's 95% interval, which takes the images to be independent.
        positive_class: The class that ``sensitivity`` is the recall of, in a binary task.
        sensitivity: The recall of the positive class, or else the mean over classes.
        specificity: The recall of the negative class, or else the mean over classes.
        confusion: Counts, with true classes as rows and predicted ones as columns. With several
            labels, a row for each: true negatives, false positives, false negatives and true
            positives.
    """

    count: int
    accuracy: float
    majority_rate: float
    balanced_accuracy: float | None
    auc: float | None
    auc_interval: tuple[float, float] | None
    positive_class: str | None
    sensitivity: float | None
    specificity: float | None
    confusion: list[list[int]]


def loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy: over the classes, or for each label separately if there are several."""
    if labels.dim() == 2:
        return binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))
    return cross_entropy(logits, labels)


def probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    """The probability of each class."""
    return logits.double().sigmoid() if multilabel else logits.double().softmax(1)


def decisions(logits: Tensor, multilabel: bool) -> Tensor:
    """The predictions, in the form of the labels."""
    return (logits > 0).long() if multilabel else logits.argmax(1)


def accuracy(logits: Tensor, labels: Tensor) -> float:
    """The share of predictions that are right."""
    return (decisions(logits, labels.dim() == 2) == labels).double().mean().item()


def score(logits: Tensor, labels: Tensor, task: Task) -> Scores:
    """All the scores of ``logits``."""
    truth, predicted = labels.numpy(), decisions(logits, task.multilabel).numpy()
    classes = np.arange(len(task.classes))
    flags = truth.astype(bool) if task.multilabel else truth[:, None] == classes
    chosen = predicted if task.multilabel else predicted[:, None] == classes
    # Counted here, because importing scikit-learn takes longer than a short run.
    counts = np.array([np.bincount(cell, minlength=4) for cell in (2 * flags + chosen).T])
    shown = slice(None) if task.positive is None else [task.positive]
    sensitivity, specificity = (
        _mean_rate(counts[shown, 3], counts[shown, 2]),
        _mean_rate(counts[shown, 0], counts[shown, 1]),
    )
    shares = flags.mean(0)
    if task.multilabel:
        majority, confusion = np.maximum(shares, 1 - shares).mean(), counts
        balanced = (
            None if sensitivity is None or specificity is None else (sensitivity + specificity) / 2
        )
    else:
        majority, confusion = shares.max(), flags.T.astype(int) @ chosen
        balanced = _mean_rate(counts[:, 3], counts[:, 2])
    ranked = slice(None) if task.positive is None else [1]  # MedMNIST ranks by the last class
    auc, interval = _auc(
        flags[:, ranked], probabilities(logits, task.multilabel).numpy()[:, ranked]
    )
    return Scores(
        count=len(truth),
        accuracy=accuracy(logits, labels),
        majority_rate=majority,
        balanced_accuracy=balanced,
        auc=auc,
        auc_interval=interval,
        positive_class=None if task.positive is None else task.classes[task.positive],
        sensitivity=sensitivity,
        specificity=specificity,
        confusion=confusion.tolist(),
    )


def _mean_rate(hits: np.ndarray, misses: np.ndarray) -> float | None:
    present = hits + misses > 0
    return float(np.mean(hits[present] / (hits + misses)[present])) if present.any() else None


def _auc(flags: np.ndarray, scores: np.ndarray) -> tuple[float | None, tuple[float, float] | None]:
    """The mean AUC of the columns, and an interval from each image's influence on it."""
    areas, influence = [], np.zeros(len(flags))
    for members, values in zip(flags.T, scores.T, strict=True):
        if members.all() or not members.any():
            continue
        above = _share_below(values[members], values[~members])
        below = 1 - _share_below(values[~members], values[members])
        areas.append(above.mean())
        for side, shares in (members, above), (~members, below):
            influence[side] += (shares - areas[-1]) / np.sqrt(len(shares) * max(len(shares) - 1, 1))
    if not areas:
        return None, None
    auc, error = float(np.mean(areas)), float(np.linalg.norm(influence)) / len(areas)
    if error < 1e-12:  # as when the classes are perfectly apart; an interval of no width misleads
        return auc, None
    margin = NormalDist().inv_cdf(0.975) * error
    return auc, (max(auc - margin, 0), min(auc + margin, 1))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of ``others`` below it, with ties counting half."""
    others = np.sort(others)
    return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (
        2 * len(others)
    )
