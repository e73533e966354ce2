from html.parser import HTMLParser
from pathlib import Path

import pytest


class ReadPage(HTMLParser):
    """A page's text, its tags, and the addresses that they name."""

    def __init__(self, path):
        super().__init__()
        self.path, self.text, self.tags, self.links, self.sources = path, "", [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [v for name, v in attributes if name == "href" and not v.startswith("#")]
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data

    def names(self, folder):
        return {path.stem for path in (self.path.parent / folder).iterdir()}

    def check_whole(self):
        """It needs no other file, and links to just the files that lie beside it."""
        assert all(source.startswith("data:image/svg+xml;base64,") for source in self.sources)
        assert not {"script", "link", "iframe"} & set(self.tags)
        folder = self.path.parent
        assert {p.relative_to(folder).as_posix() for p in folder.glob("*/*")} == set(self.links)
        for path in folder.glob("figures/*.pdf"):
            assert path.read_bytes().startswith(b"%PDF")
            assert b"/Type3" not in path.read_bytes()


@pytest.fixture(scope="session")
def read_page():
    return ReadPage


@pytest.fixture
def undrawn(monkeypatch):
    """Builds each figure but does not render it, which is most of a page's time."""

    def save(_, target, **__):
        if isinstance(target, Path):
            target.touch()

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save)


@pytest.fixture
def unpriced(monkeypatch):
    """Skips the search for tiles, which is slowest for the smallest circuits."""
    monkeypatch.setattr("qiskit_qccnn.workflows.analysis._MOST_ANGLES", 0)


@pytest.fixture(autouse=True)
def _few_relatives(monkeypatch):
    """The widest and deepest circuits take most of the time of the plot of gradients."""
    monkeypatch.setattr("qiskit_qccnn.analysis.gradients.MOST_QUBITS", 2)
    monkeypatch.setattr("qiskit_qccnn.analysis.gradients.REPEATS", (1, 2))
