"""Turns labels as people write them into classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn.data.task import Task, evident_positive

MISSING = {"", *"na n/a <na> nan null ? - #n/a #ref! #value! #name? #div/0! #num! #null!".split()}
"""What people and programs write where they have no value."""

_WHOLE = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)([.,]0+)?")
_EXPONENT = re.compile(r"-?\d(\.\d+)?e\+0\d")  # as numpy.savetxt writes
_INVISIBLE = re.compile("[\0\u200b\ufeff]")


@dataclass(frozen=True)
class Labels:
    """The labels of a dataset.

    Attributes:
        values: Class numbers ``(N,)``, or flags ``(N, classes)`` for a multi-label task.
        classes: The name of each class.
        multilabel: Whether an image can have any number of the classes, rather than exactly one.
        numbered: Whether the names stand for the source's labels 0, 1 and so on, as in MedMNIST.
    """

    values: np.ndarray
    classes: tuple[str, ...]
    multilabel: bool = False
    numbered: bool = False

    @classmethod
    def from_flags(cls, flags: np.ndarray, classes: Sequence[str]) -> Labels:
        """Labels from a column of 0 and 1 for each class. One 1 in each row means plain classes."""
        if (flags.sum(1) == 1).all():
            return cls(flags.argmax(1), tuple(classes))
        return cls(flags.astype(np.int64), tuple(classes), multilabel=True)

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows have each class."""
        values = self.values[rows]
        return values.sum(0) if self.multilabel else np.bincount(values, None, len(self.classes))

    def groups(self) -> np.ndarray:
        """The grouping of the images by all their labels."""
        if not self.multilabel:
            return self.values
        return np.unique(self.values, axis=0, return_inverse=True)[1]

    def without(self, classes: Sequence[int]) -> Labels:
        """The other classes, numbered anew. An image of these alone gets an arbitrary label."""
        kept = np.setdiff1d(np.arange(len(self.classes)), classes)
        names = tuple(self.classes[number] for number in kept)
        if self.multilabel:
            return Labels(self.values[:, kept], names, multilabel=True)
        return Labels(np.searchsorted(kept, self.values).clip(max=max(0, len(kept) - 1)), names)

    def task(self, positive_class: str | None) -> Task:
        """The task. Unless it is named, it has a positive class only if that is evident."""
        task = Task(classes=self.classes, multilabel=self.multilabel)
        keys = [label_key(name) for name in self.classes]
        if not task.binary:
            if positive_class is not None:
                raise InputError("`positive_class` applies only to a task with two classes.")
            return task
        if positive_class is None:
            positive = evident_positive(keys)
            if positive is None and self.numbered:
                positive = 1
        elif label_key(positive_class) in keys:
            positive = keys.index(label_key(positive_class))
        else:
            raise InputError(unknown_name("positive_class", positive_class, self.classes))
        return task.model_copy(update={"positive": positive})


def label_key(text: str) -> str:
    """The same for all spellings of a name: any case or spacing, and ``01.0`` for ``1``."""
    if text.isascii() and text.isalpha():
        return text.lower()
    if text.isascii() and text.isdecimal():
        return text.lstrip("0") or "0"
    key = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).split()).casefold()
    if _EXPONENT.fullmatch(key):
        key = f"{float(key):f}"
    whole = _WHOLE.fullmatch(key)
    return whole["sign"] + whole["digits"] if whole else key


def read_labels(texts: Sequence[Sequence[str]]) -> Labels:
    """Labels from the class names of each image.

    Numbers come first among the classes, and then the words in alphabetical order. Each class is
    called by its commonest spelling.
    """
    counts = Counter(name for names in texts for name in names)
    key_of = {name: label_key(name) for name in counts}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, key in key_of.items():
        spelling = key if _WHOLE.fullmatch(key) else " ".join(name.split())
        spellings[key][spelling] += counts[name]
    keys = sorted(spellings, key=lambda key: (float(key) if _WHOLE.fullmatch(key) else np.inf, key))
    number = {key: place for place, key in enumerate(keys)}
    classes = tuple(max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in keys)
    if all(len(names) == 1 for names in texts):
        return Labels(np.array([number[key_of[name]] for (name,) in texts], int), classes)
    flags = np.zeros((len(texts), len(keys)), np.int64)
    for row, names in zip(flags, texts, strict=True):
        row[[number[key_of[name]] for name in names]] = 1
    return Labels(flags, classes, multilabel=True)
