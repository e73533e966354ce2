import medmnist
import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from qiskit_qccnn.data import Task, load_dataset
from qiskit_qccnn.experiments import Predictions, score

BINARY = Task(classes=("a", "b"), positive=1)


def sample(rng, classes, multilabel=False, count=300):
    """Logits with ties, which are right more often than not."""
    labels = (
        rng.integers(2, size=(count, classes)) if multilabel else rng.integers(classes, size=count)
    )
    flags = labels if multilabel else np.eye(classes)[labels]
    logits = (flags - 0.5 + rng.normal(size=flags.shape)).round(1)
    task = Task(
        classes=tuple(map(str, range(classes))),
        multilabel=multilabel,
        positive=0 if classes == 2 else None,
    )
    return Predictions([], torch.tensor(logits), task), labels, flags


@pytest.mark.parametrize(
    ("name", "classes"), [("breastmnist", 2), ("organamnist", 11), ("chestmnist", 14)]
)
def test_accuracy_and_auc_equal_medmnists(rng, name, classes):
    answers, labels, _ = sample(rng, classes, name == "chestmnist")
    np.savez(f"{name}.npz", test_labels=labels.reshape(len(labels), -1))
    expected = medmnist.Evaluator(name, "test", root=".").evaluate(answers.probabilities.numpy())
    found = score(answers.logits, torch.tensor(labels), answers.task)
    assert (found.auc, found.accuracy) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_other_scores_equal_scikit_learns(rng, classes):
    answers, labels, _ = sample(rng, classes)
    found, guesses = (
        score(answers.logits, torch.tensor(labels), answers.task),
        answers.logits.argmax(1),
    )
    shown = [0] if classes == 2 else range(classes)
    assert found.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    for rate, member in (found.sensitivity, True), (found.specificity, False):
        recalls = [metrics.recall_score(labels == k, guesses == k, pos_label=member) for k in shown]
        assert rate == pytest.approx(np.mean(recalls))
    assert found.confusion == metrics.confusion_matrix(labels, guesses).tolist()
    assert found.majority_rate == pytest.approx(np.bincount(labels).max() / len(labels))


def test_the_interval_equals_delongs_from_all_pairs(rng):
    answers, labels, _ = sample(rng, 2)
    values = answers.probabilities[:, 1].numpy()
    wins = np.heaviside(np.subtract.outer(values[labels == 1], values[labels == 0]), 0.5)
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    expected = stats.norm.interval(0.95, wins.mean(), np.sqrt(variance))
    assert score(answers.logits, torch.tensor(labels), BINARY).auc_interval == pytest.approx(
        expected
    )


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_interval_of_a_mean_auc_agrees_with_a_bootstrap(rng, multilabel):
    answers, labels, flags = sample(rng, 3, multilabel)
    picks = rng.integers(len(labels), size=(1000, len(labels)))
    ranks, members = stats.rankdata(answers.probabilities.numpy()[picks], axis=1), flags[picks]
    ill, well = members.sum(1), (1 - members).sum(1)
    areas = (((ranks * members).sum(1) - ill * (ill + 1) / 2) / (ill * well)).mean(1)
    low, high = score(answers.logits, torch.tensor(labels), answers.task).auc_interval
    # The deviation of 1,000 resamples is itself uncertain by 2.2%.
    assert (high - low) / 2 == pytest.approx(1.96 * areas.std(), rel=0.08)


def test_what_a_split_cannot_tell_is_undefined():
    logits = torch.tensor([[1.0, 0], [0, 1]])
    one_class = score(logits, torch.tensor([0, 0]), BINARY)
    assert (one_class.auc, one_class.sensitivity, one_class.specificity) == (None, None, 0.5)
    perfect = score(logits, torch.tensor([0, 1]), BINARY)
    assert (perfect.auc, perfect.auc_interval) == (1, None)


def test_always_answering_one_finds_no_malignancy_in_breastmnist(real_data):
    real_data("breastmnist.npz")
    data = load_dataset("breastmnist")
    found = score(torch.tensor([0.0, 1]).expand(156, 2), data.test.labels, data.task)
    assert (found.positive_class, found.sensitivity, found.specificity) == ("malignant", 0, 1)
    assert found.accuracy == found.majority_rate == pytest.approx(114 / 156)
