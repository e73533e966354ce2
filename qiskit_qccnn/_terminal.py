"""Keeps the control characters in users' names and files from reaching a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_CONTROLS = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
"""All control characters but tabs and line ends, and the marks that reverse the text after them."""


def escaped(text: str) -> str:
    """``text`` with its control characters spelt out, in the way that keeps JSON's meaning."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@contextmanager
def escaped_output(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Spell out the control characters in all that the block prints, and reword its messages."""
    results, messages = _Escaping(sys.stdout, str), _Escaping(sys.stderr, reword)
    with redirect_stdout(results), redirect_stderr(messages):
        yield


def unescaped_stderr() -> TextIO:
    """Standard error for progress bars, which draw with control characters of their own."""
    return getattr(sys.stderr, "unescaped", sys.stderr)


class _Escaping:
    def __init__(self, stream: TextIO, reword: Callable[[str], str]) -> None:
        self.unescaped, self._reword = stream, reword

    def write(self, text: str) -> int:
        self.unescaped.write(escaped(self._reword(text)))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)
