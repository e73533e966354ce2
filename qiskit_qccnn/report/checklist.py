"""The items of the CLAIM 2024 checklist that a page answers."""

from collections.abc import Collection
from typing import NamedTuple

from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.tables import Table

_SOURCE = "Tejani et al. 2024, Radiology: Artificial Intelligence 6(4), e240300"


class _Item(NamedTuple):
    topic: str
    section: str
    left_to_authors: str = ""


_METHODS, _SCORES = "Methods", "Diagnostic performance"

_ITEMS = {
    9: _Item("Preprocessing", _METHODS, "Any steps before these files"),
    19: _Item("How data were assigned to partitions", _METHODS),
    20: _Item("The level at which partitions are disjoint", _METHODS),
    22: _Item("The model", _METHODS),
    23: _Item("Software", _METHODS),
    24: _Item("The first weights", _METHODS),
    25: _Item("Training", _METHODS),
    26: _Item("How the final model was chosen", _METHODS, "Any choices outside this study"),
    28: _Item("The measures of performance", _METHODS),
    29: _Item("Significance and uncertainty", _METHODS),
    31: _Item("Explainability", "Worst errors", "How the maps were validated"),
    32: _Item("Evaluation on internal data", _SCORES),
    33: _Item("Testing on external data", _SCORES, "That the source is another than in training"),
    35: _Item("Numbers included and excluded", _METHODS, "The numbers excluded, and why"),
    37: _Item("Performance with its uncertainty", _SCORES),
    38: _Item("Diagnostic performance and its precision", _SCORES),
    39: _Item("Analysis of failures", _SCORES, "A clinical reading of the errors"),
}


def add_checklist(page: Page, answered: Collection[int]) -> None:
    """A table of these items, and of those that the page's tables and figures so far answer."""
    items = set(answered)
    if page.has("tables/diagnostic"):
        items |= {37, 38, 39}
    if page.has("figures/errors"):
        items.add(31)
    page.table(
        "claim",
        Table(
            f"The items of the CLAIM 2024 checklist ({_SOURCE}) that this page answers. The rest "
            f"of its 44 are left to the authors.",
            ["Item", "Topic", "Section", "Left to the authors"],
            [[number, *_ITEMS[number]] for number in sorted(items)],
        ),
    )
