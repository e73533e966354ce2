"""The sections on what a trained filter learned, and on whether its model needed it."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from qiskit_qccnn._text import counted
from qiskit_qccnn.analysis import Formula, StandIn
from qiskit_qccnn.analysis.stand_in import CONSTANT
from qiskit_qccnn.evaluation.scores import Scores
from qiskit_qccnn.report import responses
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.responses import Change, Extremes
from qiskit_qccnn.report.tables import Table

MOST_CHANNELS = 16
"""The page describes no more channels than this."""

MOST_SPELT_TERMS = 2000
"""Formulas with more terms than this in all are written out only in Python."""

_LONG_NUMBER = re.compile(r"\d+\.\d{4,}(e-\d+)?")


class LeadingTerms(NamedTuple):
    """What ``Formula.largest`` gave for a channel."""

    formula: Formula
    shares: list[float]


class Replacement(NamedTuple):
    """A stand-in, and how it did on the test images once it had been chosen.

    Attributes:
        stand_in: The search and its result.
        quantum_size: The number of weights in the quantum layers.
        kept: The share of the test predictions that it keeps, if one was found.
        scores: The test scores of the model and of the stand-in, likewise.
        caveat: What must stand beside those scores, if the splits overlap.
    """

    stand_in: StandIn
    quantum_size: int
    kept: float | None = None
    scores: tuple[Scores, Scores] | None = None
    caveat: str = ""


@dataclass(frozen=True)
class Learned:
    """What is known of a trained model's first quantum layer. A part that is missing is empty.

    Attributes:
        windows: Where the windows came from, in words.
        channels: How many channels the layer has.
        formulas: The exact formula of each channel.
        leading: The largest terms of the first channels, on those windows.
        change: Their response before and after training.
        extremes: The windows that excite them most and least.
        replacement: The smallest classical stand-in.
        skipped: Why each missing part is missing.
    """

    windows: str
    channels: int
    formulas: list[Formula] = field(default_factory=list)
    leading: list[LeadingTerms] = field(default_factory=list)
    change: Change | None = None
    extremes: Extremes | None = None
    replacement: Replacement | None = None
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def spelt_formulas(self) -> list[str] | None:
        """The formulas as text, unless there are none or they are too long."""
        if not self.formulas or sum(map(len, self.formulas)) > MOST_SPELT_TERMS:
            return None
        return [str(formula) for formula in self.formulas]

    def as_dict(self) -> dict[str, Any]:
        """The figures, in the types of JSON."""
        fields: dict[str, Any] = {
            "windows": self.windows,
            "formulas": self.spelt_formulas,
            "terms": [len(formula) for formula in self.formulas],
            "largest_terms": [{"formula": str(few), "shares": own} for few, own in self.leading],
            "correlations": self.change and self.change.correlations,
            "stand_in": None,
        }
        if found := self.replacement:
            chosen = found.stand_in.chosen
            fields["stand_in"] = {
                "agreement": found.stand_in.agreement,
                "chosen": chosen and chosen._asdict() | {"test": found.kept},
                "quantum_size": found.quantum_size,
                "trials": [trial._asdict() for trial in found.stand_in.trials],
            }
        return fields

    def lines(self) -> list[str]:
        """The main findings, for a terminal."""
        lines = [
            f"Channel {channel} ≈ {_rounded(str(few))}"
            + (f"  ({shares[-1]:.1%} of its variance)" if shares else "")
            for channel, (few, shares) in enumerate(self.leading)
        ]
        return [*lines, " ".join(_finding(self.replacement))] if self.replacement else lines


def add_learned(page: Page, learned: Learned) -> None:
    """Both sections."""
    page.heading("What did it learn?")
    cut = f"The first {MOST_CHANNELS} of its {learned.channels} channels are described."
    page.text(
        f"This is the model's first quantum layer, without noise, on {learned.windows}.",
        cut if learned.channels > MOST_CHANNELS else "",
    )
    if learned.formulas:
        _add_formulas(page, learned)
    if learned.change:
        page.figure(
            "response",
            partial(responses.change_figure, learned.change),
            "Each channel before training (grey) and after it (blue), for a window whose pixels "
            "all have one value. The faint dots are the real windows after training, at the mean "
            "of their pixels. r is the correlation of before and after, on the real windows.",
        )
    if extremes := learned.extremes:
        singles = "The others are single windows, each from an image of its own."
        page.figure(
            "windows",
            partial(responses.extremes_figure, extremes),
            f"The windows that give each channel its lowest and its highest outputs. Each "
            f"“mean” is that of the most extreme window in each of {extremes.averaged} images.",
            singles if extremes.windows.shape[2] > 1 else "",
        )
    for name, reason in learned.skipped.items():
        page.text(f"No {name.replace('_', ' ')}. {reason}")
    if learned.replacement:
        _add_replacement(page, learned.replacement)


def _add_formulas(page: Page, learned: Learned) -> None:
    rows: list[list[object]] = []
    for channel, (few, shares) in enumerate(learned.leading):
        start = channel, len(learned.formulas[channel])
        if few.constant or not shares:
            rows.append([*start, _signs(f"{few.constant:.3g}"), 0.0])
        for term, share in zip(few.spelt_terms(3), shares, strict=True):
            rows.append([*start, _signs(_rounded(term)), share])
    divided = "Each term but the constant is divided by the sum of the squared pixels."
    page.table(
        "largest-terms",
        Table(
            "The largest terms of each channel's exact formula, and the share of the channel's "
            "variance that the terms so far explain. The pixels x0, x1, … run row by row. The "
            "constant includes the mean of the terms that are left out.",
            ["Channel", "Terms in all", "Term", "Share so far"],
            rows,
            divided if learned.formulas[0].normalised else "",
        ),
    )
    if learned.spelt_formulas:
        caption = "The exact formula of each channel's output y, in Python with NumPy's functions."
        lines = [
            [channel, line]
            for channel, formula in enumerate(learned.formulas)
            for line in _statements(formula)
        ]
        page.table("formulas", Table(caption, ["Channel", "Formula"], lines))
    else:
        page.text("The exact formulas are too long to print. analysis.closed_form gives them.")


def _statements(formula: Formula) -> list[str]:
    """A formula as Python, with a line for each term if there are several."""
    if formula.normalised or len(formula) < 2:
        return [f"y = {formula}"]
    terms = [term.split(" ", 1) for term in formula.spelt_terms(9)]
    return [f"y = {formula.constant:.9g}", *(f"y {sign}= {term}" for sign, term in terms)]


def _add_replacement(page: Page, found: Replacement) -> None:
    page.heading("Did it need a quantum computer?")
    page.box(*_finding(found))
    page.table(
        "stand-ins",
        Table(
            f"Classical functions in place of the quantum layer, from the smallest up, with the "
            f"share of the predictions that each keeps. They are fitted to the layer's outputs on "
            f"training images, and nothing else in the model changes. The first to keep "
            f"{found.stand_in.agreement:.4g} of both kinds of image is chosen. The test images "
            f"play no part in that.",
            ["Stand-in", "Coefficients", "Validation", "Training"],
            [list(trial) for trial in found.stand_in.trials],
        ),
    )
    if found.scores:
        names = "The quantum model", "Its stand-in"
        rows = [[n, own.accuracy, own.auc] for n, own in zip(names, found.scores, strict=True)]
        caption = "Both on the test images, without noise."
        page.table(
            "stand-in-scores", Table(caption, ["Model", "Accuracy", "AUC"], rows, found.caveat)
        )


def _finding(found: Replacement) -> tuple[str, str]:
    """A headline, and the sentences under it."""
    weights = counted(found.quantum_size, "weight")
    if not (chosen := found.stand_in.chosen):
        best = max(found.stand_in.trials, key=lambda trial: trial.validation)
        return "No small classical stand-in was found.", (
            f"The nearest has {counted(best.size, 'coefficient')}, and keeps "
            f"{best.validation:.1%} of the validation predictions. That is no evidence of a "
            f"quantum advantage: only short sums of terms were tried, and this page simulated it."
        )
    if chosen.name == CONSTANT:
        return "The predictions do not depend on the quantum layer.", (
            f"With a constant in its place, the model keeps {found.kept:.1%} of its test "
            f"predictions. See whether it gives nearly all images the same class."
        )
    return f"A classical stand-in of {counted(chosen.size, 'coefficient')} does its work.", (
        f"With {chosen.name} in place of the quantum layer and its {weights}, the model keeps "
        f"{found.kept:.1%} of its test predictions."
    )


def _rounded(text: str) -> str:
    """A formula's text with its long numbers cut to three digits."""
    return _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.3g}", text)


def _signs(text: str) -> str:
    """A formula's text with the signs of print."""
    spaced = re.sub(r"\*(?=[a-z]+\()", " ", text)  # so that a long product can wrap
    return re.sub(r"(?<!e)-", "−", spaced).replace("**2", "²").replace("*", "·")
