"""What the commands do, as Python functions."""

from qiskit_qccnn.scheduler.tracking import cancel_jobs, list_jobs
from qiskit_qccnn.workflows.analysis import analyze
from qiskit_qccnn.workflows.noise import calibrate, robustness
from qiskit_qccnn.workflows.prediction import predict, price_prediction
from qiskit_qccnn.workflows.preparation import prepare
from qiskit_qccnn.workflows.report import report
from qiskit_qccnn.workflows.sweeping import sweep
from qiskit_qccnn.workflows.training import price_run, run

__all__ = [
    "analyze",
    "calibrate",
    "cancel_jobs",
    "list_jobs",
    "predict",
    "prepare",
    "price_prediction",
    "price_run",
    "report",
    "robustness",
    "run",
    "sweep",
]
