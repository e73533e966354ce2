"""Rows of gate angles, batched into a few primitive jobs."""

from qiskit_qccnn.scheduler.dispatch import JobsPending
from qiskit_qccnn.scheduler.scheduler import PatchScheduler
from qiskit_qccnn.scheduler.steps import Usage

__all__ = ["JobsPending", "PatchScheduler", "Usage"]
