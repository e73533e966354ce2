"""IBM devices, and their rehearsals, as back ends."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from qiskit.providers import BackendV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.comparison import MAX_NOISY_QUBITS, compare
from qiskit_qccnn.hardware.extrapolation import extrapolation_weights
from qiskit_qccnn.hardware.fitted.design import Goal
from qiskit_qccnn.hardware.opening import open_device
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Price, Request
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.hardware.rehearsal import Rehearsal
from qiskit_qccnn.hardware.requester import Requester, Share
from qiskit_qccnn.hardware.settings import DEVICE_OPTIONS
from qiskit_qccnn.hardware.target import Quote, Target
from qiskit_qccnn.nn.interface import Backend, Filters, Gradient, Work
from qiskit_qccnn.nn.nodes import FittedLayer, FittedPlan
from qiskit_qccnn.nn.settings import DEFAULT_SHOTS, Plan
from qiskit_qccnn.nn.survey import StandIn, at_measured_weights, measure_ahead
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.noise.lookup import offline_snapshot
from qiskit_qccnn.noise.names import fake_name
from qiskit_qccnn.scheduler import Usage

NOTHING_TO_RUN = "The model has no quantum layer, so there is nothing to run on a device."


class Recording(list[Answer]):
    """The requests of a block with the jobs that answered them, and the ``layers`` it fitted."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[FittedLayer] = []


