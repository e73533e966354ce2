"""One HTML page that needs no other file, with its figures and tables saved beside it."""

import base64
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from qiskit_qccnn import __version__
from qiskit_qccnn._files import atomic, read_text, write_csv
from qiskit_qccnn._progress import tracked
from qiskit_qccnn.report.style import STYLE
from qiskit_qccnn.report.tables import Table

PAGE = "index.html"

_MARK = b'<meta name="generator" content="qiskit-qccnn'
_LINK = re.compile(rb'<a href="((?:figures|tables)/[\w-]+\.\w+)">')
_OPEN_ROWS = 45
_PIXELS_AN_INCH = 128


class Block(NamedTuple):
    """A heading, a paragraph, a box, a figure or a table."""

    kind: str
    text: str
    number: int
    content: object = None
    files: Sequence[str] = ()


class Page:
    """A page, built from top to bottom. Its figures are drawn when it is written."""

    def __init__(self, title: str, subtitle: str) -> None:
        self.title, self.subtitle = title, subtitle
        self.blocks: list[Block] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._add("heading", text)

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._add("text", text)

    def box(self, headline: str, text: str) -> None:
        """Add a paragraph that stands out."""
        self._add("box", text, headline)

    def figure(self, name: str, draw: Callable[[], Figure], caption: str) -> None:
        """Add a figure, which is also saved as ``figures/<name>.svg`` and ``.pdf``."""
        self._add("figure", caption, draw, [f"figures/{name}.svg", f"figures/{name}.pdf"])

    def table(self, name: str, table: Table) -> None:
        """Add a table, which is also saved as ``tables/<name>.csv`` and ``.tex``."""
        self._add("table", table.full_caption, table, [f"tables/{name}.csv", f"tables/{name}.tex"])

    def write(self, folder: Path, progress: bool = False) -> Path:
        """Write everything into ``folder``, in place of an earlier page and its files."""
        earlier = check_folder(folder)
        files: dict[str, bytes] = {}
        shown = Page(self.title, self.subtitle)
        for block in tracked(self.blocks, len(self.blocks), "Drawing", progress):
            contents: Sequence[bytes] = ()
            if isinstance(block.content, Table):
                contents = _table_files(block.content)
            elif callable(block.content):
                inches, *contents = _figure_files(block.content)
                svg = base64.b64encode(contents[0]).decode()
                block = block._replace(content={"svg": svg, "width": int(inches * _PIXELS_AN_INCH)})
            files.update(zip(block.files, contents, strict=True))
            shown.blocks.append(block)
        environment = jinja2.Environment(autoescape=True, trim_blocks=True)
        template = environment.from_string(read_text(Path(__file__).with_suffix(".html")))
        html = template.render(page=shown, version=__version__, open_rows=_OPEN_ROWS)
        # The page goes first: it is what marks the folder as one that may be written again.
        for name, content in ({PAGE: html.encode()} | files).items():
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
        for name in earlier - files.keys():
            (folder / name).unlink(missing_ok=True)
        return folder / PAGE

    def _add(self, kind: str, text: str, content: object = None, files: Sequence[str] = ()) -> None:
        number = 1 + sum(block.kind == kind for block in self.blocks)
        self.blocks.append(Block(kind, text, number, content, files))


def check_folder(folder: Path) -> set[str]:
    """The files of the page that ``folder`` holds, if any. A folder of other files is refused."""
    html = (folder / PAGE).read_bytes() if (folder / PAGE).is_file() else b""
    if _MARK in html:
        return {name.decode() for name in _LINK.findall(html)}
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise FileExistsError(
            f"{folder} holds something other than a page of qiskit-qccnn, and nothing was "
            f"overwritten. Give a new folder as --out."
        )
    return set()


def _table_files(table: Table) -> tuple[bytes, bytes]:
    text = io.StringIO(newline="")
    write_csv(text, table.csv_rows())
    return text.getvalue().encode(), table.latex().encode()


def _figure_files(draw: Callable[[], Figure]) -> tuple[float, bytes, bytes]:
    """The figure's width in inches, and its SVG and PDF, which hold no date."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = draw()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.set_layout_engine(None)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return figure.get_figwidth(), svg.getvalue(), pdf.getvalue()
