"""The raw counts of a job, and the expectation values that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.mitigation import confusion, mitigate_readout
from qiskit_qccnn.noise.names import Twirling
from qiskit_qccnn.noise.snapshot import Qubit

if TYPE_CHECKING:  # reading the journal should not wait for torch
    from qiskit.primitives import DataBin

    from qiskit_qccnn.hardware.packing import Load, Request


class Placement(Schema):
    """Where a tile was: its ``qubits``, and the one that each bit was read from."""

    qubits: tuple[int, ...]
    measured: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one job measured.

    Attributes:
        planned: The calibration that its tiles were chosen by.
        snapshot: The calibration that it ran under, which its readout is corrected with.
        placements: Its tiles.
        keys: ``(bindings, tiles)``; the key of the row in each slot.
        shots: Shots for each binding.
        counts: ``(3, N)``; a slot's flat index, an outcome, and how often that came up there. Bit
            ``j`` of an outcome was read from the tile's ``measured[j]``.
        estimate: Its estimated QPU seconds.
        job_id: IBM's name for the job, unless it was simulated.
    """

    planned: Snapshot
    snapshot: Snapshot
    placements: Sequence[Placement]
    keys: np.ndarray
    shots: int
    counts: np.ndarray
    estimate: int
    job_id: str | None = None

    @classmethod
    def of(cls, load: Load, counts: np.ndarray) -> Outcome:
        """A load, once it has come out as ``counts``."""
        keys, snapshot = load.request.keys[load.slots], load.chip.snapshot
        return cls(snapshot, snapshot, placements(load), keys, load.shots, counts, load.seconds)


class Answer(NamedTuple):
    """What was measured for a request.

    Attributes:
        request: The request, with its rows under the keys that the outcomes know them by.
        places: The place in it of each row that was asked for.
        outcomes: The jobs that hold those rows.
        guesses: In a quote, made-up values for the rows that no job holds.
    """

    request: Request
    places: np.ndarray
    outcomes: list[Outcome]
    guesses: np.ndarray | None = None

    def values(self, mitigation: bool) -> tuple[np.ndarray, np.ndarray]:
        """The share of each observable in each row that was asked for, and its variance."""
        means, variances = expand(self.request, self.outcomes, mitigation)
        if self.guesses is not None:
            means = np.where(np.isnan(means), self.guesses, means)
            variances = np.nan_to_num(variances)
        return means[self.places], variances[self.places]


def placements(load: Load) -> list[Placement]:
    """Where a load's tiles are."""
    return [Placement(qubits=tile.qubits, measured=tuple(tile.measured)) for tile in load.tiles]


def count_shots(registers: DataBin) -> np.ndarray:
    """An outcome's ``counts``, from a sampler's bits, which has a register for each tile."""
    parts, tiles = [], len(registers)
    for number in range(tiles):
        array = registers[f"tile{number}"].array
        packed = array.reshape(-1, *array.shape[-2:])  # by binding, shot and byte
        codes = packed[..., 0]
        for place in range(1, packed.shape[2]):
            codes = codes.astype(np.int64) << 8 | packed[..., place]
        codes = np.sort(codes, axis=1, kind="stable")
        changes = np.ones(codes.shape, dtype=bool)
        changes[:, 1:] = codes[:, 1:] != codes[:, :-1]
        starts = np.flatnonzero(changes)
        slots = starts // codes.shape[1] * tiles + number
        parts.append([slots, codes.ravel()[starts], np.diff(starts, append=codes.size)])
    return np.hstack(parts)


class Slots(NamedTuple):
    """The slots of an outcome that hold rows of a request.

    Attributes:
        rows: The row in each.
        tiles: The tile that it ran on.
        means: ``(slots, observables)``; its share of each observable.
        variances: The variance of a single shot.
    """

    rows: np.ndarray
    tiles: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def read_slots(request: Request, outcome: Outcome, mitigation: bool) -> Slots:
    """Turn counts into expectation values. Only outcomes that came up are ever listed."""
    keys, count = outcome.keys.ravel(), len(outcome.placements)
    rows, wanted = request.find(keys)
    slots, codes = outcome.counts[:2].astype(np.int64)
    if request.measurement.bit_maps is not None:
        shares = np.zeros((len(keys), len(request.measurement.coefficients)))
        shares[slots, codes] = outcome.counts[2] / outcome.shots
        means, squares = np.empty((2, *shares.shape))
        for tile, placement in enumerate(outcome.placements):
            reading = read_as(request, outcome.snapshot, placement, mitigation)
            own = slice(tile, None, count)
            means[own], squares[own] = (reading.mean_by_bits(shares[own], k) for k in (1, 2))
        return Slots(rows, wanted % count, means[wanted], (squares - means**2)[wanted].clip(min=0))
    seen, numbers = np.unique(codes, return_inverse=True)
    tables = []
    for placement in outcome.placements:
        reading = read_as(request, outcome.snapshot, placement, mitigation)
        masks = reading.strings @ (1 << np.arange(len(reading.qubits)))
        signs = 1.0 - 2.0 * (np.bitwise_count(seen[:, None] & masks) & 1)
        tables.append(signs @ reading.coefficients.T)
    table = np.vstack(tables)
    columns = slots % count * len(seen) + numbers
    shares = scipy.sparse.coo_array(
        (outcome.counts[2] / outcome.shots, (slots, columns)), (len(keys), len(table))
    )
    means, squares = ((shares @ t).reshape(len(keys), -1)[wanted] for t in (table, table**2))
    return Slots(rows, wanted % count, means, (squares - means**2).clip(min=0))


def read_as(
    request: Request, snapshot: Snapshot, placement: Placement, mitigation: bool
) -> Measurement:
    """The request's measurement, with what is to be made of one tile's bits."""
    if not mitigation:
        return request.measurement
    qubits = tuple(snapshot.qubits[number] for number in placement.measured)
    return _mitigated(request.measurement, qubits, request.twirling)


@lru_cache(maxsize=256)  # each job of a run has the same tiles
def _mitigated(
    measurement: Measurement, qubits: tuple[Qubit, ...], twirling: Twirling
) -> Measurement:
    flips = [(qubit.prob_meas1_prep0 or 0, qubit.prob_meas0_prep1 or 0) for qubit in qubits]
    return mitigate_readout(measurement, [confusion(up, down, twirling) for up, down in flips])


def expand(
    request: Request, outcomes: Sequence[Outcome], mitigation: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share of each observable, over all slots that ran it, and its variance.

    Both are NaN for a row that no outcome holds.
    """
    means, variances = np.zeros((2, len(request.keys), len(request.measurement.coefficients)))
    shots = np.zeros((len(request.keys), 1))
    for outcome in outcomes:
        slots = read_slots(request, outcome, mitigation)
        np.add.at(means, slots.rows, outcome.shots * slots.means)
        np.add.at(variances, slots.rows, outcome.shots * slots.variances)
        np.add.at(shots, slots.rows, outcome.shots)
    shots[shots == 0] = np.nan
    return means / shots, variances / shots**2
