"""How often each 95% interval of an evaluation covers the truth, in simulated studies.

Usage: python tests/benchmarks/intervals.py [scores] [differences]; the default is both.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Answers, assess, patient_test
from qiskit_qccnn.report.diagnostic_tables import TITLES

sys.path.insert(0, str(Path(__file__).parents[1]))
from studies import TASK, simulate

STUDIES, EVERYONE = 1000, 100_000
DESIGNS = [
    ("", {"skill": 1.2, "patients": 150, "several": False}),
    ("", {"skill": 1.2, "patients": 40, "several": True}),
    ("", {"skill": 2.3, "patients": 150, "several": True}),
    ("", {"skill": 2.3, "patients": 40, "several": False}),
    ("", {"skill": 4.0, "patients": 40, "several": False}),
    ("5 ill", {"skill": 2.3, "patients": 100, "several": False, "share_ill": 0.05}),
    ("A tenth unseen", {"skill": 3.3, "patients": 40, "several": True, "unseen": 0.1}),
    ("Few called ill", {"skill": 2.3, "patients": 40, "several": False, "threshold": 2.4}),
    ("3 seeds", {"skill": 2.3, "patients": 40, "several": False, "seeds": 3, "luck": 0.3}),
    ("4 classes", {"skill": 3.0, "patients": 40, "several": True, "classes": 4}),
]


def two_classes(rng, *, seeds=1, luck=0, **design):
    study = simulate(rng, seeds, luck=luck, **design)
    logits = design["skill"] * study.logits["model"]  # These are the true log-odds at even chances.
    return Answers.of(logits, study.labels, TASK, study.patients)


def more_classes(rng, *, classes, skill, patients, several):
    """Each class's logit has an error of variance 1, of which two thirds are the patient's."""
    owners = np.repeat(np.arange(patients), rng.geometric(1 / 4, patients) if several else 1)
    of_patient = rng.normal(size=(patients, classes))[owners]
    errors = (np.sqrt(2) * of_patient + rng.normal(size=of_patient.shape)) / np.sqrt(3)
    labels = owners % classes
    logits = torch.from_numpy(skill * (skill * np.eye(classes)[labels] + errors))
    task = Task(classes=tuple(map(str, range(classes))))
    return Answers.of([logits], torch.from_numpy(labels), task, owners.tolist())


def described(remark, design):
    return str(design["patients"]), "4" if design["several"] else "1", remark


def covering(intervals, truth):
    """The share of the intervals that hold the truth, and how many studies gave none."""
    covers = [low <= truth <= high for low, high in intervals if low is not None]
    lacking = f" ({STUDIES - len(covers)} without)" if len(covers) < STUDIES else ""
    return f"{np.mean(covers):.1%}{lacking}"


def scores():
    print_header("True AUC", "Patients", "Images", "Design", *TITLES.values())
    for number, (remark, design) in enumerate(DESIGNS):
        rng = np.random.default_rng([0, number])
        draw = more_classes if "classes" in design else two_classes
        many = {"patients": 10_000, "seeds": 300} if "seeds" in design else {"patients": EVERYONE}
        truth = assess(draw(rng, **design | many))
        studies = [assess(draw(rng, **design)) for _ in range(STUDIES)]
        cells = []
        for name in TITLES:
            intervals = [score[1:] for study in studies if (score := getattr(study, name))]
            cells.append(covering(intervals, getattr(truth, name).value))
        print_row(f"{truth.auc.value:.3f}", *described(remark, design), *cells)


def differences():
    """A model against a twin of a skill that is 1 lower. Both have three equally skilled seeds."""
    metrics = "auc", "accuracy", "balanced_accuracy", "loss"

    def compare(rng, design):
        study = simulate(rng, 3, **design | {"skill": design["skill"] - 1}, lead=1, luck=0)
        return [patient_test(*study.scores(metric).values()) for metric in metrics]

    print_header("True lead in AUC", "Patients", "Images", "Design", *metrics)
    for number, (remark, design) in enumerate(DESIGNS):
        if "seeds" in design or "classes" in design:
            continue
        rng = np.random.default_rng([1, number])
        truths = compare(rng, design | {"patients": EVERYONE})
        by_metric = zip(*(compare(rng, design) for _ in range(STUDIES)), strict=True)
        cells = [
            covering([each.interval for each in found if each.interval], truth.difference)
            for found, truth in zip(by_metric, truths, strict=True)
        ]
        print_row(f"{truths[0].difference:.3f}", *described(remark, design), *cells)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scores", "differences"]:
        {"scores": scores, "differences": differences}[part]()
