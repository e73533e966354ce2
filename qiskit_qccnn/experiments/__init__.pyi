from .classifier import Classifier, load_model
from .job import Job, load_job
from .results import Predictions, score
from .run_folder import Run, Scores, load_run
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
    "score",
]
