"""Simulated studies of a model and its twin, in which the truth is known."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import special, stats

from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import judge, patient_score

TASK = Task(classes=("benign", "malignant"), positive=1)


def agresti_coull(right, wrong):
    """The 95% interval for a share, as its authors give it."""
    added = stats.norm.ppf(0.975) ** 2 / 2
    total = right + wrong + 2 * added
    share = (right + added) / total
    return np.clip(stats.norm.interval(0.95, share, np.sqrt(share * (1 - share) / total)), 0, 1)


class Study(NamedTuple):
    """``logits`` has, for "model" and "twin", a tensor ``(seeds, images, 2)``."""

    logits: dict[str, torch.Tensor]
    labels: torch.Tensor
    patients: list[int]
    folds: list[int] | None = None

    def scores(self, metric="auc", patients=None):
        patients = self.patients if patients is None else patients
        return {
            name: [
                patient_score(metric, run, self.labels, TASK, patients, folds=self.folds)
                for run in runs
            ]
            for name, runs in self.logits.items()
        }

    def verdict(self, metric="auc", patients=None):
        controls = {"model": {"classical": "twin"}}
        return judge(self.scores(metric, patients), controls, higher_is_better=metric != "loss")


def simulate(
    rng,
    seeds,
    *,
    several,
    patients=150,
    lead=0.0,
    skill=1.2,
    luck=0.05,
    share_ill=0.3,
    unseen=0.0,
    threshold=0.0,
):
    """A test set, and each seed's answers on it, after Roe and Metz (1997).

    An answer is ``skill`` higher for an ill patient, and the model's skill is ``lead`` above its
    twin's. ``luck`` is the scatter of skill between seeds. The errors have a variance of 1: half is
    shared by both models, 0.3 is one model's in all its seeds, and 0.2 is one seed's own. Two
    thirds of each part are the patient's, and the rest the image's. The share ``unseen`` of the
    ill patients look healthy to both models. An answer above ``threshold`` says "ill".
    """
    ill = np.arange(patients) < round(share_ill * patients)
    looks_ill = ill & (rng.random(patients) >= unseen) if unseen else ill
    owners = np.repeat(np.arange(patients), rng.geometric(1 / 4, patients) if several else 1)

    def error(variance, *shape):
        of_patient = rng.normal(size=(*shape, patients))[..., owners]
        of_image = rng.normal(size=(*shape, len(owners)))
        return np.sqrt(variance / 3) * (np.sqrt(2) * of_patient + of_image)

    shared, logits = error(0.5), {}
    for name, own_skill in ("model", skill + lead), ("twin", skill):
        skills = own_skill + luck * rng.normal(size=(seeds, 1))
        answers = skills * (looks_ill[owners] - 0.5) + shared + error(0.3) + error(0.2, seeds)
        logits[name] = torch.from_numpy(np.stack([np.full_like(answers, threshold), answers], -1))
    return Study(logits, torch.from_numpy(ill[owners].astype(int)), owners.tolist())


def _ridge(train, targets, test, penalty=1.0):
    centre, mean = train.mean(0), targets.mean()
    train, test = train - centre, test - centre
    gram = train.T @ train + penalty * np.eye(train.shape[1])
    return mean + test @ np.linalg.solve(gram, train.T @ (targets - mean))


def _neighbours(train, targets, test):
    closeness = 2 * test @ train.T - np.square(train).sum(1)
    return special.softmax(closeness, 1) @ targets


LEARNERS = {"linear": _ridge, "neighbours": _neighbours, "weak": partial(_ridge, penalty=1e5)}
"""Each gives the test images a chance. The weak one says little but its training set's mean."""


def cross_validate(
    rng, *, learners, features, patients, folds, several=False, skill=0.0, lead=0.0, seeds=3
):
    """A study whose models are really trained, each on all folds but one.

    The model and its twin, which are the two ``learners``, each see features of their own. Those of
    an ill patient are shifted by ``skill``, and the model's by ``lead`` more. Two thirds of their
    variance is the patient's. A seed leaves out a random twentieth of the training images.
    """
    ill = np.arange(patients) < round(0.3 * patients)
    owners = np.repeat(np.arange(patients), rng.integers(1, 8, patients) if several else 1)
    labels, fold_of, logits = ill[owners].astype(int), owners % folds, {}
    for name, learner, shift in zip(
        ("model", "twin"), learners, (skill + lead, skill), strict=True
    ):
        of_patient = rng.normal(size=(patients, features))[owners]
        images = (np.sqrt(2) * of_patient + rng.normal(size=of_patient.shape)) / np.sqrt(3)
        images[:, 0] += shift * labels
        answers = np.zeros((seeds, len(labels), 2))
        for seed, fold in np.ndindex(seeds, folds):
            test = fold_of == fold
            train = ~test & (rng.random(len(labels)) >= 0.05)
            chances = LEARNERS[learner](images[train], labels[train], images[test])
            answers[seed, test, 1] = 4 * (chances - 0.3)
        logits[name] = torch.from_numpy(answers)
    return Study(logits, torch.from_numpy(labels), owners.tolist(), fold_of.tolist())
