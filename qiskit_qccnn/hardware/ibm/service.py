"""Jobs on IBM Runtime."""

import datetime
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from qiskit_ibm_runtime import Batch
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError, RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import Sampler

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.hardware.ibm.account import Account, Refusal
from qiskit_qccnn.hardware.ibm.options import sampler_options
from qiskit_qccnn.hardware.ibm.usage import SECONDS_A_UNIT, billed_seconds, remaining_seconds
from qiskit_qccnn.hardware.journal.store import NO_RESULT, State
from qiskit_qccnn.hardware.outcomes import count_shots
from qiskit_qccnn.hardware.packing import Load
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.delays import delays_in_steps

_STATES: dict[str, State] = {
    "RUNNING": "running",
    "DONE": "done",
    "ERROR": "failed",
    "CANCELLED": "cancelled",
}
_MAX_BATCH_SECONDS = 4 * 3600
"""Half of a paid plan's batch lifetime, at whose end the jobs still queued fail."""

_MOST_LISTED = 200
"""The most jobs that IBM lists on one page."""


class InDoubt(ConnectionError):
    """A job was sent, and no answer says whether IBM has it."""


class Status(NamedTuple):
    """What IBM says of a job. One that it does not know is ``doubtful``.

    Attributes:
        state: Its state.
        reason: Why it failed.
        counts: What a finished one measured.
        snapshot: The calibration that it ran under, if IBM has it.
        started: When it began to run, in seconds since 1970, if IBM says.
    """

    state: State
    reason: str | None = None
    counts: np.ndarray | None = None
    snapshot: Snapshot | None = None
    started: float | None = None


