"""Jobs on IBM Runtime. With ``noise.runtime``, this is all that knows Runtime's client."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from qiskit_ibm_runtime import Batch
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError, RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import Sampler

from qiskit_qccnn.noise.runtime import Account
from qiskit_qccnn.scheduler.journal import NO_RESULT, State
from qiskit_qccnn.scheduler.outcomes import count_shots
from qiskit_qccnn.scheduler.packing import Load

_STATES: dict[str, State] = {
    "RUNNING": "running",
    "DONE": "done",
    "ERROR": "failed",
    "CANCELLED": "cancelled",
}
_MAX_BATCH_SECONDS = 4 * 3600
"""Half of a paid plan's batch lifetime, at whose end the jobs still queued fail."""


class Status(NamedTuple):
    """What IBM says of a job; a finished one comes with its counts."""

    state: State
    reason: str | None = None
    counts: np.ndarray | None = None


class Service(Account):
    """An account, and the jobs in one of its instances."""

    def remaining_seconds(self, device: str) -> float:
        """What is left of the instance's quota. It may be infinite.

        Raises:
            ValueError: If the device takes no jobs.
        """
        backend = self.backend(device)
        with self.calling():
            status, usage = backend.status(), self.service.usage()
        if not status.operational:
            raise ValueError(
                f"{device} is offline ({status.status_msg}), and nothing was sent. Repeat the "
                f"command later, or choose from your devices: {self.devices()}."
            )
        return (
            0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds", np.inf)
        )

    def plan(self) -> tuple[str, bool]:
        """The name of the instance's plan, and whether it is a paid one."""
        with self.calling():
            own = next(e for e in self.service.instances() if e["crn"] == self.instance)
        return own["plan"], own["pricing_type"] in ("paygo", "paid", "subscription")

    @contextmanager
    def mode(self, device: str, loads: list[Load]) -> Iterator[Any]:
        """A batch where it helps, or else the backend. A free plan's batch dies in ten minutes."""
        backend, seconds = self.backend(device), sum(load.seconds for load in loads)
        if len(loads) == 1 or seconds > _MAX_BATCH_SECONDS or not self.plan()[1]:
            yield backend
            return
        with self.calling():
            batch = Batch(backend)
        try:
            yield batch
        finally:
            with self.calling():
                batch.close()

    def prepare(self, device: str, load: Load) -> tuple:
        """A load's PUB. Runtime's client would send gates that the device does not have."""
        backend, (circuit, values) = self.backend(device), load.pub()
        with self.calling():
            target = backend.target
        for operation, qubits in (gate for tile in load.tiles for gate in tile.gates):
            if not target.instruction_supported(operation.name, qubits):
                raise ValueError(
                    f"{device} lists a calibration for {operation.name} on qubits {qubits}, but "
                    f"does not offer that gate. Choose other qubits with --qubits."
                )
        return circuit, values, load.shots

    def submit(self, mode: Any, pub: tuple, tag: str, time_limit: int) -> str:
        """Send one job, once, and return its id."""
        tags = ["qiskit-qccnn", tag]
        options = {"max_execution_time": time_limit, "environment": {"job_tags": tags}}
        with self.calling():
            return Sampler(mode=mode, options=options).run([pub]).job_id()

    def find(self, tag: str) -> list[str]:
        """The ids of the jobs with this tag."""
        with self.calling():
            found = self.service.jobs(instance=self.instance, job_tags=[tag], descending=False)
        return [job.job_id() for job in found]

    def status(self, job_id: str) -> Status:
        """The state of a job."""
        with self.calling():
            try:
                job = self.service.job(job_id)
            except RuntimeJobNotFound:
                return Status("failed", "IBM no longer has it")
            state = _STATES.get(job.status(), "queued")
            if state != "done":
                reason = job.error_message() if state == "failed" else None
                return Status(state, reason and self.redact(reason).rstrip(":"))
            result = job.result()
        if not result:
            return Status("running", NO_RESULT)
        bits = result[0].data
        arrays = [bits[f"tile{number}"].array for number in range(len(bits))]
        return Status(state, None, count_shots([a.reshape(-1, *a.shape[-2:]) for a in arrays]))

    def billed(self, job_id: str) -> float | None:
        """A job's QPU seconds, once IBM has counted them."""
        with self.calling():
            try:
                usage = self.service.job(job_id).metrics().get("usage", {})
            except RuntimeJobNotFound:
                return None
        counted = usage.get("status", "pending") != "pending"
        return usage.get("qpu_charge_time_seconds") if counted else None

    def cancel(self, job_id: str) -> None:
        """Cancel a job, unless it has ended."""
        with self.calling():
            try:
                self.service.job(job_id).cancel()
            except RuntimeInvalidStateError:
                return
