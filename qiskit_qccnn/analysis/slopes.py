"""A filter's outputs and their slopes by the weights, for many draws of windows and weights."""

import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.analysis.sampling import (
    Seed,
    Values,
    check_time,
    columns,
    draw,
    generator,
    joint_terms,
    per_window_angles,
    planned_once,
)
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.simulator import Simulator
from qiskit_qccnn.simulator.chunks import Function
from qiskit_qccnn.simulator.network import Network

_NANOSECONDS_AT_ONCE = 1e7
"""The draws are taken in parts of about this much work, which stay in the cache."""
_NANOSECONDS_A_PASS = 1.5e5
"""What a backward pass takes in Python, however little it has to do."""
_NANOSECONDS_AN_ENTRY = 5
_NARROW = 9
"""Up to this many qubits, a tensor network is never the faster layout."""


def scaled_slopes(
    circuit: FilterCircuit,
    samples: int,
    windows: int,
    inputs: Values,
    weights: Values,
    seed: Seed,
    max_seconds: float | None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Scaled outputs ``(draws, O, W)`` and slopes ``(draws, P, O, W)``, a few draws at a time."""
    samples, windows = check_count("samples", samples), check_count("windows", windows)
    windows = windows if circuit.num_inputs else 1
    rng = generator(seed)
    function, nanoseconds = _fastest_layout(circuit, samples * windows)
    check_time(nanoseconds * (1 + circuit.num_outputs) / 2, max_seconds)
    size = max(1, round(samples * windows * _NANOSECONDS_AT_ONCE / nanoseconds))
    differentiate = partial(_differentiate, function)
    if nanoseconds * circuit.num_outputs < _NANOSECONDS_A_PASS:
        differentiate = partial(_differentiate_at_once, function, circuit.num_outputs)
    low, high = torch.tensor(circuit.bounds)[..., None]
    centre, radius = (high + low) / 2, ((high - low) / 2).where(high > low, 1)
    draws = draw("weights", weights, samples, circuit.num_weights, rng)
    for part in np.array_split(draws, min(samples, math.ceil(samples * windows / size))):
        if np.shape(inputs) == (windows, circuit.num_inputs):  # each draw sees all of them
            pixels = np.tile(
                draw("inputs", inputs, windows, circuit.num_inputs, rng), (len(part), 1)
            )
        else:
            pixels = draw("inputs", inputs, len(part) * windows, circuit.num_inputs, rng)
        rows = (columns(each).split(2 * size, 2) for each in (pixels, part.repeat(windows, 0)))
        found = [differentiate(*own) for own in zip(*rows, strict=True)]
        values, slopes = found[0]
        if len(found) > 1:
            values, slopes = (torch.cat(each, -1) for each in zip(*found, strict=True))
        shape = len(part), windows
        yield (
            ((values - centre) / radius).unflatten(1, shape).movedim(1, 0),
            slopes.div_(radius).unflatten(2, shape).movedim(2, 0),
        )


def _differentiate(function: Function, windows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Outputs ``(O, W)`` and slopes ``(P, O, W)``.

    Each window has weights of its own, so one backward pass gives every window's slopes.
    """
    with torch.inference_mode(False), torch.enable_grad():
        leaf = weights.clone().requires_grad_()
        values = function(windows.clone(), leaf)[0]
        if not values.requires_grad:  # no weight reaches the outputs
            return values, values.new_zeros(leaf.shape[1], *values.shape)
        totals = values.sum(1).unbind()
        slopes = [
            torch.autograd.grad(total, leaf, retain_graph=True, materialize_grads=True)[0][0]
            for total in totals
        ]
    return values.detach(), torch.stack(slopes, 1)


def _differentiate_at_once(
    function: Function, outputs: int, windows: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The same in a single backward pass, by giving each output its own copy of the windows."""

    def own_outputs(windows: Tensor, weights: Tensor) -> Tensor:
        by_copy = function(windows, weights)[0].unflatten(1, (outputs, -1))
        return by_copy.diagonal().T.reshape(1, 1, -1)

    copies = windows.repeat(1, 1, outputs), weights.repeat(1, 1, outputs)
    values, slopes = _differentiate(own_outputs, *copies)
    return values[0].unflatten(0, (outputs, -1)), slopes[:, 0].unflatten(1, (outputs, -1))


@planned_once
def _fastest_layout(circuit: FilterCircuit, rows: int) -> tuple[Function, float]:
    """A function of windows that each have their own weights, and its time for ``rows`` of them.

    A tensor network is cheap only while its weights are multiplied out apart from its data. There
    each row is a filter with one window.
    """

    def as_windows(windows: Tensor, weights: Tensor) -> Tensor:
        return simulator(joint_terms(circuit, windows, weights), weights.new_zeros(1, 0, 1))

    def as_filters(windows: Tensor, weights: Tensor) -> Tensor:
        terms = circuit.angles.terms(windows.transpose(0, 2), weights.transpose(0, 2))
        values = reduce(torch.add, (network(*terms) for network in networks))
        return values.expand(windows.shape[2], -1, -1).transpose(0, 2)

    measurements, wide = circuit.measurements, math.inf
    is_wide = max(measurement.num_qubits for measurement in measurements) > _NARROW
    if is_wide:
        networks = [Network(each, circuit.angles.affine, False) for each in measurements]
        if all(network.cost.fits for network in networks):
            costs = [network.cost for network in networks]
            wide = rows * sum(c.work + _NANOSECONDS_AN_ENTRY * c.fixed for c in costs)
    try:
        simulator = Simulator(measurements, per_window_angles(circuit), search=is_wide)
    except InputError:  # It is too large for the simulator's usual layout.
        if wide == math.inf:
            raise
        return as_filters, wide
    narrow = simulator.nanoseconds(rows)
    return (as_filters, wide) if wide < narrow else (as_windows, narrow)
