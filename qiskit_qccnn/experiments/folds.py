"""A run with folds: an ordinary run for each fold, and one record that pools them."""

import csv
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from statistics import fmean

import torch

from qiskit_qccnn._files import atomic
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation import Scores, score
from qiskit_qccnn.evaluation.influence import WIDENING_FOR_FOLDS
from qiskit_qccnn.experiments.run_folder import Execution, Fold, Run
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.training import Epoch
from qiskit_qccnn.scheduler import Usage


def fold_setup(setup: Setup, number: int) -> Setup:
    """The setup of one of a run's folds, which count from 1."""
    assert setup.data.folds
    job = setup.job.model_copy(update={"fold": number})
    return replace(setup, job=job, data=setup.data.folds[number - 1])


def parts_of(setup: Setup) -> Iterator[Setup]:
    """A setup for each model that the run trains: one for each fold, or else its own."""
    if not setup.data.folds:
        return iter([setup])
    return (fold_setup(setup, number) for number in range(1, len(setup.data.folds) + 1))


def pool_folds(folder: Path, parts: Sequence[Run], data_digest: str) -> Run:
    """Write the joined tables of these finished folds, and return the record of their run."""
    for split in "val", "test":
        name = f"{split}_predictions.csv"
        _join_tables([part.folder / name for part in parts], folder / name)
    test = _pooled_scores(parts)
    sizes = {split: round(fmean(p.split_sizes[split] for p in parts)) for split in ("train", "val")}
    patients = "".join(str(part.patients_digest) for part in parts)
    pooled = {
        "folder": folder,
        "val_accuracy": fmean(part.val_accuracy for part in parts),
        "val_auc": _mean_of_known(part.val_auc for part in parts),
        "test_accuracy": test.accuracy,
        "test_auc": test.auc,
        "best_epoch": None,
        "thresholds": None,
        "test": test,
        "folds": [Fold(**{key: getattr(p, key) for key in Fold.model_fields}) for p in parts],
        "split_sizes": sizes | {"test": test.count},
        "data_digest": data_digest,
        "patients_digest": hashlib.sha256(patients.encode()).hexdigest(),
        "notes": _joined_notes(parts),
        "leaks": list(dict.fromkeys(leak for part in parts for leak in part.leaks)),
        "execution": _total_execution([part.execution for part in parts]),
        "settings": parts[0].settings | {"fold": None},
        "history": _mean_history([part.history for part in parts]),
    }
    return parts[0].model_copy(update=pooled)


def _join_tables(paths: list[Path], target: Path) -> None:
    """The rows of all the folds' tables, with each row's fold. Their cells are copied as text."""
    with atomic(target) as temporary, temporary.open("w", encoding="utf-8", newline="") as joined:
        writer = csv.writer(joined)
        for number, path in enumerate(paths, 1):
            with path.open(encoding="utf-8-sig", newline="") as file:
                header, *rows = csv.reader(file)
            place = header.index("leaked") + 1
            if number == 1:
                writer.writerow([*header[:place], "fold", *header[place:]])
            writer.writerows([*row[:place], number, *row[place:]] for row in rows)


def _pooled_scores(parts: Sequence[Run]) -> Scores:
    task, tested = parts[0].task, [part.predictions() for part in parts]
    logits = torch.cat([each.predictions.logits for each in tested])
    labels = torch.cat([each.labels for each in tested])
    patients, leaked = [], []
    for each in tested:
        assert each.origins
        patients += each.origins.patients
        leaked += each.origins.leaked
    return score(logits, labels, task, Origins(patients, leaked), WIDENING_FOR_FOLDS)


def _joined_notes(parts: Sequence[Run]) -> list[str]:
    """The notes that all folds share, and then the others, each with its fold."""
    shared = [note for note in parts[0].notes if all(note in part.notes for part in parts)]
    return shared + [
        f"(Fold {number}) {note}"
        for number, part in enumerate(parts, 1)
        for note in part.notes
        if note not in shared
    ]


def _total_execution(executions: list[Execution]) -> Execution:
    counts = zip(*(astuple(each.usage) for each in executions), strict=True)
    job_ids = dict.fromkeys(job_id for each in executions for job_id in each.job_ids)
    totals = {
        "usage": Usage(*map(sum, counts)),
        "seconds": sum(each.seconds for each in executions),
        "job_ids": tuple(job_ids),
    }
    return executions[0].model_copy(update=totals)


def _mean_history(histories: list[list[Epoch]]) -> list[Epoch]:
    """Each epoch's mean over the folds. A fold that stopped early counts with its last epoch."""
    means = []
    for number in range(1, max(map(len, histories)) + 1):
        epochs = [history[:number][-1]._asdict() for history in histories]
        figures = {key: _mean_of_known(epoch[key] for epoch in epochs) for key in Epoch._fields}
        means.append(Epoch(**figures | {"epoch": number}))  # type: ignore[arg-type]
    return means


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
