"""Whether each class has enough examples, and what to do about those that do not."""

import re

import numpy as np

from qiskit_qccnn._text import counted
from qiskit_qccnn.data.cases import SPLITS, Findings, Labels
from qiskit_qccnn.data.splits.given import LEFT_OUT
from qiskit_qccnn.data.splits.making import holders, missing_splits

_MOST_GRADES, _MOST_NAMED = 10, 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


def rare_classes(
    labels: Labels, given: np.ndarray, ties: np.ndarray, folds: int | None = None
) -> np.ndarray:
    """The classes with too few groups of training images to be in every split that is made."""
    return np.flatnonzero(holders(ties, labels, given) < _groups_needed(given, folds))


def _groups_needed(given: np.ndarray, folds: int | None) -> int:
    if not folds:
        return len(missing_splits(given)) + 1
    # Beside each fold's test patients, one must be left to train on and one to validate.
    return 4 if folds == 2 else folds


def refuse_measurements(labels: Labels, given: np.ndarray, findings: Findings) -> None:
    """Labels such as 10.03 and 11.7 would each be a class."""
    names = labels.classes
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if len(numbers) <= max(_MOST_GRADES, 0.9 * len(names)):
        return
    has_fractions = not all(name.lstrip("-+").isdecimal() for name in numbers)
    rare = rare_classes(labels, given, np.arange(len(given)))
    if has_fractions or len(rare) > len(names) / 5:
        findings.faults.append(
            f"The labels are measurements, not classes: {len(numbers):,} different numbers, such "
            f"as {', '.join(numbers[:3])}. The models classify, so sort the values into classes in "
            f"a new column, or choose another with `label_column`."
        )
        findings.stop_at_faults()


def refuse_identifiers(labels: Labels, given: np.ndarray, findings: Findings) -> None:
    """A column of names, such as the patients', would make a class of each."""
    names, rare = labels.classes, rare_classes(labels, given, np.arange(len(given)))
    if len(rare) > max(_MOST_GRADES, 0.9 * len(names)) and not labels.multilabel:
        findings.faults.append(
            f"The labels look like names, not classes: {len(names):,} different ones for "
            f"{len(given):,} images, such as {', '.join(names[:3])}. Say where the classes are "
            f"with `label_column` or `label_folder`."
        )
        findings.stop_at_faults()


def refuse_rare(
    labels: Labels,
    given: np.ndarray,
    ties: np.ndarray,
    findings: Findings,
    folds: int | None,
    remedy: str = "",
) -> None:
    """Make a fault of each class that cannot be in every split that is to be made."""
    missing = missing_splits(given)
    if not missing or (labels.multilabel and not folds):
        return  # the notes say where a class is absent
    rare, groups = rare_classes(labels, given, ties, folds), holders(ties, labels, given)
    counts = labels.counts(given == "train").tolist()
    needed = _groups_needed(given, folds)
    if folds:
        noun, need = "image", f"`folds={folds}` needs {needed} patients in each class"
    else:
        purposes = f"one to train on, and one for {' and for '.join(missing)}"
        noun, need = "training example", f"needs {needed}: {purposes}"
    for number in rare[:_MOST_NAMED]:
        examples = counted(counts[number], noun)
        if counts[number] > groups[number]:
            examples += f" ({groups[number]}, counting each patient once)"
        findings.faults.append(f"The class {labels.classes[number]!r} has {examples}, and {need}.")
    if len(rare) > _MOST_NAMED:
        findings.faults.append(f"{len(rare) - _MOST_NAMED:,} more classes are as rare.")
    if len(rare) and len(labels.classes) - len(rare) >= 2:
        findings.faults[-1] += " To leave out such classes, give `rare_classes='drop'`."
    if len(rare):
        findings.faults[-1] += remedy


def drop_rare(
    labels: Labels, given: np.ndarray, ties: np.ndarray, findings: Findings, folds: int | None
) -> tuple[Labels, np.ndarray]:
    """The labels without the rare classes, and the splits without their images."""
    rare = rare_classes(labels, given, ties, folds)
    if not len(rare):
        return labels, given
    counts = labels.counts(given != LEFT_OUT).tolist()
    names = [f"{labels.classes[number]!r} ({counted(counts[number], 'image')})" for number in rare]
    findings.leave_out("Classes too rare to be in every split, so not used", names)
    if not labels.multilabel:
        given = np.where(np.isin(labels.values, rare), LEFT_OUT, given)
    return labels.without(rare.tolist()), given


def absent_classes(labels: Labels, splits: np.ndarray) -> list[str]:
    """A note for each class that a split lacks, or that has one image to train on."""
    notes = []
    for split in SPLITS:
        for name, count in zip(labels.classes, labels.counts(splits == split), strict=True):
            if count == 0 or (count == 1 and split == "train"):
                examples = "only one example" if count else "no examples"
                notes.append(f"The class {name!r} has {examples} in {split}.")
    return notes
