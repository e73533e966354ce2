import medmnist
import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from qiskit_qccnn.data import Task, load_dataset
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation import Predictions, patient_score, score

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


def test_the_variance_equals_delongs_from_all_pairs(rng):
    answers, labels, _ = sample(rng, 2)
    values = answers.probabilities[:, 1].numpy()
    wins = np.heaviside(np.subtract.outer(values[labels == 1], values[labels == 0]), 0.5)
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    auc = patient_score("auc", answers.logits, torch.tensor(labels), BINARY, range(len(labels)))
    assert np.square(auc.influence).sum() == pytest.approx(variance)
    expected = stats.norm.interval(0.95, wins.mean(), np.sqrt(variance))
    found = score(answers.logits, torch.tensor(labels), BINARY).auc_interval
    assert found == pytest.approx(expected, abs=0.01)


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
    assert perfect.auc == 1
    assert perfect.auc_interval[0] < 0.5


def test_always_answering_one_finds_no_malignancy_in_breastmnist(real_data):
    real_data("breastmnist.npz")
    data = load_dataset("breastmnist")
    found = score(torch.tensor([0.0, 1]).expand(156, 2), data.test.labels, data.task)
    assert (found.positive_class, found.sensitivity, found.specificity) == ("malignant", 0, 1)
    assert found.accuracy == found.majority_rate == pytest.approx(114 / 156)


def clustered(rng, classes):
    """Answers on 120 patients, each with one to six images that share most of their error."""
    answers, labels, _ = sample(rng, classes, count=120)
    owners = np.repeat(np.arange(120), rng.integers(1, 7, 120))
    logits = answers.logits[owners] + 0.3 * torch.tensor(rng.normal(size=(len(owners), classes)))
    return logits, torch.tensor(labels[owners]), answers.task, owners


SLOW = {
    "auc": lambda flags, chances, chosen: metrics.roc_auc_score(flags, chances),
    "accuracy": lambda flags, chances, chosen: (flags == chosen).all(1).mean(),
    "balanced_accuracy": lambda flags, chances, chosen: np.mean(
        (flags * chosen).sum(0) / flags.sum(0)
    ),
    "loss": lambda flags, chances, chosen: -np.log(chances[flags == 1]).mean(),
}


@pytest.mark.parametrize("metric", SLOW)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_scores_error_is_that_of_leaving_out_each_patient(rng, metric, classes):
    logits, labels, task, owners = clustered(rng, classes)
    one_hot = np.eye(classes, dtype=int)
    columns = one_hot[labels], logits.softmax(1).numpy(), one_hot[logits.argmax(1)]
    without = [SLOW[metric](*(each[owners != k] for each in columns)) for k in range(120)]
    found = patient_score(metric, logits, labels, task, owners)
    assert found.value == pytest.approx(SLOW[metric](*columns))
    # The jackknife is known to be larger, by about a patient's share of their class.
    assert np.linalg.norm(found.influence) == pytest.approx(np.std(without) * 119**0.5, rel=0.04)


@pytest.mark.parametrize("multilabel", [False, True])
def test_copies_of_each_image_do_not_narrow_an_interval(rng, multilabel):
    answers, labels, _ = sample(rng, 3, multilabel)
    once = score(answers.logits, torch.tensor(labels), answers.task)
    owners = np.repeat(np.arange(len(labels)), 5)
    origins = Origins(list(map(str, owners)), [False] * len(owners))
    copied = score(answers.logits[owners], torch.tensor(labels[owners]), answers.task, origins)
    assert (copied.count, copied.patients) == (1500, 300)
    # Only the quantile differs, which is Student's for patients with several images.
    assert np.ptp(copied.auc_interval) == pytest.approx(np.ptp(once.auc_interval), rel=0.01)


def test_balanced_accuracy_of_several_labels_is_the_mean_of_each_labels(rng):
    answers, labels, _ = sample(rng, 3, True)
    each = map(metrics.balanced_accuracy_score, labels.T, (answers.logits > 0).T, strict=True)
    found = score(answers.logits, torch.tensor(labels), answers.task)
    assert found.balanced_accuracy == pytest.approx(np.mean(list(each)))


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        ("AD/CN", None),
        ("Parasitized/Uninfected", None),
        ("fracture/intact", None),
        ("carcinoma/melanocytic nevus", None),
        ("benign/normal", None),
        ("1/2", None),
        ("-1/0", None),
        ("nodule/notch", None),
        ("0/1", "1"),
        ("Benign/Malignant", "Malignant"),
        ("COVID/normal", "COVID"),
        ("no_tumour/tumour", "tumour"),
        ("fractured/not fractured", "fractured"),
        ("healthy/not healthy", "not healthy"),
        ("abnormal/normal", "abnormal"),
        ("no/yes", "yes"),
        ("negative/positive", "positive"),
    ],
)
def test_a_positive_class_is_named_only_where_it_is_unmistakable(names, positive, rng):
    labels = np.array(names.split("/") * 10)
    np.savez("set.npz", images=rng.normal(size=(20, 6, 6)), labels=labels)
    data = load_dataset("set.npz")
    found = score(torch.tensor([[1.0, 0]]).expand(20, 2), torch.arange(20) % 2, data.task)
    assert found.positive_class == positive
    assert (found.sensitivity is None) == (positive is None)
    assert found.recalls == dict(zip(data.task.classes, [1, 0], strict=True))


def test_medmnists_table_names_the_positive_class(rng):
    images = rng.integers(256, size=(20, 6, 6), dtype=np.uint8)
    np.savez("vesselmnist3d.npz", images=images, labels=np.arange(20) % 2)
    task = load_dataset("vesselmnist3d.npz").task
    assert task.classes[task.positive] == "aneurysm"
