"""What ``qiskit-qccnn jobs`` does."""

from collections.abc import Iterable
from pathlib import Path

from qiskit_qccnn.hardware.journal.file import Repair
from qiskit_qccnn.hardware.journal.store import Entry, Journal
from qiskit_qccnn.hardware.tracking import Tracker


def list_jobs(
    names: Iterable[str] | None = None,
    journal: str | Path | None = None,
    *,
    account: str | None = None,
    refresh: bool = True,
) -> list[Entry]:
    """Jobs in a journal, oldest first.

    Args:
        names: The ids, tags or runs of those to list. The default is all.
        journal: The journal's file. The default is the user's.
        account: The name of a saved IBM account.
        refresh: Ask IBM about the jobs that have not ended, and store any results that are ready.
    """
    tracker = Tracker(Journal(journal), account)
    if journal and not tracker.journal.path.exists():
        raise FileNotFoundError(f"The journal {journal} does not exist.")
    names = list(names or [])
    entries = tracker.select(names)
    if not refresh:
        return entries
    for entry in _settled(tracker, entries, False):
        tracker.refresh(entry)
    return tracker.select(names)  # a job that turns up can end another, or bring a copy


def cancel_jobs(
    names: Iterable[str], journal: str | Path | None = None, *, account: str | None = None
) -> list[Entry]:
    """Cancel jobs by id, tag or run. Those that have finished are collected instead."""
    tracker, names = Tracker(Journal(journal), account), list(names)
    entries = tracker.select(names) if names else []
    return [tracker.cancel(entry) for entry in _settled(tracker, entries, True)]


def repair_journal(journal: str | Path | None = None) -> Repair:
    """Replace a damaged journal by one of all that is intact in it. The damaged file is kept."""
    file = Journal(journal).file
    if not file.path.exists():
        raise FileNotFoundError(f"The journal {file.path} does not exist.")
    return file.repair()


def _settled(tracker: Tracker, entries: list[Entry], wait: bool) -> list[Entry]:
    if all(entry.state != "sending" for entry in entries):
        return entries
    with tracker.journal.lock():  # whoever held it may have been sending them
        current = map(tracker.journal.current, entries)
        return [tracker.settle(e, wait=wait) if e.state == "sending" else e for e in current]
