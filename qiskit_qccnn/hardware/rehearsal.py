"""Stand-ins for a device: one that simulates each tile, and one that only adds up the price."""

from collections.abc import Callable

import numpy as np

from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.outcomes import Outcome, expand
from qiskit_qccnn.hardware.packing import Load, Price, Request, pack
from qiskit_qccnn.hardware.tiles import Chip, Tile
from qiskit_qccnn.scheduler.steps import MAX_JOB_OUTCOMES, Program, sample_shots


class TileSimulator:
    """Simulates tiles under their calibration. They are independent, so each runs by itself.

    Args:
        runner: Makes the program that runs a measurement.
    """

    def __init__(self, runner: Callable[[Measurement], Program]) -> None:
        self._runner = runner
        self._last: dict[Tile, tuple[np.ndarray, np.ndarray]] = {}

    def probabilities(self, tile: Tile, rows: np.ndarray) -> np.ndarray:
        """The probability of each outcome for each row."""
        # The grid asks for the same rows again and again.
        if tile not in self._last or not np.array_equal(self._last[tile][0], rows):
            self._last[tile] = rows, tile.program(self._runner)(rows.astype(float))
        return self._last[tile][1]

    def run(self, load: Load, rng: np.random.Generator | None) -> Outcome:
        """A job's outcome or, without ``rng``, the counts that are expected of it."""
        parts, count = [], len(load.tiles)
        size = max(1, (MAX_JOB_OUTCOMES >> len(load.request.measurement.qubits)) // count)
        for start in range(0, len(load.slots), size):
            rows = load.request.rows[load.slots[start : start + size].T]
            by_tile = np.stack(list(map(self.probabilities, load.tiles, rows)), 1)
            shares = by_tile.reshape(-1, by_tile.shape[2])
            shares = sample_shots(shares, load.shots, rng) if rng else shares
            slots, codes = np.nonzero(shares)
            parts.append([start * count + slots, codes, shares[slots, codes] * load.shots])
        return Outcome.of(load, np.hstack(parts))


class Quote:
    """Prices requests as they would be sent, each row once.

    A row that has no result yet gets a random one, so that no rows of a later layer merge.

    Args:
        source: A dispatcher, to leave out what its journal has; or a chip, to price offline.
        job_seconds: The size of a job on that chip.

    Attributes:
        price: The jobs so far.
    """

    def __init__(self, source: Dispatcher | Chip, job_seconds: float) -> None:
        self.price, self._source, self._job_seconds = Price(), source, job_seconds
        self._rng = np.random.default_rng(0)
        self._seen: dict[str, np.ndarray] = {}

    def apart(self, work: Callable[[], object]) -> Price:
        """The price of ``work`` alone. Its rows count again later, as with other weights."""
        price, seen, self.price = self.price, dict(self._seen), Price()
        work()
        own, self.price, self._seen = self.price, price, seen
        return own

    def __call__(self, request: Request, mitigation: bool) -> tuple[np.ndarray, np.ndarray]:
        """Add a request to the price, and return what ``expand`` would."""
        source, seen = self._source, self._seen.get(request.task, request.keys[:0])
        places = np.arange(len(request.keys))
        if isinstance(source, Dispatcher):
            request, places = source.recognise(request)
        missing = np.flatnonzero(~request.among(seen))
        self._seen[request.task] = np.concatenate([seen, request.keys[missing]])
        if isinstance(source, Dispatcher):
            loads, known = source.plan(request, seen), source.outcomes(request)
        else:
            loads, known = pack(request, missing, source, self._job_seconds), []
        self.price += Price.of(loads)
        means, variances = expand(request, known, mitigation)
        guesses = self._rng.uniform(-1, 1, means.shape)
        return np.where(np.isnan(means), guesses, means)[places], np.nan_to_num(variances)[places]
