"""IBM devices, and their rehearsals, as back ends."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from torch import Tensor

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.comparison import MAX_NOISY_QUBITS, compare
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.live import Live
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Price, Request, make_request
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.hardware.rehearsal import Rehearsal
from qiskit_qccnn.hardware.settings import Spending, TileRules
from qiskit_qccnn.hardware.target import Quote, Target
from qiskit_qccnn.hardware.tiles import get_chip
from qiskit_qccnn.nn.interface import Backend, Gradient, Work
from qiskit_qccnn.nn.settings import DEFAULT_SHOTS
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.noise.lookup import offline_snapshot, snapshot_of_device
from qiskit_qccnn.noise.names import fake_name, is_live
from qiskit_qccnn.scheduler import Usage

NOTHING_TO_RUN = "The model has no quantum layer, so there is nothing to run on a device."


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
        target: Where its rows go: to IBM, to a rehearsal, or to be priced.

    Example:
        >>> backend = DeviceBackend("ibm_kingston", max_qpu_seconds=60)
        >>> backend
        Backend('ibm_kingston', shots=1024, gradient='shift')
    """

    shots: int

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
        self.rules, self.spending = _read_options(options)
        self._given = None if calibration is None else snapshot_of_device(name, calibration)
        shots = DEFAULT_SHOTS if shots is None else shots
        self.target: Target
        if is_live(name):
            dispatcher = Dispatcher(name, self.rules, self.spending)
            self.target = Live(dispatcher, shots=shots, grid=bool(grid))
        else:
            self._given = self._given or offline_snapshot(name)
            self.target = Rehearsal(get_chip(self._given, self.rules), self.spending.job_seconds)
        super().__init__(
            name, shots=shots, calibration=self._given, seed=seed, gradient=gradient, grid=grid
        )
        self.mitigation = mitigation is not False
        self._recordings: list[list[Answer]] = []

    @property
    def payment(self) -> Target:  # type: ignore[override]
        return self.target

    @property
    def repeatable(self) -> bool:
        return True

    def local(self, circuit: FilterCircuit | None = None) -> Backend:
        """The exact simulator, with this device's noise for a filter that is narrow enough."""
        if circuit is None or not is_narrow([circuit]):
            return Backend("torch")
        snapshot = self._given or self.target.snapshot()
        noise = Device(snapshot, qubits=self.rules.qubits, mitigation=self.mitigation)
        return Backend("torch", calibration=noise)

    def measurements(self, circuit: FilterCircuit) -> list[Measurement]:
        return self.local(circuit).measurements(circuit)

    def rehearsal(self, *, draws_shots: bool = True, **changes: Any) -> Self:
        """A back end that rehearses this one offline, with any ``changes`` to its arguments.

        Without ``draws_shots``, it gives the mean over all possible shots.
        """
        snapshot = self._given or offline_snapshot(self.name)
        arguments = dict(self.rules) | {
            "shots": self.shots,
            "gradient": self.gradient,
            "grid": self.grid,
            "mitigation": self.mitigation,
            "job_seconds": self.spending.job_seconds,
        }
        twin = type(self)(fake_name(self.name), calibration=snapshot, seed=0, **arguments | changes)
        twin.target = Rehearsal(twin.target.chip(), twin.spending.job_seconds, draws_shots)
        return twin

    def quoting(self, *, journal: bool = True) -> tuple[Self, Quote]:
        """A copy whose rows are priced instead of run, and the quote that adds them up.

        With ``journal``, rows that it holds are free, and those it has results for get them.
        All other values mean nothing.
        """
        source = (
            self.target if journal else Rehearsal(self.target.chip(), self.spending.job_seconds)
        )
        twin, quote = copy.copy(self), Quote(source)
        twin.target, twin.usage, twin.rng = quote, Usage(), np.random.default_rng(0)
        twin._recordings = []
        return twin, quote

    def price(self, work: Callable[[Self], object], *, journal: bool = True) -> Price:
        """The price of the rows that ``work`` asks of the back end that it is given."""
        twin, quote = self.quoting(journal=journal)
        work(twin)
        return quote.price

    @contextmanager
    def recording(self) -> Iterator[list[Answer]]:
        """A list that is given each request in the block, with the jobs that answered it."""
        self._recordings.append([])
        try:
            yield self._recordings[-1]
        finally:
            self._recordings.pop()

    def classify(
        self, work: Work, decide: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, DeviceReport]:
        ideal = work(self.local())
        self.payment.authorise(lambda: self.price(work))
        with self.recording() as answers:
            logits = work(self)
        if not answers:
            raise InputError(NOTHING_TO_RUN)
        differs = (decide(logits) != decide(ideal)).reshape(len(logits), -1).any(1)
        return logits, DeviceReport(
            backend=self.name,
            shots=self.shots,
            grid=bool(self.grid),
            mitigation=self.mitigation,
            **self.target.bill(answers),
            **compare(answers, self.rules, self.mitigation),
            logit_error=(logits - ideal).square().mean().sqrt().item(),
            images=len(logits),
            changed=differs.nonzero()[:, 0].tolist(),
        )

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
        settings: dict[str, Any] = {"device": self.target.device, "rules": self.rules}
        asked = {
            measurement: make_request(
                measurement, own, shots=shots, spread=bool(self.grid), **settings
            )
            for measurement, own in rows.items()
            if len(own)
        }
        # A measurement that is wanted for no row has no request, and keeps this empty share.
        shares = {each: (np.zeros((0, len(each.coefficients))),) * 2 for each in rows}
        answers = self._answer([request for request, _ in asked.values()]) if asked else []
        for (measurement, (_, places)), answer in zip(asked.items(), answers, strict=True):
            means, variances = answer.values(self.mitigation)
            shares[measurement] = means[places], variances[places]
        return list(shares.values())

    def _answer(self, requests: list[Request]) -> list[Answer]:
        answers = self.target.answer(requests, lambda: self.rng)
        for recording in self._recordings:
            recording += answers
        for request, _, outcomes, _ in answers:
            self.usage.rows_requested += request.size
            self.usage.rows += len(request.keys)
            self.usage.jobs += len(outcomes)
            self.usage.shots += len(request.keys) * request.shots
        return answers


def is_narrow(circuits: Iterable[FilterCircuit]) -> bool:
    """Whether the noise of these filters is simulated unasked."""
    return all(m.num_qubits <= MAX_NOISY_QUBITS for each in circuits for m in each.measurements)


def _read_options(options: dict[str, Any]) -> tuple[TileRules, Spending]:
    known = [*TileRules.model_fields, *Spending.model_fields]
    for name in options.keys() - known:
        raise InputError(unknown_name("option", name, known))
    rules = {name: options.pop(name) for name in TileRules.model_fields.keys() & options}
    return TileRules.checked(rules), Spending.checked(options)
