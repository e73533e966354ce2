"""The commands that the README and the docs show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
_SHELL = re.compile(r"^```(?:sh|console)\n((?s:.*?))^```", re.MULTILINE)


def commands(page):
    """The arguments of each call of ``qiskit-qccnn`` in a page's shell blocks."""
    text = "".join(_SHELL.findall((ROOT / page).read_text(encoding="utf-8")))
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["qiskit-qccnn"]]
