"""How a trained model's accuracy falls with fewer shots and with more noise."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qiskit_qccnn.data import Split
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.experiments.scores import accuracy, decisions
from qiskit_qccnn.nn import QuantumLayer, get_backend
from qiskit_qccnn.noise import Device


class Trial(NamedTuple):
    """The result at one noise strength and shot count.

    Attributes:
        strength: The factor on the calibration's noise.
        shots: Shots for each window, or ``None`` for exact values.
        accuracy: The mean over the repeats.
        deviation: The standard deviation between the repeats.
        agreement: The share of predictions that equal the ideal model's.
    """

    strength: float
    shots: int | None
    accuracy: float
    deviation: float
    agreement: float


def measure_robustness(
    model: Classifier,
    split: Split,
    devices: dict[float, Device | None],
    shots: Sequence[int],
    repeats: int,
    seed: int,
) -> Iterator[Trial]:
    """Score ``model`` on the device of each strength, exactly and with each shot count."""
    layer = model.network[0]
    if not isinstance(layer, QuantumLayer):
        raise ValueError("A classical model has no shots or noise to vary.")
    ideal = decisions(model.logits(split.images), model.task.multilabel)
    rng = np.random.default_rng(seed)
    for strength, device in devices.items():
        for count in [*shots, None]:
            layer.backend = get_backend("torch", shots=count, calibration=device, seed=rng)
            # Copies of an image side by side are simulated once, and draw shots of their own.
            copies = repeats if count else 1
            logits = model.logits(split.images.repeat_interleave(copies, 0))
            runs = logits.unflatten(0, (-1, copies)).unbind(1)
            scores = [accuracy(run, split.labels) for run in runs]
            deviation = float(np.std(scores, ddof=1)) if count else 0.0
            agreement = float(np.mean([accuracy(run, ideal) for run in runs]))
            yield Trial(strength, count, float(np.mean(scores)), deviation, agreement)
