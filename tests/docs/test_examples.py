"""The Python in the README and the look-up pages. The docs build runs the tutorials."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# A block is left out if the line before it is `<!-- not run: the reason -->`.
BLOCK = re.compile(r"(<!-- not run: .+ -->\s+)?^```python\n((?s:.*?))^```", re.MULTILINE)


def blocks(page):
    """Each block's code, moved down to its place on the page so that tracebacks point there."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + match[2]
        for match in BLOCK.finditer(text)
        if not match[1]
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, monkeypatch, capsys):
    monkeypatch.delenv("QCCNN_DATA_DIR", raising=False)
    names = {}
    for code in blocks(page):
        exec(compile(code, page, "exec"), names)
        shown = re.findall(r"^print\(.*\)  # prints: (.*)", code, re.MULTILINE)
        printed = capsys.readouterr().out.splitlines()
        assert [line for line in shown if line not in printed] == [], printed


def test_the_readme_has_an_example():
    assert blocks(ROOT / "README.md")
