"""Measures a network's filters ahead of a pass, with one request for each layer."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.interface import Backend, Filters
from qiskit_qccnn.nn.nodes import FittedPlan, Measured, MeasuredGrid, Sensitivity
from qiskit_qccnn.nn.placement import placed, quantum_layers
from qiskit_qccnn.simulator import Simulator

if TYPE_CHECKING:
    from qiskit_qccnn.nn.devices import DeviceBackend

_PROBED_WINDOWS, _LEAST_IMAGES, _MOST_IMAGES = 3000, 4, 32
"""The logits' slopes are found for evenly spaced images with about this many windows in all."""

_MOST_WINDOWS = 2**21
"""Nodes and checks are chosen among evenly spaced windows, if a pass has more than this."""

_PROBES = 4
"""How many random sums of an image's logits stand for all of them."""


class StandIn(Backend):
    """Gives a layer the outputs of a function that is at hand. ``function`` can be assigned."""

    def __init__(self, function: Filters) -> None:
        super().__init__("nodes", gradient="shift", grid=False)
        self.function = function

    @classmethod
    def ideal(cls, circuit: FilterCircuit) -> StandIn:
        """One that gives the ideal outputs for now."""
        return cls(Simulator(circuit.measurements, circuit.angles))

    @property
    def repeatable(self) -> bool:
        return False

    def filters(self, circuit: FilterCircuit) -> Filters:
        return lambda windows, weights: self.function(windows, weights)


def at_measured_weights(measured: Measured) -> Filters:
    """The filters of a layer whose weights stay as they were measured."""
    return lambda windows, _: measured(windows)


def measure_ahead(
    network: nn.Module, batches: Sequence[Tensor], backend: DeviceBackend, *, aim: bool = True
) -> dict[QuantumLayer, Measured]:
    """Each layer's filters for all these images. Later layers see the earlier ones' values.

    A layer that one pass calls several times is left out, since its windows follow from itself.

    Args:
        network: The network.
        batches: The images.
        backend: A device whose plan is the grid or the fitted one.
        aim: Plan for the error of the logits, which takes a trained network.
    """
    survey, measured = _Survey(network), dict[QuantumLayer, Measured]()
    with placed(network.eval(), survey.stand_ins.__getitem__):
        for layer, each in survey.called_once(batches[0][:1]).items():
            weights, total = layer.weight.detach()[..., None], each * sum(map(len, batches))
            backend.usage.windows += len(weights) * total
            if backend.grid:
                measured[layer] = MeasuredGrid(backend, layer.circuit, weights)
            else:
                # A stride that shares no factor with an image's windows visits every place alike.
                strides = itertools.count(-(-total // _MOST_WINDOWS))
                stride = next(own for own in strides if math.gcd(own, each) == 1)
                windows = survey.windows(layer, batches, stride)
                images = survey.sensitivities(layer, batches, each) if aim else []
                goal = backend.goal._replace(image_windows=each, stride=stride)
                plan = FittedPlan(backend, layer.circuit)
                measured[layer] = plan.measure(windows, weights, goal, images)
            survey.stand_ins[layer].function = at_measured_weights(measured[layer])
    return measured


class _Survey:
    """Passes through a network whose layers are ideal until they have been measured."""

    def __init__(self, network: nn.Module) -> None:
        self._network, self._home = network, next(network.parameters()).device
        self._calls: dict[QuantumLayer, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self.stand_ins = {layer: StandIn.ideal(layer.circuit) for layer in quantum_layers(network)}
        for layer, stand_in in self.stand_ins.items():
            stand_in.function = partial(self._watch, layer, stand_in.function)

    def called_once(self, image: Tensor) -> dict[QuantumLayer, int]:
        """The layers that a pass calls once, in its order, each with its windows in one image."""
        with torch.no_grad():
            self._pass(image)
        once = {layer: calls[0] for layer, calls in self._calls.items() if len(calls) == 1}
        return {layer: windows.shape[2] for layer, (windows, _) in once.items()}

    @torch.no_grad()
    def windows(self, layer: QuantumLayer, batches: Sequence[Tensor], stride: int) -> Tensor:
        """Every so many of the windows that the layer sees."""
        found, seen = [], 0
        for batch in batches:
            self._pass(batch[:])  # indexing reads images that are kept on disk
            for windows, _ in self._calls[layer]:
                found.append(windows[..., -seen % stride :: stride].to("cpu", copy=True))
                seen += windows.shape[2]
        return torch.cat(found, dim=2)

    @torch.enable_grad()
    def sensitivities(
        self, layer: QuantumLayer, batches: Sequence[Tensor], image_windows: int
    ) -> list[Sensitivity]:
        """How the logits of a few images depend on the layer's outputs."""
        places = [(batch, place) for batch in batches for place in range(len(batch))]
        count = np.clip(_PROBED_WINDOWS // image_windows, _LEAST_IMAGES, _MOST_IMAGES)
        rng, found = np.random.default_rng(0), []
        for batch, place in places[:: -(-len(places) // count)]:
            logits = self._pass(batch[place : place + 1]).flatten()
            if not (logits.requires_grad and self._calls[layer]):
                continue
            seen, values = self._calls[layer][0]
            probes = torch.from_numpy(rng.choice([-1, 1], (_PROBES, len(logits)))).to(logits)
            options = {"retain_graph": True, "materialize_grads": True}
            slopes = [torch.autograd.grad(logits, values, p, **options)[0] for p in probes]
            found.append(Sensitivity(seen, torch.stack(slopes)))
        return found

    def _pass(self, images: Tensor) -> Tensor:
        self._calls.clear()
        return self._network(images.to(self._home))

    def _watch(
        self, layer: QuantumLayer, simulator: Filters, windows: Tensor, weights: Tensor
    ) -> Tensor:
        values = simulator(windows, weights)
        if torch.is_grad_enabled() and not values.requires_grad:
            values.requires_grad_()
        self._calls[layer].append((windows.detach(), values))
        return values
