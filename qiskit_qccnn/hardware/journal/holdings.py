"""Which of the journal's jobs hold the rows of a request."""

from dataclasses import replace

import numpy as np

from qiskit_qccnn.hardware.journal.marks import find_marked
from qiskit_qccnn.hardware.journal.store import OPEN, STOPPED, Entry, Journal
from qiskit_qccnn.hardware.outcomes import Outcome
from qiskit_qccnn.hardware.packing import Request

_NO_ROW = 0
"""A key that stands for none, since a row has it only once in 2⁶⁴."""


def recognise(journal: Journal, request: Request) -> tuple[Request, np.ndarray]:
    """Give each row the key of the journal's row that it equals but for rounding, if there is one.

    Returns:
        The request under those keys, and the place in it of each of the original's rows.
    """
    keys, unknown = request.keys.copy(), np.ones(len(request.keys), dtype=bool)
    for known in journal.keys(request.task).values():
        unknown &= ~request.among(known)
    if unknown.any() and (marked := journal.marks(request.task)).size:
        columns = find_marked(request.rows[unknown], marked[1:])
        keys[np.flatnonzero(unknown)[columns >= 0]] = marked[0, columns[columns >= 0]]
    keys, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return replace(request, keys=keys, rows=request.rows[first]), places


class Holdings:
    """The jobs that hold any of a request's rows, as the journal has them at one moment."""

    def __init__(self, journal: Journal, request: Request) -> None:
        self._journal, self._request = journal, request
        entries = journal.entries(task=request.task)
        keys = journal.keys(request.task) if entries else {}
        held = ((entry, request.find(keys[entry.tag])[0]) for entry in entries)
        self._jobs = [(entry, rows) for entry, rows in held if len(rows)]

    def entries(self, *states: str) -> list[Entry]:
        """Those in these states; by default all."""
        return [entry for entry, _ in self._jobs if not states or entry.state in states]

    def missing(self, *states: str) -> np.ndarray:
        """For each row, whether no job in these states holds it."""
        missing = np.ones(len(self._request.keys), dtype=bool)
        for entry, rows in self._jobs:
            if entry.state in states:
                missing[rows] = False
        return missing

    def stopped(self, *states: str) -> list[Entry]:
        """The stopped jobs, of any run, that held a row which no job in these states holds."""
        return self._holding(self.missing(*states), STOPPED)

    def awaited(self) -> list[Entry]:
        """The jobs on their way that hold a row which has no result yet."""
        return self._holding(self.missing("done"), ("sending", *OPEN))

    def outcomes(self) -> list[Outcome]:
        """The results that answer the rows.

        A row that ran twice is answered by the job that was collected first. Its value then never
        changes, and neither do the rows of later layers and steps that follow from it.
        """
        request, outcomes = self._request, {}
        answered = np.zeros(len(request.keys), dtype=bool)
        finished = [(entry, rows) for entry, rows in self._jobs if entry.state == "done"]
        for entry, rows in sorted(finished, key=lambda job: job[0].turn or 0):
            if answered[rows].all():
                continue
            outcome = self._journal.outcome(entry)
            if answered[rows].any():
                repeated = np.isin(outcome.keys, request.keys[answered])
                outcome = replace(outcome, keys=np.where(repeated, _NO_ROW, outcome.keys))
            outcomes[entry.tag], answered[rows] = outcome, True
        return [outcomes[entry.tag] for entry, _ in finished if entry.tag in outcomes]

    def run_opened(self) -> str | None:
        """The run that this request began on an earlier occasion, when it was rounded otherwise."""
        for entry, rows in self._jobs:
            if entry.opening == self._request.size and 2 * len(np.unique(rows)) > entry.rows:
                return entry.run
        return None

    def _holding(self, wanted: np.ndarray, states: tuple[str, ...]) -> list[Entry]:
        return [entry for entry, rows in self._jobs if entry.state in states and wanted[rows].any()]
