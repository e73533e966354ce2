from .influence import PatientScore
from .predictions import Predictions
from .scores import Scores, patient_score, score
from .statistics import Comparison, holm, mean_interval, patient_test, rank_correlation, welch_test
from .verdict import Verdict, judge

__all__ = [
    "Comparison",
    "PatientScore",
    "Predictions",
    "Scores",
    "Verdict",
    "holm",
    "judge",
    "mean_interval",
    "patient_score",
    "patient_test",
    "rank_correlation",
    "score",
    "welch_test",
]
