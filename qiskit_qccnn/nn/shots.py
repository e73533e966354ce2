"""Shots on a simulator, drawn for each window from its exact distribution.

A shift of the shift rule changes a filter's angles by the same amount in every window. So each
shift is run as one more filter, and no row of angles is made for it unless Aer needs one.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, Grid
from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.expressions import Sum, Term
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.nn.connector import NO_SECOND_DERIVATIVES
from qiskit_qccnn.nn.interface import Backend
from qiskit_qccnn.scheduler import steps
from qiskit_qccnn.simulator import Simulator

MAX_PROBABILITIES = 2**21
"""The most that are made at a time, unless one window under one shift has more."""


class Shots:
    """A filter on a simulator with shots.

    Args:
        circuit: The filter.
        backend: The simulator.
        grid: The nodes between which Aer's distributions may be interpolated, which is exact.
    """

    def __init__(self, circuit: FilterCircuit, backend: Backend, grid: Grid | None) -> None:
        self.circuit, self._backend, self._grid = circuit, backend, grid
        self._measurements = backend.measurements(circuit)
        self._simulators: dict[tuple, Simulator] = {}
        self._programs: dict[Measurement, steps.Program] = {}

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """Outputs ``(F, O, W)``, with the gradients of the shift rule."""
        angle_map = self.circuit.angles
        terms, weight_terms = angle_map.terms(windows.double(), weights.double())
        columns = angle_map.depending_on(
            inputs=windows.requires_grad, weights=weights.requires_grad
        )
        offsets = angle_map.affine.offset.like(terms) + angle_map.affine.still.times(weight_terms)
        return _ShiftRule.apply(terms, offsets, self, columns).to(weights.dtype)

    def slopes(
        self, terms: Tensor, offsets: Tensor, columns: list[int], slope: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The slopes of the terms and of the offsets, from that of the outputs."""
        moving = self.circuit.angles.affine.moving.like(terms)[columns]
        shifts = torch.zeros(len(columns), 2, offsets.shape[1], dtype=terms.dtype)
        shifts[range(len(columns)), :, columns] = shifts.new_tensor([math.pi / 2, -math.pi / 2])
        of_angles = slope.new_zeros(len(slope), 2 * len(columns), slope.shape[2])
        for own, part, means in self.means(terms, offsets, shifts.flatten(0, 1)):
            of_angles[:, own, part] += (means * slope[..., part].transpose(0, 1)[:, :, None]).sum(0)
        of_angles = (of_angles[:, ::2] - of_angles[:, 1::2]) / 2
        of_offsets = torch.zeros_like(offsets)
        of_offsets[:, columns] = of_angles.sum(2, keepdim=True)
        return (moving.T @ of_angles).sum_to_size(terms.shape), of_offsets

    def means(
        self, terms: Tensor, offsets: Tensor, shifts: Tensor
    ) -> Iterator[tuple[slice, slice, Tensor]]:
        """Ranges of shifts and of windows, and a measurement's share ``(O, F, S, W)`` there."""
        filters, count, shots = len(offsets), terms.shape[2], self._backend.shots
        assert shots
        rng, usage = self._backend.rng, self._backend.usage
        for measurement in self._measurements:
            most = max(1, MAX_PROBABILITIES // filters >> len(measurement.qubits))
            for part in _slices(count, most):
                seen = terms[..., part]
                distinct, places = _merge_windows(seen)
                for own in _slices(len(shifts), max(1, most // len(places))):
                    shifted = (offsets[:, None] + shifts[own, :, None]).flatten(0, 1)
                    exact = self._distributions(measurement, distinct, shifted, shifts.any(0))
                    if distinct is not seen:
                        exact = exact[..., places]
                    shares = steps.sample_shots(exact.mT.numpy(), shots, rng)
                    usage.rows_requested += len(shares)
                    usage.shots += len(shares) * shots
                    means = torch.from_numpy(steps.moments(measurement, shares, [1])[0])
                    yield own, part, means.T.unflatten(1, (filters, -1, len(places)))

    def _distributions(
        self, measurement: Measurement, terms: Tensor, offsets: Tensor, is_shifted: Tensor
    ) -> Tensor:
        """``(F × S, outcomes, W)``, for offsets ``(F × S, angles, 1)``."""
        moving, usage = self.circuit.angles.affine.moving, self._backend.usage
        largest = moving.like(terms).abs() @ terms.abs().amax((0, 2)) + offsets[..., 0].abs()
        if not largest.isfinite().all():
            raise InputError(steps.NOT_FINITE)
        if len(terms) > 1:
            terms = terms.repeat_interleave(len(offsets) // len(terms), 0)
        if self._backend.name == "torch":
            usage.jobs, usage.rows = usage.jobs + 1, usage.rows + len(offsets) * terms.shape[2]
            if steps.is_single_enough(self._backend.shots, largest.numpy()):
                terms, offsets = terms.float(), offsets.float()
            return self._simulator(measurement, tuple(is_shifted.tolist()))(terms, offsets)
        if self._grid and self._grid.size < terms.shape[2]:
            at_nodes = self._in_rows(measurement, self._grid.nodes.like(terms), offsets)
            return self._grid.interpolate(terms, at_nodes)
        return self._in_rows(measurement, terms, offsets)

    def _in_rows(self, measurement: Measurement, terms: Tensor, offsets: Tensor) -> Tensor:
        """The distributions, from the back end's own program for rows of angles."""
        if measurement not in self._programs:
            self._programs[measurement] = self._backend.runner(measurement)
        angles = self.circuit.angles.affine.moving.times(terms) + offsets
        rows, places = steps.merge_rows(angles[:, measurement.angles].mT.flatten(0, 1).numpy())
        jobs = steps.run_in_jobs(
            measurement, self._programs[measurement], rows, self._backend.usage
        )
        found = np.concatenate([probabilities for _, probabilities in jobs])
        return torch.from_numpy(found[places]).unflatten(0, (len(angles), -1)).mT

    def _simulator(self, measurement: Measurement, is_shifted: tuple[bool, ...]) -> Simulator:
        """The distribution as a function of the window terms, with each angle's offset a weight."""
        key = measurement, is_shifted
        if key not in self._simulators:
            affine, sums = self.circuit.angles.affine, list[Sum]()
            for angle, row in enumerate(affine.moving.array):
                sums.append({Term("input", int(k)): row[k] for k in np.flatnonzero(row)})
                if is_shifted[angle] or affine.still.array[angle].any():
                    sums[-1][Term("weight", angle)] = 1.0
                else:  # an angle that is known now costs less
                    sums[-1][None] = affine.offset.array[0, angle, 0]
            angles = AngleMap(sums, affine.moving.array.shape[1], len(sums))
            self._simulators[key] = Simulator([measurement], angles, distribution=True)
        return self._simulators[key]


class _ShiftRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, terms: Tensor, offsets: Tensor, own: Shots, columns: list[int]) -> Tensor:
        ctx.own, ctx.columns, ctx.device = own, columns, terms.device
        ctx.save_for_backward(terms, offsets)
        terms, offsets = terms.detach().cpu(), offsets.detach().cpu()
        values = terms.new_zeros(len(offsets), own.circuit.num_outputs, terms.shape[2])
        for _, part, means in own.means(terms, offsets, terms.new_zeros(1, offsets.shape[1])):
            values[..., part] += means[:, :, 0].transpose(0, 1)
        return values.to(ctx.device)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(NO_SECOND_DERIVATIVES)
        terms, offsets = (each.detach().cpu() for each in ctx.saved_tensors)
        of_terms, of_offsets = ctx.own.slopes(terms, offsets, ctx.columns, slope.cpu())
        return of_terms.to(ctx.device), of_offsets.to(ctx.device), None, None


def _merge_windows(terms: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct windows, and each one's place among them."""
    # Windows differ if a weighted sum of their terms does, and sums are far quicker to compare.
    flat = terms.flatten(0, 1)
    sums = (flat * torch.arange(2, 2 + len(flat)).log()[:, None]).sum(0).numpy()
    if np.diff(np.sort(sums)).all():
        return terms, torch.arange(len(sums))
    rows, places = map(torch.from_numpy, steps.merge_rows(flat.T.numpy()))
    return rows.T.reshape(*terms.shape[:2], len(rows)), places


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
