"""How often the interval of a pooled AUC covers 0.5 when the labels are coin flips.

python tests/benchmarks/folds.py --patients 60 folds=10 model=qccnn
"""

import argparse
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.evaluation import PatientScore, patient_score
from qiskit_qccnn.evaluation.influence import WIDENING_FOR_FOLDS
from qiskit_qccnn.evaluation.intervals import bounded
from qiskit_qccnn.experiments import Trainer, load_job
from qiskit_qccnn.experiments.folds import parts_of
from qiskit_qccnn.experiments.setup import Setup

TINY = {"model": "linear", "folds": 5, "epochs": 5, "batch_size": 64, "learning_rate": 0.02}


def coin_flips(path: Path, patients: int, one_in: int, seed: int) -> None:
    """Two to five images of each patient, which look alike and share a label that means nothing.

    One patient in ``one_in`` is positive.
    """
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(patients), rng.integers(2, 6, patients))
    images = rng.integers(156, size=(patients, 6, 6))[owners]
    images += rng.integers(100, size=images.shape)
    labels = (rng.permutation(patients) % one_in == 1).astype(int)
    np.savez(path, images=images.astype("u1"), labels=labels[owners], patient_id=owners)


def pooled_auc(path: Path, **settings: object) -> PatientScore:
    """The AUC that ``run`` would pool, before it is widened. No files are written."""
    job = load_job(dataset=path, **TINY | settings)
    logits, labels, patients = [], [], []
    for part in parts_of(Setup.of(job, load_dataset(job))):
        model = part.build(job.make_backend())
        trainer = Trainer(model.network, **part.trainer_arguments)
        for _ in range(job.epochs):
            trainer.run_epoch()
        trainer.restore_best()
        logits.append(model.logits(part.data.test.images))
        labels.append(part.data.test.labels)
        patients += part.data.origins["test"].patients
    return patient_score("auc", torch.cat(logits), torch.cat(labels), model.task, patients)


def null_aucs(
    folder: Path, studies: int, patients: int, one_in: int = 2, **settings: object
) -> list[PatientScore]:
    """The pooled AUC of each of some studies, with data and a seed of its own."""
    aucs = []
    for seed in range(studies):
        coin_flips(folder / "coins.npz", patients, one_in, seed)
        aucs.append(pooled_auc(folder / "coins.npz", seed=seed, **settings))
    return aucs


def coverage(aucs: list[PatientScore], widening: float) -> float:
    """The share of their intervals that hold 0.5."""
    intervals = [bounded([auc], widening) for auc in aucs]
    return np.mean([each.low <= 0.5 <= each.high for each in intervals])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300)
    parser.add_argument("--patients", type=int, default=60)
    parser.add_argument("--one-in", type=int, default=2, help="One patient in N is positive.")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Keys of the job.")
    arguments = parser.parse_args()
    settings = dict(each.split("=") for each in arguments.settings)
    for key, text in settings.items():
        with suppress(tomllib.TOMLDecodeError):  # What is no number or truth value stays text.
            settings[key] = tomllib.loads(f"value = {text}")["value"]
    with tempfile.TemporaryDirectory() as folder:
        sizes = arguments.studies, arguments.patients, arguments.one_in
        aucs = null_aucs(Path(folder), *sizes, **settings)
    values = np.array([auc.value for auc in aucs])
    claimed = np.sqrt(np.mean([np.square(auc.influence).sum() for auc in aucs]))
    print(
        f"Mean AUC {values.mean():.3f}, which scatters {values.std() / claimed:.2f} times as much "
        f"as the patients alone would say. Coverage: {coverage(aucs, 1):.1%} without widening, "
        f"{coverage(aucs, WIDENING_FOR_FOLDS):.1%} with it."
    )


if __name__ == "__main__":
    main()
