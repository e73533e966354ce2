from .classifier import Classifier, load_model
from .job import Job, load_job
from .predictions import Predictions
from .run_folder import Run, load_run
from .scores import Scores, patient_score, score
from .sweep import Sweep, Variant, load_sweep
from .training import Epoch, Trainer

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
    "patient_score",
    "score",
]
