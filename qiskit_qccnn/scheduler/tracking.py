"""Keeps the journal in step with what IBM says of its jobs."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from qiskit_qccnn._checks import unknown_name
from qiskit_qccnn.scheduler.journal import NO_RESULT, OPEN, Entry, Journal

if TYPE_CHECKING:
    from qiskit_qccnn.scheduler.ibm import Service

LISTING_SECONDS = 120
"""How long IBM is given to list a job, before one whose answer never came is taken as not sent."""

_LATE_SECONDS = 24 * 3600
"""For this long such a job is still looked for, and cancelled if it turns up."""


class Tracker:
    """A journal, and connections to IBM that are opened when they are first needed.

    Args:
        journal: The journal.
        account: The name of a saved account. The default is the environment's or the default one.
    """

    def __init__(self, journal: Journal, account: str | None = None) -> None:
        self.journal, self._account = journal, account
        self._services: dict[str | None, Service] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_services": {}}  # they hold the API key

    def service(self, instance: str | None = None) -> "Service":
        """The connection to an instance, or to the one that the account chooses."""
        from qiskit_qccnn.scheduler.ibm import Service  # importing Runtime takes a second

        for known in self._services.values():
            if instance and known.instance == instance:
                return known
        if instance not in self._services:
            self._services[instance] = Service(self._account, instance)
        return self._services[instance]

    def settle(self, entry: Entry, *, wait: bool = True) -> Entry:
        """Find out whether IBM has a job whose id never came back. The journal must be locked."""
        while entry.state == "sending":
            # Taken first, so that the last look-up begins after the time is up.
            overdue = time.time() - entry.created >= LISTING_SECONDS
            if found := self.service(entry.instance).find(entry.tag):
                for extra in found[1:]:
                    self.service(entry.instance).cancel(extra)
                return self.journal.update(entry, state="queued", job_id=found[0])
            if overdue:
                return self.journal.update(entry, state="lost")
            if not wait:
                break
            time.sleep(10)
        return entry

    def refresh(self, entry: Entry) -> Entry:
        """Ask for what is still unknown of a job. Its counts are stored as soon as they come."""
        late = entry.state == "lost" and time.time() - entry.created < _LATE_SECONDS
        if late and (found := self.service(entry.instance).find(entry.tag)):
            self.service(entry.instance).cancel(found[0])
            reason = "IBM listed it only after its rows were sent again"
            entry = self.journal.update(entry, state="superseded", job_id=found[0], reason=reason)
        if entry.job_id and entry.state in OPEN:
            state, why, counts = self.service(entry.instance).status(entry.job_id)
            if (state, why) != (entry.state, entry.reason):
                entry = self.journal.update(entry, counts, state=state, reason=why)
        if entry.job_id and entry.state not in OPEN and entry.billed is None:
            billed = self.service(entry.instance).billed(entry.job_id)
            entry = self.journal.update(entry, billed=billed) if billed is not None else entry
        return entry

    def cancel(self, entry: Entry) -> Entry:
        """Cancel a job. One that has finished meanwhile is collected instead."""
        if entry.job_id and entry.state in OPEN:
            self.service(entry.instance).cancel(entry.job_id)
        entry = self.refresh(entry)
        return self.journal.update(entry, state="cancelled") if entry.reason == NO_RESULT else entry

    def select(self, names: Iterable[str] | None) -> list[Entry]:
        """The jobs that have one of ``names`` as their id, tag or run; by default all."""
        entries, wanted = self.journal.entries(), set(names or [])
        known = {name for entry in entries for name in (entry.job_id, entry.tag, entry.run)}
        for name in wanted - known:
            ids = [entry.job_id or entry.tag for entry in entries] or ["none so far"]
            raise ValueError(unknown_name("job", name, ids))
        return [e for e in entries if not wanted or wanted & {e.job_id, e.tag, e.run}]
