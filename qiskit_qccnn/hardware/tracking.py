"""Keeps the journal in step with what IBM says of its jobs."""

import logging
import time
import uuid
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn.hardware.journal.store import IN_DOUBT, NO_RESULT, OPEN, Entry, Journal
from qiskit_qccnn.hardware.tags import job_tags
from qiskit_qccnn.noise import Snapshot

if TYPE_CHECKING:
    from qiskit_qccnn.hardware.ibm.service import Service, Status
    from qiskit_qccnn.hardware.packing import Load

JOBS_A_MINUTE = 5
"""IBM's limit on submissions."""

LISTING_SECONDS = 120
"""How long a command waits for IBM to list a job whose answer never came."""

LOST_SECONDS = 24 * 3600
"""A job that IBM has not listed for this long no longer counts against a cap."""

_ATTEMPTS = 4
_WITHDRAWN = "it was cancelled before IBM listed it"
_log = logging.getLogger("qiskit_qccnn")


def is_passing(error: OSError) -> bool:
    """Whether the same request may succeed a little later."""
    return isinstance(error, ConnectionError) or getattr(error, "status", 0) == 429


class Tracker:
    """A journal, and connections to IBM that are opened when they are first needed.

    Args:
        journal: The journal.
        account: The name of a saved account. The default is the environment's or the default one.
        backend: One of Runtime's backends, whose login and instance are used instead.
    """

    def __init__(self, journal: Journal, account: str | None = None, backend: Any = None) -> None:
        self.journal, self._account = journal, account
        self._login = backend.service if backend else None
        self._instance: str | None = backend._instance if backend else None
        self._services: dict[str | None, Service] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_services": {}, "_login": None}  # they hold the API key

    def service(self, instance: str | None = None) -> Service:
        """The connection to an instance, or to the one that the account chooses."""
        from qiskit_qccnn.hardware.ibm.service import Service  # importing Runtime takes a second

        instance = instance or self._instance
        for known in self._services.values():
            if instance and known.instance == instance:
                return known
        if instance not in self._services:
            login = self._login if instance == self._instance else None
            self._services[instance] = Service(self._account, instance, login)
        return self._services[instance]

    def submit(self, mode: Any, load: Load, draft: Entry, *, private: bool) -> Entry:
        """Send a job, which comes back as one that IBM has or as ``doubtful``.

        It is tried again only if IBM certainly did not take it. The journal must be locked.
        The tag of ``draft`` is only its beginning, to which each attempt adds an end of its own.
        """
        from qiskit_qccnn.hardware.ibm.service import InDoubt

        journal, service = self.journal, self.service()
        (pub, options), attempts = service.prepare(draft.device, load), 0
        while True:
            if len(recent := journal.entries()[-JOBS_A_MINUTE:]) == JOBS_A_MINUTE:
                time.sleep(min(max(recent[0].created + 62 - time.time(), 0), 62))
            entry = draft._replace(tag=draft.tag + uuid.uuid4().hex, created=time.time())
            tags, announce = job_tags(journal.path, entry, load), partial(journal.add, entry, load)
            options["max_execution_time"] = entry.time_limit
            options["environment"] = {"job_tags": tags, "private": private}
            try:
                job_id = service.submit(mode, pub, options, announce)
            except InDoubt as doubt:
                _log.info("IBM gave no proper answer to a job. Looking for it by its tag.")
                # The upload may have been slow, so IBM's time to list the job starts now.
                reason = str(doubt).removesuffix(". Repeat the command.")
                return self.settle(journal.update(entry, created=time.time(), reason=reason))
            except OSError as fault:
                attempts += 1
                begun = bool(journal.entries(tag=entry.tag))
                if begun:
                    entry = journal.update(entry, state="refused", reason=str(fault))
                if not is_passing(fault) or attempts == _ATTEMPTS:
                    raise
                _log.info("%s That job is tried again in a minute.", fault)
                time.sleep(60)
                if begun and (entry := self._look_up(entry)).job_id:
                    return entry
            else:
                return journal.update(entry, state="queued", job_id=job_id, created=time.time())

    def settle(self, entry: Entry, *, wait: bool = True) -> Entry:
        """``refresh``, for a job whose sender may have died. The journal must be locked."""
        while entry.state == "sending":
            # Taken first, so that the last look-up begins after the time is up.
            overdue = time.time() - entry.created >= LISTING_SECONDS
            entry = self._look_up(entry)
            if entry.state != "sending" or not (wait or overdue):
                return entry
            if overdue:
                reason = entry.reason or "the command ended while it was being sent"
                entry = self.journal.update(entry, state="doubtful", reason=reason)
            else:
                time.sleep(10)
        return self.refresh(entry)

    def refresh(self, entry: Entry, *, refused: bool = False) -> Entry:
        """Ask for what is still unknown of a job. Its counts are stored as soon as they come.

        Args:
            entry: The job.
            refused: Look even for one that was refused, since a gateway may have said so in error.
        """
        if entry.state in (*IN_DOUBT, "lost") or (refused and entry.state == "refused"):
            entry = self._look_up(entry)
        if entry.job_id and entry.state in OPEN:
            # A private result can be read once, so no other process may ask for it meanwhile.
            with self.journal.file.lock(".results"):
                if (now := self.journal.current(entry)).state in OPEN:
                    now = self._record(now, self.service(entry.instance).status(entry.job_id))
            entry = now
        if entry.job_id and entry.state in ("done", "failed", "cancelled") and entry.billed is None:
            billed = self.service(entry.instance).billed(entry.job_id)
            entry = self.journal.update(entry, billed=billed) if billed is not None else entry
        return entry

    def cancel(self, entry: Entry) -> Entry:
        """Cancel a job. One that has finished meanwhile is collected instead."""
        if entry.state in ("doubtful", "lost"):
            return self.refresh(self.journal.update(entry, reason=_WITHDRAWN))
        if entry.job_id and entry.state in OPEN:
            self.service(entry.instance).cancel(entry.job_id)
        entry = self.refresh(entry)
        return self.journal.update(entry, state="cancelled") if entry.reason == NO_RESULT else entry

    def select(self, names: Iterable[str] | None) -> list[Entry]:
        """The jobs that have one of ``names`` as their id, tag or run; by default all."""
        entries, wanted = self.journal.entries(), set(names or [])
        known = {name for entry in entries for name in (entry.job_id, entry.tag, entry.run)}
        for name in wanted - known:
            ids = [entry.name for entry in entries] or ["none so far"]
            raise InputError(unknown_name("job", name, ids))
        return [e for e in entries if not wanted or wanted & {e.job_id, e.tag, e.run}]

    def _look_up(self, entry: Entry) -> Entry:
        """Search by its tag for a job that IBM is not known to have, and adopt it if IBM has."""
        overdue = time.time() - entry.created >= LOST_SECONDS
        found = list(self.service(entry.instance).find(entry.tag))
        if not found:
            lost = overdue and entry.state == "doubtful"
            return self.journal.update(entry, state="lost") if lost else entry
        with self.journal.lock():
            if (now := self.journal.current(entry)).state != entry.state:
                return now
            for extra in found[1:]:
                if not self.journal.entries(job_id=extra):
                    self.journal.add_copy(entry, extra)
            if now.reason == _WITHDRAWN:
                self.service(entry.instance).cancel(found[0])
            entry = self.journal.update(entry, state="queued", job_id=found[0], reason=None)
            self._cancel_repeats(entry)
        return self.journal.current(entry)

    def _cancel_repeats(self, adopted: Entry) -> None:
        """Cancel each waiting job, among those with the adopted one's rows, that others cover."""
        journal = self.journal
        keys = journal.keys(adopted.task)
        related = [
            self.refresh(entry)
            for entry in journal.entries(task=adopted.task)
            if entry.state in ("done", *OPEN) and np.isin(keys[entry.tag], keys[adopted.tag]).any()
        ]
        alive = [entry for entry in related if entry.state in ("done", *OPEN)]
        # The adopted job goes first, because a command may be waiting for its replacement.
        for entry in sorted(alive, key=lambda each: each.tag != adopted.tag):
            others = [other for other in alive if other.tag != entry.tag]
            held = np.concatenate([keys[entry.tag][:0], *(keys[other.tag] for other in others)])
            if entry.state == "queued" and np.isin(keys[entry.tag], held).all():
                self.cancel(entry)
                alive = others

    def _record(self, entry: Entry, status: Status) -> Entry:
        """Write down what IBM says of an open job."""
        if status.state == "doubtful" and time.time() - entry.created < LISTING_SECONDS:
            return entry  # it may be too new for IBM to know it by its id
        if status.counts is None:
            unchanged = (status.state, status.reason) == (entry.state, entry.reason)
            changes = {"state": status.state, "reason": status.reason}
            return entry if unchanged else self.journal.update(entry, **changes)
        read = [qubit for tile in self.journal.placements(entry) for qubit in tile.measured]
        snapshot = status.snapshot
        if snapshot:
            snapshot = _with_readout(snapshot, self.journal.snapshot(entry.calibration), read)
            if dead := [qubit for qubit in read if snapshot.qubits[qubit].readout_error >= 0.5]:
                reason = f"when it ran, the readout of qubit {dead[0]} was no better than chance"
                return self.journal.update(entry, state="failed", reason=reason)
        return self.journal.finish(entry, status.counts, snapshot, status.started or time.time())


def _with_readout(snapshot: Snapshot, planned: Snapshot, read: list[int]) -> Snapshot:
    """The snapshot, with the planned values for each qubit whose readout errors it leaves blank."""
    qubits, assumptions = list(snapshot.qubits), list(snapshot.assumptions)
    for number in read:
        if np.isnan(qubits[number].readout_error):
            qubits[number] = planned.qubits[number]
            assumptions.append(f"Qubit {number} has its values of {planned.name}.")
    return snapshot.model_copy(update={"qubits": tuple(qubits), "assumptions": tuple(assumptions)})
