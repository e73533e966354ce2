"""Puts a dataset's labels in the terms of a model that was trained on another."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data import Task
from qiskit_qccnn.data.cases.labels import Labels, label_key


def match_classes(labels: Labels, task: Task, class_map: Mapping[str, str]) -> Labels:
    """The same labels with the model's classes, which are matched by name and never by order.

    For a model of several labels, the result has only those that the dataset has. Nothing says
    whether its images lack the others or were not examined for them.

    Args:
        labels: The dataset's.
        task: The model's.
        class_map: The model's class for each of the dataset's that has another name.
    """
    if labels.multilabel and not task.multilabel:
        raise InputError(
            f"The dataset gives an image several labels, and the model gives it one of "
            f"{_quoted(task.classes)}. Choose the column that holds those with `label_column`."
        )
    places = _places(labels, task, class_map)
    if not task.multilabel:
        return Labels(places[labels.values], task.classes)
    own = labels.values if labels.multilabel else np.eye(len(places), dtype=int)[labels.values]
    scored = np.unique(places[places >= 0])
    flags = np.stack([own[:, places == place].any(1) for place in scored], 1)
    return Labels(flags.astype(np.int64), tuple(task.classes[k] for k in scored), multilabel=True)


def _places(labels: Labels, task: Task, class_map: Mapping[str, str]) -> np.ndarray:
    """The model's number for each class of the dataset, or -1 for another that no image has."""
    numbers = {label_key(name): number for number, name in enumerate(task.classes)}
    keys = [label_key(name) for name in labels.classes]
    renamed = {label_key(str(old)): label_key(str(new)) for old, new in class_map.items()}
    both = f"The dataset has {_quoted(labels.classes)}, and the model {_quoted(task.classes)}."
    if not (renamed.keys() <= set(keys) and set(renamed.values()) <= numbers.keys()):
        pairs = some([repr(f"{old}={new}") for old, new in class_map.items()])
        raise InputError(
            f"`class_map` leads from a class of the dataset to one of the model, got {pairs}. "
            f"{both}"
        )
    places = np.array([numbers.get(renamed.get(key, key), -1) for key in keys])
    is_unknown = (places < 0) & (labels.counts(np.arange(len(labels.values))) > 0)
    if class_map and is_unknown.any():
        left = _quoted(tuple(compress(labels.classes, is_unknown)))
        raise InputError(f"`class_map` leaves out {left}, which the model lacks. {both}")
    if is_unknown.any() or (places < 0).all():
        raise InputError(
            f"The dataset has other classes than the model. {both} Say which is which with "
            f"`class_map`, or choose other labels with `label_column` or `exclude`."
        )
    return places


def _quoted(names: tuple[str, ...]) -> str:
    return some([repr(name) for name in names], 20)
