"""What a model predicts, and which of two classes is the positive one."""

import re
from collections.abc import Sequence

from qiskit_qccnn._files import Schema

_ABSENCE = {"0", "no", "false", "neg", "negative", "absent", "none"}
_HEALTH = {"normal", "healthy", "well", "benign", "control", "controls"}
_NEGATIONS = "no", "non", "not", "without"


class Task(Schema):
    """What a model predicts.

    Attributes:
        classes: The name of each output.
        multilabel: Whether an image can have any number of the classes, rather than exactly one.
        positive: In a binary task, the class whose recall is the sensitivity, if that is known.
    """

    classes: tuple[str, ...]
    multilabel: bool = False
    positive: int | None = None

    @property
    def binary(self) -> bool:
        """Whether each image has exactly one of two classes."""
        return len(self.classes) == 2 and not self.multilabel


def evident_positive(keys: Sequence[str]) -> int | None:
    """The positive one of two classes, where the other unmistakably names the lack of a finding.

    A disease's name proves nothing, since the other class may be a worse disease.

    Example:
        >>> evident_positive(["malignant", "benign"]), evident_positive(["ad", "cn"])
        (0, None)
    """
    first, second = (" ".join(re.findall(r"-?\d+|[^\W\d_]+", key)) for key in keys)
    first_is_negative, second_is_negative = _is_negative(first, second), _is_negative(second, first)
    if first_is_negative == second_is_negative:
        return None
    return 1 if first_is_negative else 0


def _is_negative(name: str, other: str) -> bool:
    if name == "0":
        return other == "1"  # beside -1 or 2, it may well be a grade
    if _says_healthy(name) or name == "no finding":
        return True
    negated = {f"{word}{space}{other}" for word in _NEGATIONS for space in ("", " ")}
    return name in negated and not _says_healthy(other)


def _says_healthy(name: str) -> bool:
    return bool(name) and set(name.split()) <= _ABSENCE | _HEALTH
