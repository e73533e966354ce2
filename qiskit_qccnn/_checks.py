"""Checks of arguments, worded the same way everywhere."""

import difflib
import numbers
from collections.abc import Iterable


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that ``name`` is not among ``choices``, and which of them it most resembles."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    nearest = nearest or [each for each in choices if name and each.startswith(str(name).lower())]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 30 else ""
    return f"Unknown {kind} {name!r}.{hint}{listing}"


def check_name(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return ``name`` if it is one of ``choices``."""
    choices = list(choices)
    if name not in choices:
        raise ValueError(unknown_name(kind, name, choices))
    return name


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """Return ``value`` if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)
