from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.calibration import calibration_curve
from studies import TASK, agresti_coull, simulate

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Answers, assess, mean_interval, patient_test, score
from qiskit_qccnn.evaluation.assessment import class_scores, reliability
from qiskit_qccnn.evaluation.influence import mean_precision

THREE = Task(classes=("a", "b", "c"))
LABELS = Task(classes=("a", "b", "c"), multilabel=True)


def noisy(rng, task, count=90, runs=1):
    classes = len(task.classes)
    labels = rng.integers(2, size=(count, 3)) if task.multilabel else np.arange(count) % classes
    flags = labels if task.multilabel else np.eye(classes)[labels]
    logits = torch.tensor(rng.normal(flags - 0.5, size=(runs, count, classes)))
    return Answers.of(logits, torch.tensor(labels), task, range(count))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_agree_with_scikit_learn_and_agresti_coull(positive, rng):
    answers = noisy(rng, Task(classes=("a", "b"), positive=positive))
    found = assess(answers)
    truth, chances = answers.flags[:, positive], answers.chances[0, :, positive]
    assert found.auc.value == pytest.approx(metrics.roc_auc_score(truth, chances))
    assert found.auc[1:] == score(answers.logits[0], answers.labels, answers.task).auc_interval
    area = metrics.average_precision_score(truth, chances)
    assert found.average_precision.value == pytest.approx(area)
    assert found.brier.value == pytest.approx(metrics.brier_score_loss(truth, chances))
    tn, fp, fn, tp = metrics.confusion_matrix(truth, chances > 0.5).ravel().tolist()
    shares = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (right, wrong) in (shares | {"accuracy": (tp + tn, fp + fn)}).items():
        expected = right / (right + wrong), *agresti_coull(right, wrong)
        assert getattr(found, name) == pytest.approx(expected)


@pytest.mark.parametrize("task", [THREE, LABELS])
def test_more_classes_agree_with_scikit_learn(task, rng):
    answers = noisy(rng, task)
    found, flags, chances, chosen = (
        assess(answers),
        answers.flags,
        *answers.chances,
        *answers.chosen,
    )
    brier = metrics.brier_score_loss
    expected = {
        "auc": metrics.roc_auc_score(flags, chances),
        "average_precision": metrics.average_precision_score(flags, chances),
        "sensitivity": metrics.recall_score(flags, chosen, average="macro"),
        "ppv": metrics.precision_score(flags, chosen, average="macro"),
        "brier": brier(flags.ravel(), chances.ravel()) if task.multilabel else None,
    }
    expected["brier"] = expected["brier"] or brier(answers.labels, chances)
    assert {name: getattr(found, name).value for name in expected} == pytest.approx(expected)
    last = class_scores(answers, [2]).specificity.value
    assert last == pytest.approx(metrics.recall_score(~flags[:, 2], ~chosen[:, 2]))


def test_a_patients_influence_on_average_precision_is_the_slope_in_their_weight(rng):
    flags, patients = rng.random((60, 2)) < 0.4, np.arange(60) // 3
    scores = (flags + rng.normal(size=(60, 2))).round(1)  # Rounding makes ties.

    def area(patient, step):
        weights = 1 + step * (patients == patient)
        return metrics.average_precision_score(flags, scores, sample_weight=weights)

    slopes = np.array([(area(k, 1e-5) - area(k, -1e-5)) / 2e-5 for k in range(20)])
    found = mean_precision(flags, scores, patients.tolist())
    np.testing.assert_allclose(found.influence, slopes * np.sqrt(20 / 19), atol=1e-8)


def test_copies_of_a_patients_image_narrow_no_interval(rng):
    once = noisy(rng, TASK)
    rows = np.repeat(np.arange(90), 8)
    often = Answers.of(once.logits[:, rows], once.labels[rows], TASK, rows.tolist())
    for name in "auc", "average_precision", "sensitivity", "npv", "balanced_accuracy", "brier":
        few, many = getattr(assess(once), name), getattr(assess(often), name)
        assert many == pytest.approx(few)
    assert assess(often.by_patient()).auc == pytest.approx(assess(once).auc)


def test_seeds_and_folds_widen_an_interval(rng):
    answers = noisy(rng, TASK, runs=3)
    briers = [assess(replace(answers, logits=run[None])).brier.value for run in answers.logits]
    found, (low, high) = assess(answers).brier, mean_interval(briers, level=0.68)
    assert found.value == pytest.approx(np.mean(briers))
    assert found.low < low < high < found.high
    one = replace(answers, logits=answers.logits[:1])
    plain, pooled = assess(one).auc, assess(replace(one, widening=1.5)).auc
    assert pooled.high - pooled.low == pytest.approx(1.5 * (plain.high - plain.low), rel=0.1)


