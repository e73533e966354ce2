"""The tags on a job, by which IBM knows what a lost or outdated journal no longer does."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qiskit_qccnn._text import counted, some
from qiskit_qccnn.hardware.journal.marks import find_marked, mark_rows
from qiskit_qccnn.hardware.journal.store import Entry

if TYPE_CHECKING:  # listing jobs should not wait for torch
    from qiskit_qccnn.hardware.packing import Load, Request
    from qiskit_qccnn.hardware.tracking import Tracker

_SAMPLE, _SAMPLED_ROWS = "qccnn-rows-", 4
"""One tag has the marks of a few of the job's rows. IBM allows a tag 86 characters."""


def job_tags(journal: Path, entry: Entry, load: Load) -> list[str]:
    """The package, the journal with the task, the run, some rows, and last the job itself."""
    rows = load.request.rows[np.unique(load.slots)[:_SAMPLED_ROWS]]
    sample = _SAMPLE + mark_rows(rows)[0].astype("<u8").tobytes().hex()
    return ["qiskit-qccnn", _task_tag(journal, entry.task), _run_tag(entry.run), sample, entry.tag]


class ForgottenJobs:
    """Asks IBM, once for each task, for jobs that were sent from this journal and are not in it.

    A journal is known by its path, so another ``--journal`` still measures afresh.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._unknown: dict[str, dict[str, list[str]]] = {}
        self._overridden: list[str] = []

    def check(self, request: Request, missing: np.ndarray, run: str, *, resubmit: bool) -> None:
        """Refuse to send the ``missing`` rows if such a job was this run's, or held any of them."""
        journal = self._tracker.journal
        if request.task not in self._unknown:
            listed = self._tracker.service().find(_task_tag(journal.path, request.task))
            known = {entry.tag for entry in journal.entries(task=request.task)}
            self._unknown[request.task] = {
                job_id: tags for job_id, tags in listed.items() if known.isdisjoint(tags)
            }
        accepted = journal.forgotten()
        unknown = {k: tags for k, tags in self._unknown[request.task].items() if k not in accepted}
        holding = _holding(unknown, request.rows[missing])
        paid = [k for k, tags in unknown.items() if _run_tag(run) in tags or k in holding]
        if paid and not resubmit:
            raise OSError(
                f"IBM has {counted(len(paid), 'job')} for this work that the journal "
                f"{journal.path} lacks: {some(paid, 8)}. The journal was lost, is an older copy, "
                f"or is another machine's. Nothing was sent. Put the right journal in its place, "
                f"or add `resubmit` to pay again; the cap will not count those jobs."
            )
        self._overridden += paid

    def accept(self) -> None:
        """Record the jobs that ``resubmit`` overrode, now that their rows are going again."""
        if self._overridden:
            self._tracker.journal.forget(self._overridden)
            self._overridden = []


def _holding(jobs: dict[str, list[str]], rows: np.ndarray) -> set[str]:
    """The jobs whose sample has any of these rows."""
    owners, marks = [], []
    for job_id, tags in jobs.items():
        for tag in tags:
            if tag.startswith(_SAMPLE):
                sample = np.frombuffer(bytes.fromhex(tag.removeprefix(_SAMPLE)), "<u8")
                owners += [job_id] * len(sample)
                marks.append(sample)
    if not marks:
        return set()
    held = np.concatenate(marks)
    columns = find_marked(rows, held[None])
    return {owners[k] for k in np.flatnonzero(np.isin(held, held[columns[columns >= 0]]))}


def _task_tag(journal: Path, task: str) -> str:
    # Without the home folder, the default journal has the same name on every machine.
    home = Path.home().resolve()
    place = journal.relative_to(home) if journal.is_relative_to(home) else journal
    return f"qccnn-task-{_hidden(f'{place.as_posix()} {task}')}"


def _run_tag(run: str) -> str:
    return f"qccnn-run-{_hidden(run)}"


def _hidden(text: str) -> str:
    """A hash, since a path or a run's name is none of IBM's business."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
