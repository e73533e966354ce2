"""The optimiser and the schedule that a job's settings name."""

import torch
from torch import nn
from torch.optim import Optimizer, lr_scheduler

from qiskit_qccnn.experiments.settings import TrainingSettings

_OPTIMISERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


def make_optimiser(network: nn.Module, settings: TrainingSettings) -> Optimizer:
    """An optimiser of the weights that learn."""
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    decay = settings.model_dump(include={"weight_decay"}, exclude_none=True)
    kind = _OPTIMISERS[settings.optimiser]
    return kind(trainable, lr=settings.learning_rate, fused=True, **decay)


def learning_rates(settings: TrainingSettings, steps_an_epoch: int) -> list[float] | None:
    """The schedule's rate at each step of a run, or ``None`` if the rate is constant.

    With this list an epoch can start anywhere, and a checkpoint needs no state for the schedule.
    """
    if settings.schedule == "constant":
        return None
    steps, peak = settings.epochs * steps_an_epoch, settings.learning_rate
    idle = torch.optim.SGD([torch.zeros(1)], lr=peak)
    schedule: lr_scheduler.LRScheduler
    if settings.schedule == "cosine":
        schedule = lr_scheduler.CosineAnnealingLR(idle, steps)
    else:
        schedule = lr_scheduler.OneCycleLR(idle, peak, steps, cycle_momentum=False)
    idle.step()  # Torch warns if a schedule moves before its optimiser has.
    rates = []
    for _ in range(steps):
        rates.append(float(schedule.get_last_lr()[0]))
        schedule.step()
    return rates
