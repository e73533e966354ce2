"""One HTML page that needs no other file, with its figures and tables saved beside it."""

import base64
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from qiskit_qccnn import __version__
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import atomic, read_text
from qiskit_qccnn._progress import tracked
from qiskit_qccnn.report.style import STYLE
from qiskit_qccnn.report.tables import Table

PAGE = "index.html"

_MARK = b'<meta name="generator" content="qiskit-qccnn'
_LINK = re.compile(rb'<a href="((?:figures|tables)/[\w-]+\.\w+)">')
_SETTING = re.compile(r"`(\w+(?:=[^`]*)?)`")


class Block(NamedTuple):
    """A heading, a paragraph, a box, a figure or a table. Each kind is numbered by itself."""

    kind: str
    text: str
    number: int
    content: Any
    files: Sequence[str]


@dataclass(frozen=True)
class Page:
    """A page, built from top to bottom. Its figures are drawn when it is written.

    A paragraph or a caption is given as sentences, of which any may be empty.
    """

    title: str
    subtitle: str
    blocks: list[Block] = field(default_factory=list)
    file_suffix: str = ""
    heading_suffix: str = ""
    caveat: str = ""

    def part(self, number: int, topic: str) -> Page:
        """The same page, for sections that repeat. Their files are numbered, and headings named."""
        return replace(self, file_suffix=f"-{number}", heading_suffix=f": {topic}")

    def with_caveat(self, caveat: str) -> Page:
        """The same page, for tables and figures that must carry this caveat into every format."""
        return replace(self, caveat=caveat)

    def has(self, name: str) -> bool:
        """Whether this part has a table or a figure, named as in ``"figures/roc"``."""
        stem = f"{name}{self.file_suffix}."
        return any(file.startswith(stem) for block in self.blocks for file in block.files)

    @contextmanager
    def or_else(self, lack: str) -> Iterator[None]:
        """Add what needs more than the runs' records, or else say ``lack`` and why."""
        try:
            yield
        except InputError as error:
            self.text(lack, str(error))
        except OSError as error:  # Its message would put the whole path on the page.
            self.text(lack, f"{Path(error.filename or 'A file').name} cannot be read.")

    def heading(self, text: str) -> None:
        """Start a section."""
        self._add("heading", text + self.heading_suffix)

    def text(self, *sentences: str, lead: str = "") -> None:
        """Add a paragraph, which ``lead`` opens in bold.

        A setting that a message puts in backticks is shown in quotes.
        """
        self._add("text", _SETTING.sub(r"“\1”", _joined(sentences)), lead)

    def box(self, headline: str, *sentences: str) -> None:
        """Add a paragraph that stands out."""
        self._add("box", _joined(sentences), headline)

    def figure(self, name: str, draw: Callable[[], Figure], *caption: str) -> None:
        """Add a figure, which is also saved as ``figures/<name>.svg`` and ``.pdf``."""
        files = [f"figures/{name}{self.file_suffix}.{kind}" for kind in ("svg", "pdf")]
        if self.caveat:
            draw = partial(_stamped, draw, self.caveat)
        self._add("figure", _joined([*caption, self.caveat]), draw, files)

    def table(self, name: str, table: Table) -> None:
        """Add a table, which is also saved as ``tables/<name>.csv`` and ``.tex``."""
        files = [f"tables/{name}{self.file_suffix}.{kind}" for kind in ("csv", "tex")]
        table = replace(table, caveat=table.caveat or self.caveat)
        self._add("table", table.full_caption, table, files)

    def write(self, folder: Path, progress: bool = False) -> Path:
        """Write everything into ``folder``, in place of an earlier page and its files."""
        earlier = check_folder(folder)
        files: dict[str, bytes] = {}
        pictures = {}
        for block in tracked(self.blocks, len(self.blocks), "Drawing", progress):
            if block.kind == "table":
                contents = block.content.csv().encode(), block.content.latex().encode()
                files.update(zip(block.files, contents, strict=True))
            elif block.kind == "figure":
                inches, svg, pdf = _render(block.content)
                pictures[block.number] = {"inches": inches, "svg": base64.b64encode(svg).decode()}
                files.update(zip(block.files, (svg, pdf), strict=True))
        source = read_text(Path(__file__).with_suffix(".html"))
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        html = template.render(page=self, pictures=pictures, version=__version__)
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
            f"overwritten. Give a new folder as `out`."
        )
    return set()


def without_names(notes: Iterable[str], record: str) -> list[str]:
    """Notes on the data, each once, without the files or patients that follow their colons."""
    sentences = []
    for note in notes:
        remark, colon, _ = note.partition(": ")
        sentences.append(
            f"About the data: {remark}" + (f" ({record} lists them)." if colon else "")
        )
    return list(dict.fromkeys(sentences))


def _stamped(draw: Callable[[], Figure], caveat: str) -> Figure:
    """The figure under its caveat, since its file may be used without the page."""
    figure = draw()
    lines = textwrap.wrap(caveat, int(20 * figure.get_figwidth()))
    figure.set_figheight(figure.get_figheight() + 0.11 * len(lines))
    figure.suptitle("\n".join(lines), fontsize=6, color="0.3", parse_math=False)
    return figure


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(sentence for sentence in sentences if sentence)


def _render(draw: Callable[[], Figure]) -> tuple[float, bytes, bytes]:
    """The figure's width in inches, and its SVG and PDF, which hold no date."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = draw()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.set_layout_engine(None)  # The first save has laid it out, which is the slow part.
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return figure.get_figwidth(), svg.getvalue(), pdf.getvalue()
