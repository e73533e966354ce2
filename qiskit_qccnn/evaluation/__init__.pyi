from .answers import Answers
from .assessment import Assessment, ClassScores, assess
from .breakdown import Breakdown, Evaluation
from .influence import PatientScore
from .intervals import Bounded
from .predictions import Predictions
from .scores import Scores, patient_score, score
from .statistics import Comparison, holm, mean_interval, patient_test, rank_correlation, welch_test
from .verdict import Verdict, judge

__all__ = [
    "Answers",
    "Assessment",
    "Bounded",
    "Breakdown",
    "ClassScores",
    "Comparison",
    "Evaluation",
    "PatientScore",
    "Predictions",
    "Scores",
    "Verdict",
    "assess",
    "holm",
    "judge",
    "mean_interval",
    "patient_score",
    "patient_test",
    "rank_correlation",
    "score",
    "welch_test",
]
