"""What ``qiskit-qccnn jobs`` does."""

from collections.abc import Iterable
from pathlib import Path

from qiskit_qccnn.scheduler.journal import Entry, Journal
from qiskit_qccnn.scheduler.tracking import Tracker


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
    entries = tracker.select(names)
    return [tracker.refresh(e) for e in _settled(tracker, entries, False)] if refresh else entries


def cancel_jobs(
    names: Iterable[str], journal: str | Path | None = None, *, account: str | None = None
) -> list[Entry]:
    """Cancel jobs by id, tag or run. Those that have finished are collected instead."""
    tracker, names = Tracker(Journal(journal), account), list(names)
    entries = tracker.select(names) if names else []
    return [tracker.cancel(entry) for entry in _settled(tracker, entries, True)]


def _settled(tracker: Tracker, entries: list[Entry], wait: bool) -> list[Entry]:
    if all(entry.state != "sending" for entry in entries):
        return entries
    with tracker.journal.lock():  # whoever held it may have been sending them
        return [tracker.settle(tracker.journal.entries(tag=e.tag)[0], wait=wait) for e in entries]
