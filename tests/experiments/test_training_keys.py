"""Schedules, class weights, augmentation, early stopping and the fitted threshold."""

import json
import math

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn
from torch.utils.data import TensorDataset

from qiskit_qccnn import workflows
from qiskit_qccnn.data import Split, Task
from qiskit_qccnn.experiments import Trainer, augmentation, load_model
from qiskit_qccnn.models.balance import BalancedLoss
from qiskit_qccnn.models.threshold import Threshold

SMALL = {"train_size": 40, "val_size": 20, "test_size": 10}
TWO, THREE = Task(classes=("a", "b")), Task(classes=("a", "b", "c"))


def examples(count):
    labels = (torch.arange(count) % 4 == 0).long()
    return Split(torch.randn(count, 1, 4, 4) + labels.view(-1, 1, 1, 1) / 3, labels, [])


def small_network(*last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 2), *last)


@pytest.mark.parametrize("schedule", ["cosine", "one_cycle"])
def test_a_schedule_is_torchs_over_all_the_steps(schedule):
    trainer = Trainer(small_network(), examples(20), examples(8), schedule=schedule, epochs=4)
    rates = []
    trainer._optimiser.step = lambda: rates.append(trainer._optimiser.learning_rate)
    for _ in range(4):
        trainer.run_epoch()
    plain = torch.optim.SGD(small_network().parameters(), lr=0.001)
    if schedule == "cosine":
        steps = torch.optim.lr_scheduler.CosineAnnealingLR(plain, 12)
    else:
        steps = torch.optim.lr_scheduler.OneCycleLR(plain, 0.001, 12)
    expected = []
    for _ in range(12):
        expected += steps.get_last_lr()
        plain.step()
        steps.step()
    assert rates == pytest.approx(expected, rel=1e-9)
    with pytest.raises(ValueError, match="schedule ended"):
        trainer.run_epoch()


@pytest.mark.parametrize("schedule", ["cosine", "one_cycle"])
def test_a_resumed_hybrid_run_equals_an_unbroken_one(schedule):
    def stop(epoch):
        if epoch.epoch == 2:
            raise KeyboardInterrupt

    settings = SMALL | {"model": "hybrid", "epochs": 4, "schedule": schedule, "width": 0.25}
    whole = workflows.run(**settings)
    with pytest.raises(KeyboardInterrupt):
        workflows.run(out="broken", on_epoch=stop, **settings)
    seen = []
    resumed = workflows.run(out="broken", on_epoch=seen.append, **settings)
    assert (len(seen), resumed.history, resumed.test) == (2, whole.history, whole.test)


def test_a_torch_dataset_trains_as_a_split_does():
    splits, histories = (examples(20), examples(8)), []
    for sources in splits, [TensorDataset(*split[:2]) for split in splits]:
        trainer = Trainer(small_network(), *sources, class_weights=True, augment=True)
        histories.append([trainer.run_epoch(), trainer.run_epoch()])
    assert histories[0] == histories[1]


def test_a_torch_dataset_is_not_read_only_to_count_its_classes():
    class Counted(TensorDataset):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    train, val = Counted(*examples(20)[:2]), TensorDataset(*examples(8)[:2])
    found = Trainer(small_network(), train, val, augment=True).run_epoch()
    assert train.reads == 21  # The first image also shows the shapes.
    assert found == Trainer(small_network(), train, val, augment=True, task=TWO).run_epoch()


def test_class_weights_are_scikit_learns():
    logits, labels = torch.randn(30, 3).double(), torch.tensor([0] * 20 + [1] * 7 + [2] * 3)
    weights = compute_sample_weight("balanced", labels)
    expected = log_loss(labels, logits.softmax(1), sample_weight=weights)
    assert BalancedLoss(labels, THREE)(logits, labels).item() == pytest.approx(expected)
    flags = nn.functional.one_hot(labels)
    each = [
        log_loss(own, chances, sample_weight=compute_sample_weight("balanced", own))
        for own, chances in zip(flags.T, logits.sigmoid().T, strict=True)
    ]
    several = BalancedLoss(flags, Task(classes=THREE.classes, multilabel=True))
    assert several(logits, flags).item() == pytest.approx(np.mean(each))


