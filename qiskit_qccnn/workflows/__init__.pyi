from .analysis import analyze
from .calibration import calibrate, draw_chip
from .evaluation import evaluate, price_evaluation
from .exporting import export
from .jobs import cancel_jobs, list_jobs, repair_journal
from .noise import robustness
from .prediction import predict, price_prediction
from .preparation import prepare
from .preview import preview_run
from .reporting import report
from .sweeping import sweep
from .training import price_run, run

__all__ = [
    "analyze",
    "calibrate",
    "cancel_jobs",
    "draw_chip",
    "evaluate",
    "export",
    "list_jobs",
    "predict",
    "prepare",
    "preview_run",
    "price_evaluation",
    "price_prediction",
    "price_run",
    "repair_journal",
    "report",
    "robustness",
    "run",
    "sweep",
]
