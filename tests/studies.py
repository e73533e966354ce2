"""Simulated studies of a model and its twin, in which the truth is known."""

from typing import NamedTuple

import numpy as np
import torch

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import judge, patient_score

TASK = Task(classes=("benign", "malignant"), positive=1)


class Study(NamedTuple):
    """``logits`` has, for "model" and "twin", a tensor ``(seeds, images, 2)``."""

    logits: dict[str, torch.Tensor]
    labels: torch.Tensor
    patients: list[int]

    def scores(self, metric="auc", patients=None):
        patients = self.patients if patients is None else patients
        return {
            name: [patient_score(metric, run, self.labels, TASK, patients) for run in runs]
            for name, runs in self.logits.items()
        }

    def verdict(self, metric="auc", patients=None):
        controls = {"model": {"classical": "twin"}}
        return judge(self.scores(metric, patients), controls, higher_is_better=metric != "loss")


def simulate(rng, seeds, *, several, patients=150, lead=0.0, skill=1.2, luck=0.05):
    """A test set, and each seed's answers on it, after Roe and Metz (1997).

    An answer is ``skill`` higher for an ill patient, and the model's skill is ``lead`` above its
    twin's. ``luck`` is the scatter of skill between seeds. The errors have a variance of 1: half is
    shared by both models, 0.3 is one model's in all its seeds, and 0.2 is one seed's own. Two
    thirds of each part are the patient's, and the rest the image's.
    """
    ill = np.arange(patients) < round(0.3 * patients)
    owners = np.repeat(np.arange(patients), rng.geometric(1 / 4, patients) if several else 1)

    def error(variance, *shape):
        of_patient = rng.normal(size=(*shape, patients))[..., owners]
        of_image = rng.normal(size=(*shape, len(owners)))
        return np.sqrt(variance / 3) * (np.sqrt(2) * of_patient + of_image)

    shared, logits = error(0.5), {}
    for name, own_skill in ("model", skill + lead), ("twin", skill):
        skills = own_skill + luck * rng.normal(size=(seeds, 1))
        answers = skills * (ill[owners] - 0.5) + shared + error(0.3) + error(0.2, seeds)
        logits[name] = torch.from_numpy(np.stack([np.zeros_like(answers), answers], -1))
    return Study(logits, torch.from_numpy(ill[owners].astype(int)), owners.tolist())
