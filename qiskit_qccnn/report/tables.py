"""Tables that are written three ways: as text for a page, as CSV and as LaTeX."""

import io
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex  # type: ignore[import-untyped]

from qiskit_qccnn._files import write_csv
from qiskit_qccnn._text import in_columns
from qiskit_qccnn.analysis import Estimate
from qiskit_qccnn.evaluation.intervals import Bounded

_LINES_A_PAGE = 45


class Spread(NamedTuple):
    """A mean over seeds and, if there are several, their standard deviation."""

    mean: float
    sd: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread | None:
        """The spread of ``values``, or ``None`` if there are none."""
        if not len(values):
            return None
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

    def __str__(self) -> str:
        return f"{self.mean:.3f}" if self.sd is None else f"{self.mean:.3f} ± {self.sd:.3f}"


class Interval(NamedTuple):
    """The ends of an interval."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{spell(self.low)} to {spell(self.high)}"


class Chance(float):
    """A p-value, which is never printed as zero."""

    def __str__(self) -> str:
        return "< 0.001" if self < 0.001 else f"{self:.3f}"


class Small(float):
    """A number that may be far below 0.001, and so is printed to three digits."""

    def __str__(self) -> str:
        return f"{self:.3g}"


class MeanCount(float):
    """A count that is a mean over seeds."""

    def __str__(self) -> str:
        return f"{self:,.1f}"


def chance(p_value: float | None) -> Chance | None:
    """A p-value as a cell."""
    return None if p_value is None else Chance(p_value)


def spell(cell: object) -> str:
    """A cell as it is printed."""
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}" if cell < 10**12 else f"about 10^{round(math.log10(cell))}"
    if isinstance(cell, float) and not isinstance(cell, Estimate | Chance | Small | MeanCount):
        return f"{cell:z,.3f}".replace("-", "−")
    return str(cell)


@dataclass(frozen=True)
class Table:
    """Cells under a header. A cell is text, a number, ``None``, or one of the types above.

    A ``caveat`` qualifies every score in it, and so goes with the table into each format. A page
    shows the rows of a table that ``is_detail`` only when they are asked for.
    """

    caption: str
    header: Sequence[str]
    cells: Sequence[Sequence[object]]
    caveat: str = ""
    is_detail: bool = False

    @property
    def full_caption(self) -> str:
        """The caption, with the caveat."""
        return f"{self.caption} {self.caveat}".strip()

    @property
    def rows(self) -> list[list[str]]:
        """The cells as they are printed."""
        return [[spell(cell) for cell in row] for row in self.cells]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text, and so is set to the right."""
        return [not any(isinstance(cell, str) for cell in column) for column in self._columns]

    def text(self) -> str:
        """The table in columns of plain text."""
        return in_columns([self.header, *self.rows], self.numeric)

    def csv(self) -> str:
        """The table in full precision, with a column for each number of a cell."""
        columns = []
        for title, cells in zip(self.header, self._columns, strict=True):
            parts = [_parts(cell) for cell in cells]
            for name in dict.fromkeys(name for own in parts for name in own) or [""]:
                columns.append([f"{title} {name}".strip(), *(own.get(name) for own in parts)])
        if self.caveat:
            columns.append(["Caveat", *[self.caveat] * len(self.cells)])
        text = io.StringIO(newline="")
        write_csv(text, zip(*columns, strict=True))
        return text.getvalue()

    def latex(self) -> str:
        """The table for LaTeX with ``booktabs`` and, if it is longer than a page, ``longtable``."""
        # The braces keep a row that starts with [ or * from being read as part of the \\ before it.
        header, *rows = (
            "{}" + " & ".join(map(_escape, row)) + r" \\" for row in [self.header, *self.rows]
        )
        layout = "{" + "".join("r" if numeric else "l" for numeric in self.numeric) + "}"
        caption = rf"\caption{{{_escape(self.full_caption)}}}"
        if len(rows) > _LINES_A_PAGE:
            start = [rf"\begin{{longtable}}{layout}", caption + r" \\"]
            middle, end = r"\midrule\endhead", [r"\end{longtable}"]
        else:
            start = [r"\begin{table}", r"\centering", caption, rf"\begin{{tabular}}{layout}"]
            middle, end = r"\midrule", [r"\end{tabular}", r"\end{table}"]
        return "\n".join([*start, r"\toprule", header, middle, *rows, r"\bottomrule", *end, ""])

    @property
    def _columns(self) -> list[list[object]]:
        return [[row[place] for row in self.cells] for place in range(len(self.header))]


def _parts(cell: object) -> dict[str, object]:
    """The numbers in a cell, by what each adds to its column's title."""
    if isinstance(cell, Spread | Interval | Bounded):
        return cell._asdict()
    if isinstance(cell, Estimate):
        return {"": float(cell), "standard error": cell.error}
    if isinstance(cell, float):
        return {"": float(cell)}  # A Chance would be written as it is printed.
    return {} if cell is None else {"": cell}


def _escape(text: str) -> str:
    plain = " ".join(text.split()).replace("−", "-")
    return unicode_to_latex(plain, unknown_char_warning=False).replace("|", r"\textbar{}")
