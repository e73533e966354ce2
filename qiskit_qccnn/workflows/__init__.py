"""What the commands do, as Python functions."""

from qiskit_qccnn.workflows.noise import calibrate, robustness
from qiskit_qccnn.workflows.prediction import predict
from qiskit_qccnn.workflows.preparation import prepare
from qiskit_qccnn.workflows.sweeping import sweep
from qiskit_qccnn.workflows.training import run

__all__ = ["calibrate", "predict", "prepare", "robustness", "run", "sweep"]