def test_the_threshold_finds_the_point_between_two_like_classes():
    labels = (torch.arange(20_000) % 10 == 0).long()
    margins = torch.randn(20_000) + 2 * labels - 3  # The means are -3 and -1.
    threshold = Threshold(2).eval()
    threshold.fit(torch.stack([0 * margins, margins], 1), labels, TWO)
    assert threshold.by_class(TWO)["b"] == pytest.approx(1 / (1 + math.exp(2)), abs=0.005)


def test_a_class_without_validation_images_leaves_the_threshold_alone():
    threshold = Threshold(3)
    threshold.fit(torch.randn(10, 3), torch.arange(10) % 2, THREE)
    assert threshold.shift.tolist() == [0, 0, 0]
    flags = torch.stack([torch.arange(10) < 2, torch.zeros(10), torch.ones(10)], 1).long()
    threshold.fit(torch.randn(10, 3) + 2, flags, Task(classes=THREE.classes, multilabel=True))
    assert (threshold.shift != 0).tolist() == [True, False, False]


def test_the_model_file_decides_as_the_run_did(rng):
    labels = np.arange(200) % 5 == 0
    images = rng.normal(size=(200, 4, 4)) + labels[:, None, None] / 2
    np.savez("rare.npz", images=images, labels=labels.astype(int))
    settings = {"dataset": "rare.npz", "model": "linear", "epochs": 5, "best_by": "auc"}
    plain, fitted = workflows.run(**settings), workflows.run(fit_threshold=True, **settings)
    assert fitted.test_auc == plain.test_auc
    shift = load_model(fitted.folder).network.threshold.shift
    val = fitted.predictions("val")
    moved = val.predictions.logits - plain.predictions("val").predictions.logits
    assert shift.abs().min() > 0.01
    assert torch.allclose(moved.float(), shift, atol=1e-5)
    chances = val.predictions.logits.softmax(1)
    right = [chances[val.labels == k, k].mean().item() for k in range(2)]
    assert right[0] == pytest.approx(right[1], abs=1e-3)
    assert fitted.val_accuracy == (chances.argmax(1) == val.labels).double().mean()
    best = max(epoch.val_auc for epoch in fitted.history)
    assert roc_auc_score(val.labels, chances[:, 1]) == pytest.approx(best)


def test_patience_stops_a_run_that_no_longer_improves():
    run = workflows.run(model="linear", learning_rate=5, best_by="loss", patience=2, **SMALL)
    assert len(run.history) == run.best_epoch + 2 < 20
    with pytest.raises(ValueError, match="patience is not read"):
        workflows.run(best_by="last", patience=2)


@pytest.mark.parametrize("shape", [(1, 21, 41), (3, 17, 21, 35)])
def test_a_turn_keeps_distances_in_an_oblong_image(shape, monkeypatch):
    for name in "SHIFT", "ZOOM", "LIGHT":
        monkeypatch.setattr(augmentation, name, 0)
    monkeypatch.setattr(augmentation, "TURN", 1)
    axes = [torch.arange(side) - side // 2 for side in shape[1:]]
    squares = sum(axis**2 for axis in torch.meshgrid(*axes, indexing="ij"))
    ball = torch.exp(-squares / 12).expand(6, *shape)
    assert (augmentation.augmented(ball, flips=True) - ball).abs().max() < 0.07


@pytest.mark.parametrize(("flips", "fewest", "most"), [(False, 0, 0), (True, 70, 130)])
def test_only_flips_move_a_mark_to_the_other_side(flips, fewest, most):
    images = torch.zeros(200, 1, 20, 20)
    images[..., 3:6, 3:6] = 1
    places = augmentation.augmented(images, flips).flatten(1).argmax(1)
    assert fewest <= (places % 20 >= 10).sum() <= most
    assert (places // 20 < 10).all()
    assert len(places.unique()) > 10
    assert images.sum() == 200 * 9


def test_augmentation_leaves_the_validation_images_alone():
    network, val = small_network(), examples(8)
    epoch = Trainer(network, examples(20), val, augment=True).run_epoch()
    expected = nn.functional.cross_entropy(network(val.images), val.labels)
    assert epoch.val_loss == pytest.approx(expected.item())


@pytest.mark.parametrize("augment", [False, True])
def test_a_run_records_the_ranges_of_its_augmentation(augment):
    run = workflows.run(model="linear", augment=augment, epochs=1, train_size=20)
    record = json.loads((run.folder / "run.json").read_text())
    ranges = {"turn_degrees": 10, "shift": 0.08, "zoom": 0.1, "light": 0.2}
    assert record.get("augmentation") == (ranges if augment else None)
