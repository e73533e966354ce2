"""Whether a run should keep its last epoch on nodes, or the one that validated best.

python tests/benchmarks/kept_epoch.py

Each rule is judged on the device, by training images that were held back. No test image is used.
"""

import copy

import numpy as np
import torch
from timing import print_header, print_row
from torch.nn.functional import cross_entropy

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import Trainer, load_job
from qiskit_qccnn.experiments.running.classifying import placed_for
from qiskit_qccnn.experiments.running.device_training import device_trainer
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.nn.placement import placed

JOB = {"backend": "fake_kingston", "plan": "fitted", "encoding": "higher_order", "layers": 3}
JOB |= {"epochs": 15, "device_epochs": 5, "hidden_errors": 1}
SEEDS, TRAIN_SIZES = range(5, 10), (900, 200)
RULES = {
    "Last": lambda epoch: epoch.epoch,
    "Best accuracy": lambda epoch: (epoch.val_accuracy, -epoch.val_loss),
    "Best loss": lambda epoch: -epoch.val_loss,
}


def held_back(setup):
    """Up to 300 of the training split's images that ``train_size`` left out, and their labels."""
    whole, used = load_dataset("digits").train, set(setup.data.train.names)
    rows = [row for row, name in enumerate(whole.names) if name not in used][:300]
    return whole.images[rows], whole.labels[rows]


def judge_rules(seed, train_size):
    """For each rule, the loss and the accuracy of the epoch that it keeps."""
    job = load_job(**JOB, seed=seed, hidden_seed=seed, train_size=train_size)
    setup, backend = Setup.of(job, load_dataset(job)), job.make_backend()
    model, states = setup.build(backend.local()), {}
    with placed(model.network, backend.local(setup.circuit)):
        trainer = Trainer(model.network, **setup.trainer_arguments)
        for _ in range(job.epochs - job.device_epochs):
            trainer.run_epoch()
        trainer.restore_best()
    with device_trainer(model.network, setup, trainer.history, backend) as trainer:
        for _ in range(job.device_epochs):
            epoch = trainer.run_epoch()
            states[epoch] = copy.deepcopy(model.network.state_dict())
    images, labels = held_back(setup)
    kept, scores = [max(states, key=rule) for rule in RULES.values()], {}
    for epoch in dict.fromkeys(kept):
        model.network.load_state_dict(states[epoch])
        with placed_for(model.network, images, backend):
            logits = model.logits(images)
        accuracy = (logits.argmax(1) == labels).double().mean()
        scores[epoch] = cross_entropy(logits, labels).item(), accuracy.item()
    return [scores[epoch] for epoch in kept]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_header("Training images", "Seed", *(f"{rule}: loss, accuracy" for rule in RULES))
    for size in TRAIN_SIZES:
        rows = {seed: judge_rules(seed, size) for seed in SEEDS}
        rows["Mean"] = np.mean(list(rows.values()), 0)
        for seed, row in rows.items():
            print_row(str(size), str(seed), *(f"{loss:.3f}, {right:.3f}" for loss, right in row))
