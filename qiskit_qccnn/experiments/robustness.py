"""How a trained model's accuracy falls with fewer shots and with more noise."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Split
from qiskit_qccnn.evaluation.scores import accuracy, decisions
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.nn import get_backend
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.noise import Device

TOLERANCE = 0.01
"""Shots are enough when accuracy is no further than this below that with exact values."""

_BATCH_VALUES = 2**22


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
    if not quantum_layers(model.network):
        raise InputError("A classical model has no shots or noise to vary.")

    def runs(device: Device | None, count: int | None) -> Sequence[Tensor]:
        rng = np.random.default_rng([seed, count or 0])  # whatever else is tried
        backend = get_backend("torch", shots=count, calibration=device, seed=rng)
        # Copies of an image side by side are simulated once, and draw shots of their own.
        copies = repeats if count else 1
        parts = split.images.split(max(1, _BATCH_VALUES // (copies * split.images[0].numel())))
        with placed(model.network, backend):
            logits = torch.cat([model.logits(part.repeat_interleave(copies, 0)) for part in parts])
        return logits.unflatten(0, (-1, copies)).unbind(1)

    ideal = decisions(runs(None, None)[0], model.task)
    for strength, device in devices.items():
        for count in [*shots, None]:
            found = runs(device, count)
            scores = [accuracy(run, split.labels, model.task) for run in found]
            deviation = float(np.std(scores, ddof=1)) if count else 0.0
            agreement = float(np.mean([accuracy(run, ideal, model.task) for run in found]))
            yield Trial(strength, count, float(np.mean(scores)), deviation, agreement)


def enough_shots(trials: Sequence[Trial]) -> dict[float, int | None]:
    """For each strength, the fewest shots from which on accuracy is within ``TOLERANCE``."""
    enough: dict[float, int | None] = {}
    for exact in (trial for trial in trials if not trial.shots):
        own = {t.shots: t.accuracy for t in trials if t.strength == exact.strength and t.shots}
        short = [count for count in own if own[count] < exact.accuracy - TOLERANCE]
        enough[exact.strength] = min((c for c in own if c > max(short, default=0)), default=None)
    return enough
