"""Lists and tables as text, worded the same way everywhere."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few of ``names``, and how many more there are."""
    shown = separator.join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def listed(names: Sequence[str]) -> str:
    """All of ``names``, as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    """A number with its noun, in the plural unless it is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def assignment(setting: str, value: object) -> str:
    """A setting with a value, for a message.

    Messages put settings in backticks, and the commands print those as their flags.

    Example:
        >>> print(assignment("patient_column", "Case ID"))
        `patient_column='Case ID'`
    """
    return f"`{setting}={value!r}`"


def in_columns(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """Rows in columns of plain text, each set to the left or to the ``right``."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<>'[side]}{width}" for side, width in zip(right, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats, strict=True)).rstrip() for row in rows)
