"""Deals rows to tiles, splits them into jobs, and prices the jobs."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware import tariff
from qiskit_qccnn.hardware.settings import TileRules
from qiskit_qccnn.hardware.tile import Tile
from qiskit_qccnn.hardware.tiles import Chip, digest
from qiskit_qccnn.noise.names import Twirling
from qiskit_qccnn.scheduler.steps import merge_rows

_RANDOMISATIONS, _SHOTS_A_RANDOMISATION = 32, 64
"""Runtime's own choice for twirling: up to this many circuits, each with about this many shots."""

_FIRST_RULES = {"max_gate_error", "max_readout_error", "qubits"}
"""The rules that every task's digest holds. Any other is in it only if it is set."""


@dataclass(frozen=True, eq=False)
class Request:
    """The distinct rows that one measurement is wanted for.

    Attributes:
        measurement: What to run.
        task: A digest of all that determines a row's result, apart from its angles.
        keys: A 64-bit hash of each row, in increasing order, which is also a shuffled order.
        rows: The angles.
        shots: Shots for each row.
        spread: Whether each row's shots are shared among all tiles, as those of nodes must be.
        size: How many rows were asked for, before equal ones were merged.
        noise_factor: How often each two-qubit gate is run.
        twirling: What is twirled, which changes how its readout is corrected.
    """

    measurement: Measurement
    task: str
    keys: np.ndarray
    rows: np.ndarray
    shots: int
    spread: bool
    size: int
    noise_factor: int
    twirling: Twirling

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have any of these keys, and the place of each among ``keys``."""
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        places = np.flatnonzero(self.keys[rows] == keys)
        return rows[places], places

    def among(self, keys: np.ndarray) -> np.ndarray:
        """For each row, whether its key is one of these."""
        held = np.zeros(len(self.keys), dtype=bool)
        held[self.find(keys)[0]] = True
        return held


def make_request(
    measurement: Measurement,
    rows: np.ndarray,
    *,
    device: str,
    rules: TileRules,
    shots: int,
    spread: bool,
    noise_factor: int = 1,
) -> tuple[Request, np.ndarray]:
    """The request for ``rows``, and the place of each of them in it."""
    # Single precision is far finer than a device's, and hides last digits that vary by machine.
    distinct, places = merge_rows(rows.astype("<f4"))
    hashes = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in distinct)
    keys, first, ranks = np.unique(
        np.frombuffer(hashes, "<u8"), return_index=True, return_inverse=True
    )
    limits = rules.max_gate_error, rules.max_readout_error, rules.qubits
    identity: tuple = digest(measurement), device, limits, shots, spread
    later = rules.model_dump(exclude={*_FIRST_RULES, "pass_manager"}, exclude_defaults=True)
    if later or noise_factor > 1:
        identity += sorted(later.items()), noise_factor
    task = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    request = Request(
        measurement,
        task,
        keys,
        distinct[first],
        shots,
        spread,
        size=len(rows),
        noise_factor=noise_factor,
        twirling=rules.twirling,
    )
    return request, ranks[places]


@dataclass(frozen=True, eq=False)
class Load:
    """What one job carries.

    Attributes:
        request: The request that it serves.
        chip: The calibration that it was planned with.
        tiles: The tiles that run side by side.
        slots: ``(bindings, tiles)``; the request's row that each tile runs in each binding.
        shots: Shots for each binding.
    """

    request: Request
    chip: Chip
    tiles: list[Tile]
    slots: np.ndarray
    shots: int

    @property
    def count(self) -> int:
        """How many distinct rows it holds."""
        return 1 + int(np.count_nonzero(np.diff(np.sort(self.slots, None))))

    @property
    def seconds(self) -> int:
        """Its estimated QPU time."""
        overhead, each = _timing(self.chip, self.tiles)
        return math.ceil(overhead + len(self.slots) * self.shots * each)

    @property
    def randomisations(self) -> int:
        """How many twirled circuits share a binding's shots equally."""
        return _randomisations(self.shots, self.request.twirling)

    def pub(self) -> tuple[QuantumCircuit, np.ndarray]:
        """The native circuit for the whole chip, with a register for each tile, and its values."""
        rows = self.request.rows[self.slots.T]
        steps = [s for tile, own in zip(self.tiles, rows, strict=True) for s in tile.steps(own)]
        columns = [angles for _, _, angles in steps if angles is not None]
        values = np.reshape(columns, (len(columns), len(self.slots))).T
        parameters = iter(ParameterVector("p", len(columns)))
        circuit = QuantumCircuit(len(self.chip.snapshot.qubits), name="tiles")
        for operation, qubits, angles in steps:
            turned = operation if angles is None else operation.base_class(next(parameters))
            circuit.append(turned, qubits)
        circuit.barrier(sorted({qubit for tile in self.tiles for qubit in tile.qubits}))
        for number, tile in enumerate(self.tiles):
            circuit.add_register(bits := ClassicalRegister(len(tile.measured), f"tile{number}"))
            circuit.measure(tile.measured, bits)
        return circuit, values


