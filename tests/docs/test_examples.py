"""The code in the README and the look-up pages. The docs build runs the tutorials."""

import re

import pytest
import typer
from pages import ROOT, commands

from qiskit_qccnn import cli
from qiskit_qccnn.experiments.job_file import read_job_file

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


@pytest.mark.parametrize("arguments", [c for page in PAGES for c in commands(page)], ids=" ".join)
def test_commands_parse_and_name_shipped_jobs(arguments):
    """Running them takes the reader's own files, or minutes."""
    name, *rest = arguments
    parsed = typer.main.get_command(cli.app).commands[name].make_context(name, rest)
    job = parsed.params.get("job")
    assert job is None or read_job_file(job)


def test_the_readme_has_an_example():
    assert blocks(ROOT / "README.md")
