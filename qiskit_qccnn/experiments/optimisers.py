"""Adam and SGD, with torch's default settings and its fused steps.

The classes of ``torch.optim`` import torch's compiler, which takes longer than a short run.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from qiskit_qccnn._checks import check_name

_MOMENTS = "exp_avg", "exp_avg_sq"


class Optimiser:
    """Updates parameters from their gradients.

    Attributes:
        state: Adam's tensors for each parameter that has had a gradient, by its place.
    """

    def __init__(self, name: str, parameters: Iterable[Tensor], learning_rate: float) -> None:
        self._name = check_name("optimiser", name, ["adam", "sgd"])
        self._parameters = list(parameters)
        self._options: dict[str, Any] = {
            "lr": learning_rate,
            "weight_decay": 0,
            "maximize": False,
            "fused": True,
        }
        self.state: dict[int, dict[str, Tensor]] = {}

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter that has a gradient."""
        slopes = {k: p.grad for k, p in enumerate(self._parameters) if p.grad is not None}
        pair = [self._parameters[place] for place in slopes], list(slopes.values())
        if self._name == "sgd":
            sgd(
                *pair,
                [None] * len(slopes),
                momentum=0,
                dampening=0,
                nesterov=False,
                **self._options,
            )
            return
        states = [self.state.get(place) or self._start(place) for place in slopes]
        first, second, steps = ([own[key] for own in states] for key in (*_MOMENTS, "step"))
        adam(
            *pair,
            first,
            second,
            [],
            steps,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            **self._options,
        )

    def resume(self, state: dict[int, dict[str, Tensor]]) -> None:
        """Continue from an earlier optimiser's ``state``."""
        for place, saved in state.items():
            for key, tensor in self._start(place).items():
                tensor.copy_(saved[key])

    def _start(self, place: int) -> dict[str, Tensor]:
        parameter = self._parameters[place]
        self.state[place] = {key: torch.zeros_like(parameter) for key in _MOMENTS}
        self.state[place]["step"] = parameter.new_zeros((), dtype=torch.float32)
        return self.state[place]