class Service(Account):
    """An account, and the jobs in one of its instances."""

    def remaining_seconds(self, device: str) -> float:
        """What is left of the instance's quota. It may be infinite.

        Raises:
            InputError: If the device takes no jobs.
        """
        backend = self.backend(device)
        with self.calling():
            status, usage = backend.status(), self.service.usage()
        if not status.operational:
            raise InputError(
                f"{device} is offline ({status.status_msg}), and nothing was sent. Repeat the "
                f"command later, or choose from your devices: {self.devices()}."
            )
        return remaining_seconds(usage, lambda: self._seconds_a_unit(device))

    def _seconds_a_unit(self, device: str) -> float:
        """The QPU seconds that a resource unit bought in the instance's latest job there."""
        with self.calling():
            for job in self.service.jobs(1, 0, device, pending=False, instance=self.instance):
                usage = job.metrics().get("usage") or {}
                if (seconds := billed_seconds(usage)) and usage.get("value"):
                    return seconds / usage["value"]
        return SECONDS_A_UNIT

    def plan(self) -> tuple[str, bool]:
        """The name of the instance's plan, and whether it is a paid one."""
        own = next(each for each in self._instances() if each["crn"] == self.instance)
        return own["plan"], own["pricing_type"] in ("paygo", "paid", "subscription")

    def check_instance(self, device: str) -> None:
        """Refuse a paid instance that the client, and not the user, chose from among several."""
        service = self.service
        chosen = service._default_instance or service._instance_auto or service._plans_preference
        if chosen or len(self._instances()) == 1:
            return
        plan, paid = self.plan()
        if paid:
            raise InputError(
                f"Your IBM account names none of its instances, and {device} would run on a paid "
                f"one (plan: {plan}), so nothing was sent. To use it, save the account with "
                f"instance={self.instance!r}, or set QISKIT_IBM_INSTANCE beside QISKIT_IBM_TOKEN."
            )

    def _instances(self) -> list[dict[str, Any]]:
        with self.calling():
            return list(self.service.instances())

    @contextmanager
    def mode(self, device: str, loads: list[Load]) -> Iterator[Any]:
        """A batch where it helps, or else the backend. A free plan's batch dies in ten minutes."""
        backend = self.backend(device, loads[0].chip.rules.fractional_gates)
        seconds = sum(load.seconds for load in loads)
        if len(loads) == 1 or seconds > _MAX_BATCH_SECONDS or not self.plan()[1]:
            yield backend
            return
        with self._transport.one_post(), self.calling():
            batch = Batch(backend)
        try:
            yield batch
        finally:
            # An idle batch costs nothing, and this error must not hide one about a job.
            with suppress(OSError), self.calling():
                batch.close()

    def prepare(self, device: str, load: Load) -> tuple[tuple, dict[str, Any]]:
        """A load's PUB and options. Runtime's client would send gates that the device lacks."""
        backend = self.backend(device, load.chip.rules.fractional_gates)
        circuit, values = load.pub()
        with self.calling():
            target = backend.target
        for operation, qubits in (gate for tile in load.tiles for gate in tile.gates):
            if not target.instruction_supported(operation.name, qubits):
                raise InputError(
                    f"{device} lists a calibration for {operation.name} on qubits {qubits}, but "
                    f"does not offer that gate. Choose other qubits with `qubits`."
                )
        pub = delays_in_steps(circuit, target), values, load.shots
        return pub, sampler_options(load, backend)

    def submit(
        self, mode: Any, pub: tuple, options: dict[str, Any], announce: Callable[[], object]
    ) -> str:
        """Send one job, once, and return its id. ``announce`` is called just before it leaves.

        Raises:
            InDoubt: If IBM may have the job. After any other ``OSError`` it has not.
        """
        with self._transport.one_post(announce) as post:
            try:
                with self.calling():
                    return Sampler(mode=mode, options=options).run([pub]).job_id()
            except Exception as error:  # an answer that is not a job's makes the client trip
                if post.may_have_effect:
                    raise InDoubt(self.redact(str(error))) from None
                raise

    def find(self, *tags: str) -> dict[str, list[str]]:
        """The id and all the tags of each of the latest jobs with these tags, oldest first."""
        with self.calling():
            found = self.service.jobs(_MOST_LISTED, instance=self.instance, job_tags=list(tags))
        return {job.job_id(): job.tags or [] for job in reversed(found)}

    def status(self, job_id: str) -> Status:
        """The state of a job."""
        faults = self._transport.faults
        with self.calling():
            try:
                job = self.service.job(job_id)
            except RuntimeJobNotFound:
                return Status("doubtful", "IBM accepted it, and now does not know it")
            state = _STATES.get(job.status(), "queued")
            if state != "done":
                reason = job.error_message() if state == "failed" else None
                return Status(state, reason and self.redact(reason).rstrip(":"))
        snapshot, started = self._calibration(job), self._started(job)
        if snapshot is None and self._transport.faults > faults:
            # The client takes a device whose description did not arrive for a retired one.
            raise ConnectionError(f"IBM did not send {job_id}'s calibration. Repeat the command.")
        with self.calling():
            result = job.result()  # last, because a private job gives it only once
        if not result:
            return Status("running", NO_RESULT)
        return Status(state, None, count_shots(result[0].data), snapshot, started)

    def _calibration(self, job: Any) -> Snapshot | None:
        try:
            return self.snapshot_of(job)
        except ValueError:  # its values are impossible, which must not cost the job's result
            return None
        except Refusal as refusal:
            if refusal.status in (403, 404):  # the device has been retired, or left the plan
                return None
            raise

    def _started(self, job: Any) -> float | None:
        with self.calling():
            moment = job.metrics().get("timestamps", {}).get("running")
        return datetime.datetime.fromisoformat(moment).timestamp() if moment else None

    def billed(self, job_id: str) -> float | None:
        """A job's QPU seconds, once IBM has counted them."""
        with self.calling():
            try:
                usage = self.service.job(job_id).metrics().get("usage") or {}
            except RuntimeJobNotFound:
                return None
        return billed_seconds(usage)

    def cancel(self, job_id: str) -> None:
        """Cancel a job, unless it has ended."""
        with self.calling():
            try:
                self.service.job(job_id).cancel()
            except RuntimeInvalidStateError:
                return