def test_intervals_cover_the_truth_with_several_images_a_patient(rng):
    def draw(patients):
        study = simulate(rng, 1, several=True, patients=patients, luck=0)
        return assess(Answers.of(study.logits["model"], study.labels, TASK, study.patients))

    truth, studies = draw(20_000), [draw(80) for _ in range(120)]
    for name in "auc", "sensitivity", "specificity", "accuracy", "brier":
        value, found = getattr(truth, name).value, [getattr(each, name) for each in studies]
        # Of 120, a true 95% gives fewer than 105 once in a thousand times.
        assert sum(each.low < value < each.high for each in found) >= 105


NEAR_THE_BOUNDS = {
    "a high AUC": {"skill": 2.3, "patients": 40},
    "an AUC that is mostly 1": {"skill": 4.4, "patients": 40},
    "five ill patients": {"skill": 2.3, "patients": 100, "share_ill": 0.05},
    "ill patients who look healthy": {"skill": 3.3, "patients": 40, "unseen": 0.1},
    "a threshold that few pass": {"skill": 2.3, "patients": 40, "threshold": 2.4},
}


@pytest.mark.parametrize("design", NEAR_THE_BOUNDS.values(), ids=NEAR_THE_BOUNDS)
def test_intervals_cover_the_truth_where_errors_are_few(design, rng):
    def draw(**changes):
        study = simulate(rng, 1, several=False, luck=0, **design | changes)
        logits = design["skill"] * study.logits["model"]
        return assess(Answers.of(logits, study.labels, TASK, study.patients))

    truth, studies = draw(patients=20_000), [draw() for _ in range(60)]
    for name in "auc", "average_precision", "sensitivity", "balanced_accuracy", "brier":
        value, found = getattr(truth, name).value, [getattr(each, name) for each in studies]
        # Of 60, a true 95% gives fewer than 52 three times in a thousand.
        assert sum(each.low < value < each.high for each in found) >= 52, name


def test_the_interval_of_a_difference_covers_it_where_errors_are_few(rng):
    def compare(patients):
        study = simulate(rng, 2, several=False, patients=patients, skill=3, lead=1, luck=0)
        return patient_test(*study.scores().values())

    truth, intervals = compare(20_000).difference, [compare(40).interval for _ in range(60)]
    assert sum(low < truth < high for low, high in intervals) >= 52


def test_what_the_images_cannot_show_is_none():
    ill = Answers.of([torch.tensor([[0.0, 1]] * 30)], torch.ones(30).long(), TASK, [0, 1, 2] * 10)
    found = assess(ill)
    assert found.auc is found.specificity is found.npv is found.average_precision is None
    assert found.sensitivity.low < 0.5  # Three patients prove little with any number of images.
    assert assess(ill.only(ill.patients == 0)).sensitivity == (1, None, None)


@pytest.mark.parametrize(("positive", "labels"), [(0, [0, 1]), (1, [1, 1]), (None, [1])])
def test_a_patient_has_the_finding_of_any_image(positive, labels):
    chances = torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]])
    task = Task(classes=("a", "b"), positive=positive)
    found = Answers.of([chances.log()], torch.tensor([0, 1, 1]), task, "ppq").by_patient()
    assert found.labels.tolist() == labels
    np.testing.assert_allclose(found.chances[0, :, 1], [0.4, 0.8][-len(labels) :], rtol=1e-6)


def test_a_patient_has_all_the_labels_of_their_images():
    labels = torch.tensor([[1, 0, 0], [0, 1, 0]])
    found = Answers.of([99.0 * (2 * labels - 1)], labels, LABELS, "pp").by_patient()
    assert found.labels.tolist() == [[1, 1, 0]]
    np.testing.assert_allclose(found.chances, [[[0.5, 0.5, 0]]], atol=1e-12)


def test_reliability_agrees_with_scikit_learn(rng):
    answers = noisy(rng, TASK, count=200)
    observed, predicted = calibration_curve(
        answers.labels, answers.chances[0, :, 1], n_bins=10, strategy="quantile"
    )
    found = [(each.predicted, each.observed.value) for each in reliability(answers)]
    np.testing.assert_allclose(found, np.c_[predicted, observed])
    three = noisy(rng, THREE, runs=2)
    right = sum(each.answers * each.observed.value for each in reliability(three))
    assert right / 90 == pytest.approx(assess(three).accuracy.value)


def test_the_worst_errors_are_of_different_patients():
    margins = torch.tensor([5.0, -9, -3, -8, -1, -4])
    logits = torch.stack([torch.zeros(6), margins], 1)
    answers = Answers.of([logits], torch.ones(6).long(), TASK, "abcbde")
    assert (answers.worst_errors(3), answers.worst_errors(9)) == ([1, 5, 2], [1, 5, 2, 4])
