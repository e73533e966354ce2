"""Jobs, training, scores, and the files that they leave."""

from qiskit_qccnn.experiments.classifier import Classifier, load_model
from qiskit_qccnn.experiments.job import Job, load_job
from qiskit_qccnn.experiments.predictions import Predictions
from qiskit_qccnn.experiments.run_folder import Run, load_run
from qiskit_qccnn.experiments.scores import Scores, score
from qiskit_qccnn.experiments.sweep import Sweep, Variant, load_sweep
from qiskit_qccnn.experiments.training import Epoch, Trainer

__all__ = [
    "Classifier",
    "Epoch",
    "Job",
    "Predictions",
    "Run",
    "Scores",
    "Sweep",
    "Trainer",
    "Variant",
    "load_job",
    "load_model",
    "load_run",
    "load_sweep",
    "score",
]
