"""Sends the rows that the journal lacks, within a cap, and collects them."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qiskit_qccnn._text import counted, some
from qiskit_qccnn.hardware.budget import Cap, time_limit
from qiskit_qccnn.hardware.journal.holdings import Holdings, recognise
from qiskit_qccnn.hardware.journal.store import IN_DOUBT, NO_RESULT, OPEN, Entry, Journal
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Load, Price, Request, pack
from qiskit_qccnn.hardware.settings import Spending, TileRules
from qiskit_qccnn.hardware.tags import ForgottenJobs
from qiskit_qccnn.hardware.tiles import Chip, get_chip
from qiskit_qccnn.hardware.tracking import Tracker, is_passing
from qiskit_qccnn.scheduler.job import JobsPending

_POLL_FAILURES = 10
_CALIBRATION_SECONDS = 3600

_HOLDING = "sending", "done", *OPEN
_UNFINISHED = *OPEN, *IN_DOUBT
_log = logging.getLogger("qiskit_qccnn")


class Dispatcher:
    """Runs requests on an IBM device, and pays for no row that the journal has or expects.

    Attributes:
        run: Names the jobs that share the cap. Unless it is set, it is a digest of the first
            request, so that a restarted program continues under the same cap.
        tracker: The journal and the connection to IBM.
        planned: The estimated seconds of all the run's jobs, those still to come included.
        must_reach: The tag of a job of this run whose rows have to be asked for before any new
            ones are. Otherwise the run is not repeating what it did, and would pay again.
        tag_prefix: How the tags of its next jobs begin.
    """

    def __init__(
        self, device: str, rules: TileRules, spending: Spending, cap: Cap, login: Any = None
    ) -> None:
        self.device, self.rules, self.spending = device, rules, spending
        self.tracker = Tracker(Journal(spending.journal), spending.account, login)
        self.run = spending.run_name
        self.must_reach: str | None = None
        self.tag_prefix = "qccnn-"
        self._cap = cap
        self._forgotten = ForgottenJobs(self.tracker)
        self.planned = 0
        self._opening: Request | None = None  # the request that named the run
        self._wanted: set[str] = set()  # the tags of jobs that hold rows which were asked for
        self._named: set[str] = set()  # those of the open jobs that the user was told of
        self._replaced: set[str] = set()  # those of jobs in doubt whose rows are to go again
        self._ended: set[str] | None = None  # those of the jobs that had ended before this work
        self._chip: tuple[float, Chip] | None = None

    def __call__(self, requests: Sequence[Request]) -> list[Answer]:
        """What was measured for each request."""
        with self.tracker.journal.lock():
            known = [recognise(self.tracker.journal, request) for request in requests]
            requests = [request for request, _ in known]
            if loads := [load for request in requests for load in self.plan(request)]:
                self._send(loads)
            else:
                self._name_open_jobs(own=False)
        self._await(requests)
        return [
            Answer(request, places, self.holdings(request).outcomes()) for request, places in known
        ]

    def chip(self) -> Chip:
        """The device as it is calibrated now."""
        if not self._chip or time.time() - self._chip[0] > _CALIBRATION_SECONDS:
            snapshot = self.tracker.service().snapshot(self.device, refresh=bool(self._chip))
            self._chip = time.time(), get_chip(snapshot, self.rules)
        return self._chip[1]

    def holdings(self, request: Request) -> Holdings:
        """The jobs that hold any of a request's rows."""
        if self._ended is None:
            entries = self.tracker.journal.entries()
            self._ended = {e.tag for e in entries if e.state in ("done", "failed", "cancelled")}
        holdings = Holdings(self.tracker.journal, request)
        self._wanted.update(entry.tag for entry in holdings.entries())
        return holdings

    def plan(self, request: Request, skip: np.ndarray | None = None) -> list[Load]:
        """Jobs for the rows that no job holds, apart from those with the keys in ``skip``.

        Raises:
            OSError: If some may have been paid for, and sending them again was not asked for.
        """
        holdings, resubmit = self.holdings(request), self.spending.resubmit
        if not self.run:
            self.run, self._opening = holdings.run_opened() or _digest(request), request
        if sending := holdings.entries("sending"):
            for entry in sending:
                self.tracker.settle(entry)
            holdings = self.holdings(request)
        if holdings.missing(*_HOLDING).any() or resubmit:
            # A job may have failed, or turned up, while nobody watched.
            for entry in holdings.entries(*OPEN, "doubtful", "lost", "refused"):
                self.tracker.refresh(entry, refused=True)
            holdings = self.holdings(request)
        stopped = holdings.stopped(*_HOLDING)
        if stopped and not resubmit:
            raise self._stopped(stopped)
        self._replaced.update(entry.tag for entry in stopped if entry.state == "doubtful")
        missing = holdings.missing(*_HOLDING)
        if skip is not None:
            missing &= ~request.among(skip)
        if not missing.any():
            return []
        chip = self.chip()  # first, because it also chooses the instance
        self._forgotten.check(request, missing, self.run, resubmit=resubmit)
        return pack(request, np.flatnonzero(missing), chip, self.spending.job_seconds)

    def authorise(self, price: Price) -> float:
        """Check that ``price`` may be spent, as ``Cap.admit`` does. The journal must be locked."""
        if self.must_reach and self.must_reach not in self._wanted and not self.spending.resubmit:
            raise OSError(
                f"This run has sent jobs before, and now asks for other rows: the journal lacks "
                f"its weights, or this machine computes differently. Nothing was sent. Repeat it "
                f"on the first machine, with the same number of threads and a new `out`; or add "
                f"`resubmit` to pay again. 'qiskit-qccnn jobs list {self.run}' shows its jobs."
            )
        self.tracker.journal.file.require_shared_locks()
        service = self.tracker.service()
        quota = service.remaining_seconds(self.device)
        service.check_instance(self.device)
        self._name_open_jobs(own=True)
        spent = sum(self.tracker.settle(entry, wait=False).charge for entry in self.charged())
        left = self._cap.admit(price, spent=spent, quota=quota, account=lambda: service.plan()[0])
        self.planned = max(self.planned, self._held() + price.qpu_seconds)
        return left

    def charged(self) -> list[Entry]:
        """The jobs that count against the cap: the run's, and any in doubt that it replaces."""
        entries = self.tracker.journal.entries()
        replaced = {tag for e in entries if e.run == self.run for tag in e.replaces.split()}
        replaced |= self._replaced
        return [entry for entry in entries if entry.run == self.run or entry.tag in replaced]

    def unwanted(self) -> list[Entry]:
        """The jobs that IBM has yet to run, or may have, and that hold no row asked for here."""
        entries = self.tracker.journal.entries()
        return [e for e in entries if e.state in _UNFINISHED and e.tag not in self._wanted]

    def ended_earlier(self) -> set[str]:
        """The tags of the jobs that had ended before the work since this was last called."""
        ended, self._ended = self._ended or set(), None
        return ended

    def _held(self) -> int:
        entries = self.tracker.journal.entries(run=str(self.run))
        return sum(entry.estimate for entry in entries if entry.state in _HOLDING)

    def _name_open_jobs(self, *, own: bool) -> None:
        """Name the jobs that would be abandoned. While a run replays, its ``own`` may yet come."""
        news = [
            e for e in self.unwanted() if e.tag not in self._named and (own or e.run != self.run)
        ]
        self._named.update(entry.tag for entry in news)
        with suppress(OSError, ValueError):  # they may be another account's
            news = [self.tracker.refresh(entry) for entry in news]
        if news := [entry for entry in news if entry.state in _UNFINISHED]:
            _log.warning(
                "IBM has not finished %s that this command does not use, and bills those that it "
                "runs: %s. The command that sent them collects them. To withdraw them: "
                "qiskit-qccnn jobs cancel %s",
                counted(len(news), "job"),
                some([entry.name for entry in news], 8),
                " ".join(dict.fromkeys(e.name if e.run == self.run else e.run for e in news)),
            )

    def _send(self, loads: list[Load]) -> None:
        service, price = self.tracker.service(), Price.of(loads)
        if (ahead := self.planned - self._held()) > price.qpu_seconds:
            price = price.times(ahead / price.qpu_seconds).model_copy(update={"qpu_seconds": ahead})
        # What room the cap has is shared with the jobs still to come.
        share = self.authorise(price) / price.qpu_seconds
        self._forgotten.accept()
        with service.mode(self.device, loads) as mode:
            for number, load in enumerate(loads, 1):
                entry = self.tracker.submit(
                    mode, load, self._entry(load, share), private=self.spending.private
                )
                self._wanted.add(entry.tag)
                if entry.state == "doubtful":
                    raise self._stopped([entry])
                _log.info("Sent job %d of %d: %s", number, len(loads), entry.job_id)

    def _entry(self, load: Load, share: float) -> Entry:
        """A job's record, but for what is filled in when it is sent."""
        request, opening = load.request, self._opening
        opens = opening is not None and np.array_equal(opening.keys, request.keys)
        return Entry(
            tag=self.tag_prefix,
            run=str(self.run),
            task=request.task,
            device=self.device,
            instance=self.tracker.service().instance,
            calibration="",
            rows=load.count,
            shots=load.shots,
            estimate=load.seconds,
            time_limit=time_limit(load.seconds, share),
            created=0,
            opening=request.size if opens else None,
            replaces=" ".join(sorted(self._replaced)),
        )

    def _await(self, requests: Sequence[Request]) -> None:
        """Collect each job as it finishes, until all rows have results or some can get none."""
        pause, failures = 1.0, 0
        while waiting := self._awaited(requests):
            try:
                # A job in doubt is cancelled if it turns up while its replacement is waiting.
                for entry in [*(e for e in self.charged() if e.state == "doubtful"), *waiting]:
                    if entry.state == "sending":  # another process may have died sending it
                        with self.tracker.journal.lock():
                            self.tracker.settle(self.tracker.journal.current(entry))
                    entry = self.tracker.refresh(self.tracker.journal.current(entry))
                    if entry.state == "done":
                        _log.info("Collected %s", entry.job_id)
                    elif entry.reason == NO_RESULT:
                        _log.warning("%s: %s", entry.job_id, NO_RESULT)
                failures = 0
            except OSError as error:
                failures += 1
                if not (is_passing(error) and self.spending.wait) or failures == _POLL_FAILURES:
                    raise
            if waiting := self._awaited(requests):
                if not self.spending.wait:
                    raise JobsPending([entry.name for entry in waiting])
                time.sleep(pause := min(1.5 * pause, 30))

    def _awaited(self, requests: Sequence[Request]) -> list[Entry]:
        """The open jobs whose results are needed, unless some rows have no such job."""
        holdings = [self.holdings(request) for request in requests]
        if stopped := [entry for each in holdings for entry in each.stopped(*_HOLDING)]:
            raise self._stopped(stopped)
        return [entry for each in holdings for entry in each.awaited()]

    def _stopped(self, stopped: list[Entry]) -> OSError:
        entry = next((each for each in stopped if each.state == "doubtful"), stopped[-1])
        waiting = sum(each.state in OPEN for each in self.tracker.journal.entries(run=entry.run))
        others = f" {waiting} more are still with IBM: see 'qiskit-qccnn jobs'." if waiting else ""
        if entry.state == "doubtful":
            return OSError(
                f"Job {entry.name} is in doubt: IBM does not list it, and may still run it. It "
                f"counts as {entry.time_limit} seconds against the cap. Repeat the command later "
                f"to collect it, or add `resubmit` to send its rows again, which may pay for them "
                f"twice.{others} The cause: {entry.reason}."
            )
        what = {"cancelled": "was cancelled", "lost": "has not been listed by IBM for a day"}
        return OSError(
            f"Job {entry.name} {what.get(entry.state, f'failed ({entry.reason})')}. Finished jobs "
            f"are kept, and nothing is sent again unasked: add `resubmit` to pay for the missing "
            f"rows.{others}"
        )


def _digest(request: Request) -> str:
    return hashlib.sha256(request.task.encode() + request.keys.tobytes()).hexdigest()[:16]
