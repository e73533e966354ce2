"""The scores that a study of diagnostic accuracy reports, each with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._files import Schema
from qiskit_qccnn.evaluation.answers import Answers
from qiskit_qccnn.evaluation.influence import (
    PatientScore,
    Term,
    column_means,
    mean_auc,
    mean_precision,
    sum_of_means,
)
from qiskit_qccnn.evaluation.intervals import Bounded, bounded
from qiskit_qccnn.evaluation.scores import Metric, confusion_matrix, finding_classes, patient_score

_MOST_BINS, _FEWEST_BINS, _CASES_A_BIN = 10, 2, 15


class ClassScores(Schema):
    """How well a class is told from the rest, or the mean of that over several classes.

    A score is ``None`` where the images or the answers lack a class that it needs.

    Attributes:
        auc: The area under the ROC curve.
        average_precision: The area under the precision-recall curve, as scikit-learn sums it.
        sensitivity: The share of the class's images that are given it.
        specificity: The share of the other images that are not.
        ppv: The positive predictive value: the share of the images given it that have it.
        npv: The negative predictive value.
    """

    auc: Bounded | None
    average_precision: Bounded | None
    sensitivity: Bounded | None
    specificity: Bounded | None
    ppv: Bounded | None
    npv: Bounded | None


class Assessment(ClassScores):
    """All the scores of some answers. With several runs, each is their mean.

    Those of ``ClassScores`` are for the positive class, or else means over the classes. Two classes
    of which neither is positive have only the two areas.

    Attributes:
        count: The number of answers.
        patients: The number of their patients.
        accuracy: The share that is right; with several labels, the mean over labels.
        balanced_accuracy: The mean recall of the classes that are present.
        brier: The mean squared error of the probabilities. It is summed over three or more classes,
            and averaged over several labels.
        confusion: As in ``Scores``.
    """

    count: int
    patients: int
    accuracy: Bounded | None
    balanced_accuracy: Bounded | None
    brier: Bounded | None
    confusion: list[list[float]]


class Bin(NamedTuple):
    """Answers of about one probability: how many a run gave, its mean, and how many came true."""

    answers: float
    predicted: float
    observed: Bounded


def assess(answers: Answers) -> Assessment:
    """Score the answers, with 95% intervals over patients and, if there are several, over runs.

    Example:
        >>> import torch
        >>> from qiskit_qccnn.data import Task
        >>> task = Task(classes=("benign", "malignant"), positive=1)
        >>> labels = torch.tensor([0, 1]).repeat(20)
        >>> answers = Answers.of([torch.eye(2)[labels]], labels, task, patients=range(40))
        >>> print(assess(answers).sensitivity)
        1.000 (0.810 to 1.000)
    """
    task, labels, patients = answers.task, answers.labels, answers.patients.tolist()

    def mean(metric: Metric) -> Bounded | None:
        scores = [patient_score(metric, run, labels, task, patients) for run in answers.logits]
        return bounded(scores, answers.widening)

    findings = finding_classes(task)
    by_class = dict(class_scores(answers, findings or [0, 1]))
    if not findings:
        by_class |= dict.fromkeys(["sensitivity", "specificity", "ppv", "npv"])
    if task.binary:  # Either class gives this AUC, but the last one gives it as a run records it.
        by_class["auc"] = mean("auc")
    squares = np.square(answers.chances - answers.flags)
    is_summed = not (task.binary or task.multilabel)
    errors = squares.sum(2) if is_summed else squares.mean(2)
    everyone = np.ones(len(labels), bool)
    briers = [sum_of_means([Term(run, everyone, 1)], patients) for run in errors]
    counts = [confusion_matrix(run, labels, task) for run in answers.logits]
    return Assessment(
        **by_class,
        count=len(labels),
        patients=answers.num_patients,
        accuracy=mean("accuracy"),
        balanced_accuracy=mean("balanced_accuracy"),
        brier=bounded(briers, answers.widening, highest=2 if is_summed else 1),
        confusion=np.mean(counts, 0).tolist(),
    )


def class_scores(answers: Answers, classes: Sequence[int]) -> ClassScores:
    """The scores of each of these classes against the rest, averaged over the classes."""
    flags, patients = answers.flags[:, classes], answers.patients.tolist()

    def rate(right: np.ndarray, members: np.ndarray) -> PatientScore | None:
        terms = column_means(right, members)
        return sum_of_means(terms, patients) if terms else None

    runs = []
    for chances, chosen in zip(answers.chances, answers.chosen, strict=True):
        chances, chosen = chances[:, classes], chosen[:, classes]
        right = chosen == flags
        runs.append(
            {
                "auc": mean_auc(flags, chances, patients),
                "average_precision": mean_precision(flags, chances, patients),
                "sensitivity": rate(right, flags),
                "specificity": rate(right, ~flags),
                "ppv": rate(right, chosen),
                "npv": rate(right, ~chosen),
            }
        )
    means = {name: bounded([run[name] for run in runs], answers.widening) for name in runs[0]}
    return ClassScores(**means)


def reliability(answers: Answers) -> list[Bin]:
    """How often the answers of each probability came true, in bins of about equal size.

    With two classes it is the probability of the positive one, or else of the last. With more it is
    that of the predicted class, and with several labels that of every label. Runs are pooled.
    """
    chances, task = answers.chances, answers.task
    flags = np.broadcast_to(answers.flags, chances.shape)
    owners = np.broadcast_to(answers.patients[:, None], chances.shape)
    asked = np.full(chances.shape, task.multilabel)
    if task.binary:
        asked[..., 1 if task.positive is None else task.positive] = True
    elif not task.multilabel:
        asked = answers.chosen
    chances, flags, owners = chances[asked], flags[asked], owners[asked]
    count = np.clip(answers.num_patients // _CASES_A_BIN, _FEWEST_BINS, _MOST_BINS)
    places = np.searchsorted(np.quantile(chances, np.arange(1, count) / count), chances)
    bins = []
    for place in np.unique(places):
        members = places == place
        term = Term(flags[members].astype(float), np.ones(members.sum(), bool), 1)
        score = sum_of_means([term], owners[members].tolist())
        observed = bounded([score], answers.widening)
        assert observed
        bins.append(Bin(score.images / len(answers.logits), chances[members].mean(), observed))
    return bins
