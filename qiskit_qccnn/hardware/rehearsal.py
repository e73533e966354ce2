"""A stand-in for a device, which runs the very same jobs on a simulator."""

from collections.abc import Sequence

import numpy as np

from qiskit_qccnn.hardware.outcomes import Answer, Outcome
from qiskit_qccnn.hardware.packing import Load, Request, pack
from qiskit_qccnn.hardware.target import Chance, Target
from qiskit_qccnn.hardware.tile import NO_HIDDEN_ERRORS
from qiskit_qccnn.hardware.tiles import Chip
from qiskit_qccnn.noise.effects import HiddenErrors
from qiskit_qccnn.scheduler.steps import MAX_JOB_OUTCOMES, sample_shots


class Rehearsal(Target):
    """Simulates tiles under their calibration. They are independent, so each runs by itself.

    Args:
        chip: The calibration.
        job_seconds: The size of a job.
        draws_shots: ``False`` gives the mean over all possible shots.
        hidden: The errors that the calibration does not show.
    """

    def __init__(
        self,
        chip: Chip,
        job_seconds: float,
        draws_shots: bool = True,
        hidden: HiddenErrors = NO_HIDDEN_ERRORS,
    ) -> None:
        self.device, self.draws_shots = chip.snapshot.device, draws_shots
        self._chip, self._job_seconds, self._hidden = chip, job_seconds, hidden

    def chip(self) -> Chip:
        return self._chip

    def outstanding(self, request: Request, skip: np.ndarray) -> tuple[Answer, list[Load]]:
        loads = pack(request, np.flatnonzero(~request.among(skip)), self._chip, self._job_seconds)
        return Answer(request, np.arange(len(request.keys)), []), loads

    def answer(self, requests: Sequence[Request], chance: Chance) -> list[Answer]:
        answers = []
        for request in requests:
            nothing, loads = self.outstanding(request, request.keys[:0])
            rng = chance() if self.draws_shots else None
            answers.append(nothing._replace(outcomes=[self._run(load, rng) for load in loads]))
        return answers

    def _run(self, load: Load, rng: np.random.Generator | None) -> Outcome:
        """A job's outcome or, without ``rng``, the counts that are expected of it."""
        parts, tiles = [], load.tiles
        size = max(1, (MAX_JOB_OUTCOMES >> len(load.request.measurement.qubits)) // len(tiles))
        for start in range(0, len(load.slots), size):
            rows = load.request.rows[load.slots[start : start + size].T]
            by_tile = [
                tile.probabilities(own, self._hidden) for tile, own in zip(tiles, rows, strict=True)
            ]
            shares = np.stack(by_tile, 1).reshape(-1, by_tile[0].shape[1])  # a row for each slot
            if rng:
                shares = sample_shots(shares, load.shots, rng)
            slots, codes = np.nonzero(shares)
            parts.append([start * len(tiles) + slots, codes, shares[slots, codes] * load.shots])
        return Outcome.of(load, np.hstack(parts))
