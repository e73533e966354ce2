import copy

import numpy as np
import pytest
import torch
from torch import nn

from qiskit_qccnn import QuantumConv2d, get_backend
from qiskit_qccnn.data import Split
from qiskit_qccnn.experiments import Trainer, load_model, load_run
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.workflows import run

SMALL = {"train_size": 64, "val_size": 30, "test_size": 30, "epochs": 4}


def split(count, side=4):
    images = torch.rand(count, 1, side, side) * 2 - 1
    return Split(images, (images.mean((1, 2, 3)) > 0).long(), [])


def network(side=4, **options):
    return nn.Sequential(QuantumConv2d(1, 4, 2, 2, **options), nn.Flatten(), nn.Linear(side**2, 2))


@pytest.mark.parametrize(("name", "kind"), [("adam", torch.optim.Adam), ("sgd", torch.optim.SGD)])
@pytest.mark.parametrize("trainable", [True, False])
def test_the_trainer_equals_a_bare_loop(name, kind, trainable):
    ours, train = network(trainable=trainable), split(21)
    bare = copy.deepcopy(ours)
    trainer = Trainer(
        ours, train, split(5), batch_size=8, learning_rate=0.1, seed=3, optimiser=name
    )
    optimiser = kind(bare.parameters(), 0.1)
    for epoch in 1, 2:
        trainer.run_epoch()
        with seeded(None, 3, epoch):
            order = torch.randperm(21)
        for batch in order.split(8):
            optimiser.zero_grad()
            nn.functional.cross_entropy(bare(train.images[batch]), train.labels[batch]).backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), bare.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("best_by", ["accuracy", "loss", "last"])
def test_the_chosen_epoch_is_the_one_restored(best_by):
    model, val = network(), split(40)
    trainer = Trainer(model, split(16), val, batch_size=4, learning_rate=1, seed=0, best_by=best_by)
    epochs = [trainer.run_epoch() for _ in range(8)]
    trainer.restore_best()
    logits = model(val.images)
    loss = nn.functional.cross_entropy(logits, val.labels).item()
    found = {"loss": loss, "last": loss, "accuracy": (logits.argmax(1) == val.labels).sum() / 40}
    expected = {
        "loss": min(epoch.val_loss for epoch in epochs),
        "last": epochs[-1].val_loss,
        "accuracy": max(epoch.val_accuracy for epoch in epochs),
    }
    assert float(found[best_by]) == pytest.approx(expected[best_by], rel=1e-5)


def test_a_frozen_filter_sees_each_of_6000_images_once():
    backend = get_backend("aer_simulator")
    model = network(28, backend=backend, trainable=False)
    trainer = Trainer(
        model, split(5900, 28), split(100, 28), batch_size=256, learning_rate=0.01, seed=0
    )
    for _ in range(3):
        trainer.run_epoch()
    assert backend.usage.windows == 6000 * 196
    assert backend.usage.rows < 500


def test_a_frozen_filter_with_shots_draws_new_noise_in_each_epoch():
    backend = get_backend("torch", shots=8)
    model = network(backend=backend, trainable=False)
    trainer = Trainer(model, split(8), split(2), batch_size=8, learning_rate=0.01, seed=0)
    trainer.run_epoch(), trainer.run_epoch()
    assert backend.usage.windows == 2 * 10 * 4


def stop_after(number):
    def stop(epoch):
        if epoch.epoch == number:
            raise KeyboardInterrupt

    return stop


@pytest.mark.parametrize(
    "settings", [{}, {"shots": 16, "gradient": "backprop"}, {"model": "kulkarni", "width": 0.1}]
)
def test_an_interrupted_run_resumes_to_the_same_result(settings):
    whole = run(out="whole", **SMALL, **settings)
    with pytest.raises(KeyboardInterrupt):
        run(on_epoch=stop_after(2), **SMALL, **settings)
    seen = []
    resumed = run(on_epoch=seen.append, **SMALL, **settings)
    assert [epoch.epoch for epoch in seen] == [3, 4]
    assert (resumed.history, resumed.test) == (whole.history, whole.test)
    assert resumed.execution.usage == whole.execution.usage
    weights = [load_model(each.folder).network.state_dict() for each in (whole, resumed)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_run_never_overwrites_another(tmp_path):
    quick = SMALL | {"epochs": 1}
    first, second, other = run(**quick), run(**quick), run(seed=1, **quick)
    assert len({first.folder, second.folder, other.folder}) == 3
    assert first.history == second.history != other.history
    with pytest.raises(FileExistsError, match="holds a finished run"):
        run(out=first.folder, **quick)
    with pytest.raises(KeyboardInterrupt):
        run(out="half", on_epoch=stop_after(1), **SMALL)
    with pytest.raises(FileExistsError, match="unfinished run with other settings"):
        run(out="half", seed=1, **SMALL)
    with pytest.raises(FileExistsError, match="holds other files"):
        run(out=tmp_path, **quick)
    assert load_run(first.folder) == first


def test_the_users_random_numbers_are_left_alone():
    before = torch.get_rng_state()
    load_model(run(**SMALL).folder)
    assert torch.equal(before, torch.get_rng_state())


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        run(classical=True, optimiser="sgd", learning_rate=1e30, **SMALL)


def test_rx_reaches_the_papers_accuracy_on_breastmnist(real_data):
    real_data("breastmnist.npz")
    runs = [run(dataset="breastmnist", seed=seed) for seed in range(3)]
    assert (runs[0].settings["learning_rate"], runs[0].settings["batch_size"]) == (0.001, 8)
    assert np.mean([each.val_accuracy for each in runs]) >= 0.84
