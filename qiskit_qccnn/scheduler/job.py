"""The job that a scheduler returns, and what it raises instead if it must not wait."""

import uuid

from qiskit.primitives import BasePrimitiveJob, PrimitiveResult
from qiskit.providers import JobStatus


class FinishedJob(BasePrimitiveJob):
    """A job that is done by the time its caller sees it.

    Working in the caller's thread keeps seeded shots in order, and lets Ctrl-C stop the work.
    """

    def __init__(self, result: PrimitiveResult) -> None:
        super().__init__(str(uuid.uuid4()))
        self._result = result

    def result(self) -> PrimitiveResult:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def in_final_state(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def cancel(self) -> bool:
        return False


class JobsPending(Exception):
    """Jobs are queued, and the caller asked not to wait. The same call collects them later.

    Attributes:
        job_ids: The jobs that have not finished.
    """

    def __init__(self, job_ids: list[str]) -> None:
        super().__init__(job_ids)
        self.job_ids = job_ids

    def __str__(self) -> str:
        return f"Not finished yet: {', '.join(self.job_ids)}. Repeat the command to collect."