class DeviceBackend(Backend):
    """Packs rows on the tiles of an IBM device (``ibm_*``), or simulates just that (``fake_*``).

    IBM is first contacted when a row is missing from the journal. Equal rows run once and share
    their shots, and a row that the journal has, but for rounding, is never sent again.

    It takes the keys of ``DeviceSettings`` and ``Spending``, and these.

    Args:
        confirm: Without a cap, it is shown the price, and answers whether that may be spent.
        run_name: Jobs under one name share the cap. The default is a digest of the first rows.
        max_tiles: The most tiles in a job. A ``BackendV2`` that is not IBM's gets one by default.
        pass_manager: A ``PassManager`` for the whole chip, which places a single tile; or a
            function of ``target`` and ``initial_layout`` that makes one for each tile.
        pass_manager_name: What the journal knows the pass manager by.

    Attributes:
        target: Where its rows go: to IBM, to a rehearsal, or to be priced.
        plan: ``"packed"``, ``"grid"`` or ``"fitted"``.

    Example:
        >>> backend = DeviceBackend("ibm_kingston", max_qpu_seconds=60)
        >>> backend
        Backend('ibm_kingston', shots=1024, gradient='shift')
    """

    shots: int
    _unkept = ("calibration", "seed", *DEVICE_OPTIONS)

    def __init__(
        self,
        name: str | BackendV2,
        *,
        shots: int | None = None,
        calibration: Calibration | None = None,
        seed: int | np.random.Generator | None = None,
        gradient: Gradient = "auto",
        grid: bool | None = None,
        fitted: bool = False,
        mitigation: bool | None = None,
        **options: Any,
    ) -> None:
        shots = DEFAULT_SHOTS if shots is None else shots
        self.plan: Plan = "fitted" if fitted else "grid" if grid else "packed"
        if fitted and gradient in ("shift", "spsa"):
            raise InputError(
                f"The fitted plan takes its gradients from the simulator, so `gradient` cannot be "
                f"{gradient!r}."
            )
        self._given_gradient = gradient
        self.trains_on_nodes = self.plan != "packed" and gradient in ("auto", "backprop")
        opened = open_device(name, calibration, shots, self.plan, options)
        name, self.target, self._given, self.rules, self.values, self.spending = opened
        gradient = "backprop" if fitted else gradient
        super().__init__(
            name, shots=shots, calibration=self._given, seed=seed, gradient=gradient, grid=grid
        )
        self.mitigation = mitigation is not False
        noise_factors = extrapolation_weights(self.values.zne or (1,))
        self._requester = Requester(self.target.device, self.rules, noise_factors)
        self._recordings: list[Recording] = []

    @property
    def goal(self) -> Goal:
        """The error that the fitted plan aims at."""
        amplification = sum(weight**2 for weight in self._requester.noise_factors.values())
        return Goal(self.shots, self.values.fit_error, self.values.fit_rank or 1, amplification)

    @property
    def payment(self) -> Target:  # type: ignore[override]
        return self.target

    @property
    def repeatable(self) -> bool:
        return True

    def local(self, circuit: FilterCircuit | None = None) -> Backend:
        """The exact simulator, with this device's noise for a filter that is narrow enough.

        Extrapolated values are nearer to the ideal ones than to those, so they get no noise.
        """
        if circuit is None or not is_narrow([circuit]) or self.values.zne:
            return Backend("torch")
        snapshot = self._given or self.target.snapshot()
        options = self.rules.model_dump(include={"qubits", "fractional_gates"})
        noise = Device(snapshot, mitigation=self.mitigation, **options)
        return Backend("torch", calibration=noise)

    def measurements(self, circuit: FilterCircuit) -> list[Measurement]:
        if self.plan == "fitted":  # it simulates for itself, and making a layer needs no login
            return circuit.measurements
        return self.local(circuit).measurements(circuit)

    def filters(self, circuit: FilterCircuit) -> Filters | None:
        return FittedPlan(self, circuit) if self.plan == "fitted" else None

    def for_pass(
        self, network: nn.Module, batches: Sequence[Tensor], *, aim: bool = True
    ) -> Backend | Callable[[Any], Backend]:
        if self.plan != "fitted":
            return self
        measured = measure_ahead(network, batches, self, aim=aim)
        stand_ins = {layer: StandIn(at_measured_weights(own)) for layer, own in measured.items()}
        return lambda layer: stand_ins.get(layer, self)

    def rehearsal(self, *, draws_shots: bool = True, **changes: Any) -> Self:
        """A back end that rehearses this one offline, with any ``changes`` to its arguments.

        Without ``draws_shots``, it gives the mean over all possible shots.
        """
        snapshot = self._given or offline_snapshot(self.name)
        arguments: dict[str, Any] = dict(self.rules) | {
            "shots": self.shots,
            "plan": self.plan,
            "mitigation": self.mitigation,
            "job_seconds": self.spending.job_seconds,
            **self.values.model_dump(exclude_defaults=True),
            **changes,
        }
        plan = arguments.pop("plan")
        if "grid" in changes:
            plan = "grid" if changes["grid"] else "packed"
        if plan != "fitted":
            arguments |= {"fit_error": None, "fit_rank": None, "gradient": self._given_gradient}
        arguments |= {"grid": plan == "grid", "fitted": plan == "fitted"}
        twin = type(self)(fake_name(self.name), calibration=snapshot, seed=0, **arguments)
        assert isinstance(twin.target, Rehearsal)
        twin.target.draws_shots = draws_shots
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

    def packed_seconds(self, circuit: FilterCircuit, rows: int) -> int:
        """The QPU seconds of so many distinct rows by the packed plan."""
        chip, job_seconds = self.target.chip(), self.spending.job_seconds
        measurements = circuit.measurements
        return self._requester.packed_seconds(measurements, rows, self.shots, chip, job_seconds)

    def measure(
        self, circuit: FilterCircuit, rows: np.ndarray, shots: int, *, guess: bool = True
    ) -> Share:
        """The filter's outputs for rows of its angles, each of which runs on all tiles.

        Without ``guess``, a quote gives NaN for the rows that have no result yet.
        """
        if not np.isfinite(rows).all():
            raise InputError("Gate angles must be finite, but some are NaN or infinite.")
        own = {each: rows[:, each.angles] for each in circuit.measurements}
        means, variances = np.sum(self._shares(own, shots, spread=True, guess=guess), axis=0)
        return means, variances

    def note(self, layer: FittedLayer) -> None:
        """Add a layer's fits to any recording."""
        for recording in self._recordings:
            recording.layers.append(layer)

    @contextmanager
    def recording(self) -> Iterator[Recording]:
        """What is asked for and fitted in the block."""
        self._recordings.append(Recording())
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
        lowest_factor = min(self._requester.noise_factors)
        least_noisy = [each for each in answers if each.request.noise_factor == lowest_factor]
        options = self.rules.model_dump(exclude={"pass_manager"}, exclude_defaults=True)
        return logits, DeviceReport(
            backend=self.name,
            shots=self.shots,
            plan=self.plan,
            grid=bool(self.grid),
            mitigation=self.mitigation,
            options=options | self.values.model_dump(exclude_defaults=True),
            fits=[
                fit.check(self.goal, layer.shots) for layer in answers.layers for fit in layer.fits
            ],
            **self.target.bill(answers),
            **compare(least_noisy, self.rules, self.mitigation),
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
        return self._shares(rows, shots, spread=bool(self.grid), guess=True)

    def _shares(
        self, rows: dict[Measurement, np.ndarray], shots: int, *, spread: bool, guess: bool
    ) -> list[Share]:
        return self._requester.shares(
            rows, self._answer, shots=shots, spread=spread, guess=guess, mitigation=self.mitigation
        )

    def _answer(self, requests: list[Request]) -> list[Answer]:
        answers = self.target.answer(requests, lambda: self.rng)
        for recording in self._recordings:
            recording.extend(answers)
        for request, _, outcomes, _ in answers:
            self.usage.rows_requested += request.size
            self.usage.rows += len(request.keys)
            self.usage.jobs += len(outcomes)
            self.usage.shots += len(request.keys) * request.shots
        return answers


def is_narrow(circuits: Iterable[FilterCircuit]) -> bool:
    """Whether the noise of these filters is simulated unasked."""
    return all(m.num_qubits <= MAX_NOISY_QUBITS for each in circuits for m in each.measurements)
