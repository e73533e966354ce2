"""IBM devices, and their rehearsals, as back ends."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from qiskit_qccnn._checks import InputError, did_you_mean, unknown_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.outcomes import Answer, Outcome, expand
from qiskit_qccnn.hardware.packing import Price, Request, make_request, pack
from qiskit_qccnn.hardware.rehearsal import Quote, TileSimulator
from qiskit_qccnn.hardware.settings import Spending, TileRules
from qiskit_qccnn.hardware.tiles import Chip, get_chip
from qiskit_qccnn.nn.backends import Backend, Gradient
from qiskit_qccnn.noise import Calibration, Device, Snapshot, list_snapshots, load_snapshot
from qiskit_qccnn.noise.names import fake_name, is_live, live_name
from qiskit_qccnn.scheduler.torch_program import TorchProgram

DEFAULT_SHOTS = 1024

MAX_NOISY_QUBITS = 6
"""The widest light cone that is simulated with noise unasked. A density matrix has 4ⁿ entries."""

Record = list[tuple[Request, list[Outcome]]]


class DeviceBackend(Backend):
    """Packs rows on the tiles of an IBM device (``ibm_*``), or simulates just that (``fake_*``).

    IBM is first contacted when a row is missing from the journal. Equal rows run once and share
    their shots, and a row that the journal has, but for rounding, is never sent again.

    Args:
        max_qpu_seconds: The cap on all jobs of a run, restarts included.
        confirm: Without a cap, it is shown the price, and answers whether that may be spent.
        journal: The journal's file. The default is ``~/.qiskit_qccnn/journal.sqlite``.
        account: The name of a saved IBM account.
        run_name: Jobs under one name share the cap. The default is a digest of the first rows.
        wait: ``False`` raises ``JobsPending`` instead of waiting for IBM's queue.
        resubmit: Send rows again whose job failed, was cancelled, is in doubt or was forgotten.
        job_seconds: About the most QPU seconds in one job, and so the most that one failure loses.
        max_gate_error: Couplings with a larger error are left out. The default is 0.03.
        max_readout_error: Qubits with a larger readout error are left out. The default is 0.1.

    Attributes:
        dispatcher: What sends and collects the jobs, unless this is a rehearsal.
        tiles: The simulator of the tiles.
        rehearsed: The price of the jobs that were rehearsed.
        draws_shots: ``False`` makes a rehearsal give the mean over all possible shots.

    Example:
        >>> backend = DeviceBackend("ibm_kingston", max_qpu_seconds=60)
        >>> backend
        Backend('ibm_kingston', shots=1024, gradient='shift')
    """

    def __init__(
        self,
        name: str,
        *,
        shots: int | None = None,
        calibration: Calibration | None = None,
        seed: int | np.random.Generator | None = None,
        gradient: Gradient = "auto",
        grid: bool | None = None,
        mitigation: bool | None = None,
        **options: Any,
    ) -> None:
        shots = DEFAULT_SHOTS if shots is None else shots
        live = is_live(name)
        self._given = None if calibration is None else _read_calibration(name, calibration)
        self._given = self._given or (None if live else _offline(name))
        super().__init__(
            name, shots=shots, calibration=self._given, seed=seed, gradient=gradient, grid=grid
        )
        self.mitigation = mitigation is not False
        self.rules, self.spending = _read_options(options)
        self.dispatcher = Dispatcher(name, self.rules, self.spending) if live else None
        self.tiles, self.rehearsed, self.draws_shots = TileSimulator(TorchProgram), Price(), True
        self._chip: Chip | None = None
        self._quote: Quote | None = None
        self._record: Record | None = None

    @property
    def repeatable(self) -> bool:
        return True

    def offline_chip(self) -> Chip:
        """The device by the given calibration, or else by its latest snapshot."""
        self._chip = self._chip or get_chip(self._given or _offline(self.name), self.rules)
        return self._chip

    def snapshot(self) -> Snapshot:
        """The calibration for local training and simulated gradients.

        A run keeps the one that it began with, because another would lead to other weights, and so
        to rows that have not been paid for.
        """
        if self._given or not (dispatcher := self.dispatcher):
            return self.offline_chip().snapshot
        if not dispatcher.run:
            return dispatcher.chip().snapshot
        journal = dispatcher.tracker.journal
        return journal.pinned(dispatcher.run) or journal.pin(
            dispatcher.run, dispatcher.chip().snapshot
        )

    def local(self, circuit: FilterCircuit) -> Backend:
        """The exact simulator, with this device's noise if the filter is narrow enough."""
        device = None
        if is_narrow([circuit]):
            device = Device(self.snapshot(), qubits=self.rules.qubits, mitigation=self.mitigation)
        options: dict[str, Any] = {"shots": None, "seed": None, "gradient": "auto", "grid": None}
        return Backend("torch", calibration=device, **options)

    def measurements(self, circuit: FilterCircuit) -> list[Measurement]:
        return self.local(circuit).measurements(circuit)

    def rehearsal(self, *, shots: int | None = None, grid: bool | None = None) -> "DeviceBackend":
        """A back end that rehearses this one offline, with other settings where they are given."""
        chip, twin = self.offline_chip(), copy.copy(self)
        twin.name, twin.dispatcher = fake_name(chip.snapshot.device), None
        twin.__dict__.update(shots=shots or self.shots, grid=self.grid if grid is None else grid)
        twin.usage, twin.rng = type(self.usage)(), np.random.default_rng(0)
        return twin

    @contextmanager
    def quoting(self, *, journal: bool = True) -> Iterator[Quote]:
        """Inside the block, rows are priced instead of run, and their values mean nothing.

        With ``journal``, rows that it holds are free, and those it has results for get them.
        """
        source = self.dispatcher or self.offline_chip()
        if isinstance(source, Dispatcher) and not journal:
            source = source.chip()
        kept = self.usage, self.rng
        self._quote = Quote(source, self.spending.job_seconds)
        self.usage, self.rng = type(self.usage)(), np.random.default_rng(0)
        try:
            yield self._quote
        finally:
            self._quote, (self.usage, self.rng) = None, kept

    @contextmanager
    def recording(self) -> Iterator[Record]:
        """A list that is given each request in the block, with the jobs that answered it."""
        self._record = []
        try:
            yield self._record
        finally:
            self._record = None

    def _programs(self, circuit: FilterCircuit) -> dict[Measurement, Any]:
        return dict.fromkeys(circuit.measurements)

    def _measure(
        self,
        programs: dict[Measurement, Any],
        rows: dict[Measurement, np.ndarray],
        shots: int | None,
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        if shots is None:
            raise InputError("A device cannot give exact values: the precision must be above 0.")
        device = self.name if self.dispatcher else self.offline_chip().snapshot.device
        settings: dict[str, Any] = {"device": device, "rules": self.rules, "shots": shots}
        asked = {
            m: make_request(m, own, spread=bool(self.grid), **settings)
            for m, own in rows.items()
            if len(own)
        }
        answers = dict(zip(asked, self._answer([r for r, _ in asked.values()]), strict=True))
        self.usage.rows_requested += sum(map(len, rows.values()))
        return [
            (answers[m][0][asked[m][1]], answers[m][1][asked[m][1]])
            if m in asked
            else (np.zeros((0, len(m.coefficients))),) * 2
            for m in rows
        ]

    def _answer(self, requests: list[Request]) -> list[tuple[np.ndarray, np.ndarray]]:
        if self._quote or not requests:
            return [self._quote(request, self.mitigation) for request in requests if self._quote]
        answers = self.dispatcher(requests) if self.dispatcher else map(self._rehearse, requests)
        values = []
        for request, places, outcomes in answers:
            if self._record is not None:
                self._record.append((request, outcomes))
            self.usage.rows += len(request.keys)
            self.usage.jobs += len(outcomes)
            self.usage.shots += len(request.keys) * request.shots
            means, variances = expand(request, outcomes, self.mitigation)
            values.append((means[places], variances[places]))
        return values

    def _rehearse(self, request: Request) -> Answer:
        everything = np.arange(len(request.keys))
        loads = pack(request, everything, self.offline_chip(), self.spending.job_seconds)
        self.rehearsed += Price.of(loads)
        rng = self.rng if self.draws_shots else None
        return Answer(request, everything, [self.tiles.run(load, rng) for load in loads])


def is_narrow(circuits: Iterable[FilterCircuit]) -> bool:
    """Whether the noise of these filters is simulated unasked."""
    return all(m.num_qubits <= MAX_NOISY_QUBITS for each in circuits for m in each.measurements)


def _read_options(options: dict[str, Any]) -> tuple[TileRules, Spending]:
    known = [*TileRules.model_fields, *Spending.model_fields]
    for name in options.keys() - known:
        raise InputError(unknown_name("option", name, known))
    rules = {name: options.pop(name) for name in TileRules.model_fields.keys() & options}
    return TileRules.checked(rules), Spending.checked(options)


def _read_calibration(name: str, calibration: Calibration) -> Snapshot:
    if not isinstance(calibration, Calibration):
        raise InputError(f"The calibration of {name} must be a snapshot, or its name or path.")
    snapshot = load_snapshot(calibration)
    if snapshot.device != (own := live_name(name)):
        renamed = " Only its file's name says which device an export is of, so restore that name."
        raise InputError(
            f"The calibration {snapshot.name} is of {snapshot.device}, not of {own}."
            + renamed * (snapshot.date is None)
        )
    return snapshot


def _offline(name: str) -> Snapshot:
    """The latest snapshot of a device, or else the one that Runtime's fake backend carries."""
    own = live_name(name)
    if any(stem.rpartition("_")[0] == own for stem in list_snapshots()):
        return load_snapshot(own)
    from qiskit_qccnn.noise.runtime import fake_backends

    if name == own and fake_name(name) not in fake_backends():
        hint = did_you_mean(name, map(live_name, fake_backends()), closeness=0.85)
        raise InputError(
            f"There is no snapshot of {name} to work from offline.{hint} Make one with "
            f"'qiskit-qccnn calibrate {name}', or give --calibration."
        )
    return load_snapshot(fake_name(name))
