"""How often each 95% interval of an evaluation covers the truth, in simulated studies."""

import sys
from pathlib import Path

import numpy as np

from qiskit_qccnn.evaluation import Answers, assess
from qiskit_qccnn.evaluation.assessment import class_scores
from qiskit_qccnn.report.diagnostic_tables import TITLES

sys.path.insert(0, str(Path(__file__).parents[1]))
from studies import TASK, simulate

STUDIES = 1000
DESIGNS = [(1.2, 150, False), (1.2, 150, True), (1.2, 40, True), (2.3, 150, True), (2.3, 40, False)]
"""The model's skill, the number of patients, and whether each has several images."""


def draw(rng, skill, patients, several):
    study = simulate(rng, 1, several=several, patients=patients, skill=skill, luck=0)
    answers = Answers.of(study.logits["model"], study.labels, TASK, study.patients)
    scores = assess(answers)
    found = {title: getattr(scores, name) for name, title in TITLES.items()}
    return found | {"AUC of a class or a subgroup": class_scores(answers, [1]).auc}


def coverage(rng, skill, patients, several):
    """For each score, the share of its intervals that cover, and how many studies had none."""
    truth = draw(rng, skill, 200_000, several)
    studies = [draw(rng, skill, patients, several) for _ in range(STUDIES)]
    cells = {"True AUC": f"{truth['AUC'].value:.2f}", "Patients": str(patients)}
    cells["Images a patient"] = "4 on average" if several else "1"
    for title, true in truth.items():
        found = [study[title] for study in studies]
        covers = [each.low <= true.value <= each.high for each in found if each.low is not None]
        lacking = f" ({STUDIES - len(covers)} without)" if len(covers) < STUDIES else ""
        cells[title] = f"{np.mean(covers):.1%}{lacking}"
    return cells


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    columns = [coverage(rng, *design) for design in DESIGNS]
    for title in columns[0]:
        print(f"| {title} | {' | '.join(column[title] for column in columns)} |")
