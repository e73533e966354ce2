"""The optimiser and the schedule that a job's settings name.

The steps are those of ``torch.optim``, through its functions. Its classes import torch's compiler,
which takes longer than a short run.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from qiskit_qccnn.experiments.settings import TrainingSettings

# The functions have no defaults, so these repeat those of the classes.
_sgd = partial(sgd, momentum=0, dampening=0, nesterov=False, maximize=False, fused=True)
_adam = partial(adam, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False, fused=True)
_ADAMW_DECAY = 0.01


class Optimiser:
    """Updates the weights of a network that learn.

    Attributes:
        learning_rate: The rate of the next step.
        state: Adam's tensors for each weight that has had a gradient, by the weight's place.
    """

    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self.learning_rate = settings.learning_rate
        self.state: dict[int, dict[str, Tensor]] = {}
        self._name = settings.optimiser
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        usual_decay = _ADAMW_DECAY if self._name == "adamw" else 0
        self._decay = usual_decay if settings.weight_decay is None else settings.weight_decay

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Update each weight that has a gradient."""
        found = {k: each.grad for k, each in enumerate(self._weights) if each.grad is not None}
        weights: list[Tensor] = [self._weights[place] for place in found]
        gradients = list(found.values())
        if self._name == "sgd":
            momenta: list[Tensor | None] = [None] * len(weights)
            _sgd(weights, gradients, momenta, lr=self.learning_rate, weight_decay=self._decay)
            return
        states = [self._state_of(place) for place in found]
        _adam(
            weights,
            gradients,
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            lr=self.learning_rate,
            weight_decay=self._decay,
            decoupled_weight_decay=self._name == "adamw",
        )

    def resume(self, state: dict[int, dict[str, Tensor]]) -> None:
        """Continue from an earlier optimiser's ``state``."""
        self.state = {}
        for place, saved in state.items():
            for name, tensor in self._state_of(place).items():
                tensor.copy_(saved[name])

    def _state_of(self, place: int) -> dict[str, Tensor]:
        if place not in self.state:
            weight = self._weights[place]
            self.state[place] = {
                "step": weight.new_zeros((), dtype=torch.float32),
                "exp_avg": torch.zeros_like(weight),
                "exp_avg_sq": torch.zeros_like(weight),
            }
        return self.state[place]


def learning_rates(settings: TrainingSettings, steps_an_epoch: int) -> list[float] | None:
    """The schedule's rate at each step of a run, or ``None`` if the rate is constant.

    With this list an epoch can start anywhere, and a checkpoint needs no state for the schedule.
    """
    if settings.schedule == "constant":
        return None
    steps, peak = settings.epochs * steps_an_epoch, settings.learning_rate
    idle = _Idle([{"lr": peak}], {})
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


class _Idle(torch.optim.Optimizer):
    """Holds a rate for a schedule to set, and has no weights."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(param_group)

    def step(self, closure: Any = None) -> Any:
        pass
