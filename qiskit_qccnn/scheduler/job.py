"""The job that a scheduler returns."""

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