def _timing(chip: Chip, tiles: list[Tile]) -> tuple[int, float]:
    """The QPU seconds of a job without its executions, and those of each execution."""
    own, chosen = chip.snapshot.repetition_delay, chip.rules.repetition_delay
    own = tariff.DEFAULT_REPETITION_DELAY if own is None else own
    longest = max(tile.seconds for tile in tiles)
    each = tariff.execution_seconds(own if chosen is None else chosen, longest)
    return tariff.job_overhead(own), each


def _randomisations(shots: int, twirling: Twirling) -> int:
    return 1 if twirling == "off" else min(_RANDOMISATIONS, -(-shots // _SHOTS_A_RANDOMISATION))


def _most_bindings(tiles: list[Tile], randomisations: int) -> int:
    """How many bindings IBM's limits on angles and on instructions let a job have."""
    instructions = randomisations * max(tile.instructions for tile in tiles)
    if instructions > tariff.MAX_QUBIT_INSTRUCTIONS:
        raise InputError(
            f"One row needs {instructions:,} control instructions on one qubit, and IBM's limit is "
            f"{tariff.MAX_QUBIT_INSTRUCTIONS:,}. Use a shallower circuit."
        )
    by_values = tariff.MAX_JOB_VALUES // max(sum(tile.num_angles for tile in tiles), 1)
    return min(by_values, tariff.MAX_QUBIT_INSTRUCTIONS // instructions)


def pack(request: Request, missing: np.ndarray, chip: Chip, job_seconds: float) -> list[Load]:
    """Jobs of about equal size, and about ``job_seconds`` at most, for the ``missing`` rows."""
    if not len(missing):
        return []
    tiles = [tile.folded(request.noise_factor) for tile in chip.tiles(request.measurement)]
    count, (overhead, each) = len(tiles), _timing(chip, tiles)
    shots = -(-request.shots // count) if request.spread else request.shots
    randomisations = _randomisations(shots, request.twirling)
    shots = randomisations * -(-shots // randomisations)
    most = min(tariff.MAX_EXECUTIONS, int((tariff.MAX_JOB_SECONDS - overhead) / each))
    if shots > most:
        limit = most * (count if request.spread else 1)
        raise InputError(f"A job can give a row at most {limit:,} shots, got {request.shots:,}.")
    executions = min(most, int((job_seconds - overhead) / each))
    size = max(1, min(executions // shots, _most_bindings(tiles, randomisations)))
    bindings = np.repeat(missing, count) if request.spread else missing
    total = -(-len(bindings) // count)
    jobs = -(-total // size)
    parts = np.split(bindings, count * (total * np.arange(1, jobs) // jobs))
    # Tiles left over in a job's last binding repeat its first rows, which costs nothing.
    return [
        Load(request, chip, tiles, np.resize(part, (-(-len(part) // count), count)), shots)
        for part in parts
    ]


class Price(Schema):
    """What some jobs come to. Prices can be added.

    Attributes:
        rows: Distinct rows.
        tiles: The most tiles that a job has.
        jobs: Jobs.
        executions: Shots of the whole chip.
        qpu_seconds: Their estimated QPU time.
        worst_gate_error: The largest two-qubit gate error in any tile.
        worst_readout_error: The largest readout error in any tile.
    """

    rows: int = 0
    tiles: int = 0
    jobs: int = 0
    executions: int = 0
    qpu_seconds: int = 0
    worst_gate_error: float = 0
    worst_readout_error: float = 0

    @classmethod
    def of(cls, loads: Iterable[Load]) -> Price:
        """The price of ``loads``."""
        prices = (
            cls(
                rows=load.count,
                tiles=len(load.tiles),
                jobs=1,
                executions=len(load.slots) * load.shots,
                qpu_seconds=load.seconds,
                worst_gate_error=max(tile.gate_error for tile in load.tiles),
                worst_readout_error=max(tile.readout_error for tile in load.tiles),
            )
            for load in loads
        )
        return sum(prices, cls())

    def __add__(self, other: Price) -> Price:
        pairs = zip(self, dict(other).values(), strict=True)
        return Price(**{name: a + b if name in _SUMS else max(a, b) for (name, a), b in pairs})

    def times(self, factor: float) -> Price:
        """The price of ``factor`` times as many jobs."""
        return self.model_copy(update={n: math.ceil(factor * getattr(self, n)) for n in _SUMS})


_SUMS = "rows", "jobs", "executions", "qpu_seconds"
