"""Checks of arguments, worded the same way everywhere."""

import difflib
import math
import numbers
from collections.abc import Iterable


class InputError(ValueError):
    """A file, a setting or an argument cannot be used as it is. The message says why.

    The commands print it as the user's mistake. Any other ``ValueError`` is a bug, and keeps its
    traceback.
    """


def did_you_mean(name: object, choices: Iterable[str], closeness: float = 0.6) -> str:
    """A question that names the choice which ``name`` most resembles, if it resembles one."""
    choices, text = list(choices), str(name).lower()
    nearest = difflib.get_close_matches(text, choices, n=1, cutoff=closeness)
    nearest = nearest or [each for each in choices if name and each.startswith(text)]
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that ``name`` is not among ``choices``, and which of them it most resembles."""
    choices = list(choices)
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 30 else ""
    return f"Unknown {kind} {name!r}.{did_you_mean(name, choices)}{listing}"


def check_name(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return ``name`` if it is one of ``choices``."""
    choices = list(choices)
    if name not in choices:
        raise InputError(unknown_name(kind, name, choices))
    return name


def is_finite_number(value: object) -> bool:
    """Whether ``value`` is one real number, and neither NaN nor infinite."""
    return isinstance(value, numbers.Real) and math.isfinite(value)


def check_switch(name: str, value: object) -> None:
    """Refuse a text such as ``"off"``, which Python would take for true."""
    if value not in (True, False, None):
        raise InputError(f"{name} must be True or False, got {value!r}.")


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """Return ``value`` if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)
