"""Sends the rows that the journal lacks, within a cap, and collects them."""

import hashlib
import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from qiskit_qccnn._files import Schema
from qiskit_qccnn.scheduler.journal import NO_RESULT, OPEN, Entry, Journal
from qiskit_qccnn.scheduler.outcomes import Outcome
from qiskit_qccnn.scheduler.packing import JOB_OVERHEAD, MAX_JOB_SECONDS, Load, Price, Request, pack
from qiskit_qccnn.scheduler.tiles import Chip, TileRules, get_chip
from qiskit_qccnn.scheduler.tracking import Tracker

JOBS_A_MINUTE = 5
"""IBM's limit on submissions."""

_ATTEMPTS, _POLL_FAILURES = 4, 10
_CALIBRATION_SECONDS = 3600
_MARGIN, _MARGIN_SECONDS = 1.5, 10
"""How far past its estimate a job may run, where the cap has room. A stopped job gives nothing."""

_HOLDING = "sending", "done", *OPEN
_PRIVACY = {
    False: "The jobs' angles are the images' pixel values, and go to IBM; --grid sends none.",
    True: "The grid sends no pixel values.",
}
_log = logging.getLogger("qiskit_qccnn")


class JobsPending(Exception):
    """Jobs are with IBM, and the caller asked not to wait. The same call collects them later.

    Attributes:
        job_ids: The jobs that have not finished.
    """

    def __init__(self, job_ids: list[str]) -> None:
        super().__init__(job_ids)
        self.job_ids = job_ids

    def __str__(self) -> str:
        return f"IBM has not finished {', '.join(self.job_ids)}. Repeat the command to collect."


class Spending(Schema):
    """What may be spent, and where it is recorded. ``DeviceBackend`` describes each field."""

    max_qpu_seconds: float | None = Field(None, ge=0)
    job_seconds: float = Field(120, gt=JOB_OVERHEAD)
    journal: Path | None = None
    account: str | None = None
    run_name: str | None = None
    wait: bool = True
    resubmit: bool = False
    confirm: Callable[[str], bool] | None = None


class Dispatcher:
    """Runs requests on an IBM device, and pays for no row that the journal has or expects.

    Attributes:
        run: Names the jobs that share the cap. Unless it is set, it is a digest of the first
            request, so that a restarted program continues under the same cap.
        tracker: The journal and the connection to IBM.
    """

    def __init__(self, device: str, rules: TileRules, spending: Spending) -> None:
        self.device, self.rules, self.spending = device, rules, spending
        self.tracker = Tracker(Journal(spending.journal), spending.account)
        self.run = spending.run_name
        self._cap = spending.max_qpu_seconds
        self._planned = 0  # the estimate of all the run's jobs, those still to come included
        self._chip: tuple[float, Chip] | None = None

    def __call__(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        """The outcomes that hold the rows of each request."""
        with self.tracker.journal.lock():
            attempts = Counter[int]()
            while loads := [load for request in requests for load in self.plan(request)]:
                if not (fault := self._send(loads)):
                    break
                attempts[len(loads)] += 1
                if attempts[len(loads)] == _ATTEMPTS:
                    raise fault
                _log.info("%s That job did not arrive, and is sent again.", fault)
            holders = [self._holders(request, OPEN) for request in requests]
        self._await([entry for own in holders for entry, _ in own])
        # Read again: another process may have recorded a failure since the rows were planned.
        if stopped := [e for request in requests for e in self._gaps(request, ("done",))[1]]:
            raise self._stopped(stopped[-1])
        return [self.outcomes(request) for request in requests]

    def chip(self) -> Chip:
        """The device as it is calibrated now."""
        if not self._chip or time.time() - self._chip[0] > _CALIBRATION_SECONDS:
            snapshot = self.tracker.service().snapshot(self.device, refresh=bool(self._chip))
            self._chip = time.time(), get_chip(snapshot, self.rules)
        return self._chip[1]

    def outcomes(self, request: Request) -> list[Outcome]:
        """The finished jobs that hold any of a request's rows."""
        return [self.tracker.journal.outcome(e) for e, _ in self._holders(request, ("done",))]

    def plan(self, request: Request, skip: np.ndarray | None = None) -> list[Load]:
        """Jobs for the rows that no job holds, apart from those with the keys in ``skip``."""
        self.run = self.run or _first_request(request)
        for entry, _ in self._holders(request, ("sending",)):
            self.tracker.settle(entry)
        missing, stopped = self._gaps(request, _HOLDING)
        if len(missing) or self.spending.resubmit:  # a job may have failed while nobody watched
            for entry, _ in self._holders(request, OPEN):
                self.tracker.refresh(entry)
            missing, stopped = self._gaps(request, _HOLDING)
        if not self.spending.resubmit and (own := [e for e in stopped if e.run == self.run]):
            raise self._stopped(own[-1])
        if skip is not None:
            missing = missing[~request.among(skip)[missing]]
        return (
            pack(request, missing, self.chip(), self.spending.job_seconds) if len(missing) else []
        )

    def authorise(self, price: Price, *, shots: int, grid: bool) -> float:
        """Check that ``price`` may be spent, asking if there is someone to ask.

        Returns:
            The seconds that the cap has left.

        Raises:
            ValueError: If the price is more than the cap or the quota has left.
        """
        service, seconds = self.tracker.service(), price.qpu_seconds
        quota = service.remaining_seconds(self.device)
        earlier = self.tracker.journal.entries(run=self.run or "")
        spent = sum(self.tracker.refresh(entry).charge for entry in earlier)
        cost = f"The work costs about {seconds:,} QPU seconds on {self.device}"
        if seconds > quota:
            raise ValueError(
                f"{cost}, and your IBM quota has {quota:,.0f} left, so it was not sent. "
                f"{_what_fits(price, quota, shots, grid)}"
            )
        unasked = self.spending.max_qpu_seconds is None
        if self._cap is None or (unasked and spent + seconds > self._cap):
            offer = math.ceil(min(1.25 * seconds + _MARGIN_SECONDS, quota))
            sent = _PRIVACY[grid]
            question = f"{cost} (plan: {service.plan()[0]}). {sent} Spend up to {offer:,} seconds?"
            if not (self.spending.confirm and self.spending.confirm(question)):
                raise ValueError(
                    f"{cost}, and nothing is sent without a cap. To go ahead, give "
                    f"--max-qpu-seconds {math.ceil(spent + offer)}. {sent}"
                )
            self._cap = spent + offer
        if seconds > (left := self._cap - spent):
            used = f", of which this run has spent or reserved {spent:,.0f}" * bool(spent)
            raise ValueError(
                f"{cost}, and the cap is {self._cap:,g}{used}, so it was not sent. "
                f"{_what_fits(price, left, shots, grid)} "
                f"For all of it, give --max-qpu-seconds {math.ceil(spent + seconds)} or more."
            )
        self._planned = max(self._planned, self._held() + seconds)
        return left

    def expect(self, total: Price, *, shots: int, grid: bool) -> None:
        """Announce the price of a whole run, whose rows are not known yet.

        A new run is authorised now, and what is left of an earlier one when it next needs a job.
        """
        with self.tracker.journal.lock():
            if not self.tracker.journal.entries(run=str(self.run)):
                self.authorise(total, shots=shots, grid=grid)
        self._planned = total.qpu_seconds

    def _held(self) -> int:
        entries = self.tracker.journal.entries(run=str(self.run))
        return sum(entry.estimate for entry in entries if entry.state in _HOLDING)

    def _holders(self, request: Request, states: Sequence[str]) -> list[tuple[Entry, np.ndarray]]:
        """The jobs in these states that hold any of the request's rows, and which rows."""
        journal = self.tracker.journal
        entries = [entry for entry in journal.entries(task=request.task) if entry.state in states]
        keys = journal.keys(request.task) if entries else {}
        held = [(entry, request.among(keys[entry.tag])) for entry in entries]
        return [(entry, rows) for entry, rows in held if rows.any()]

    def _gaps(self, request: Request, states: Sequence[str]) -> tuple[np.ndarray, list[Entry]]:
        """The rows that no job in these states holds, and the stopped jobs that held any."""
        missing = np.ones(len(request.keys), dtype=bool)
        for _, rows in self._holders(request, states):
            missing &= ~rows
        stopped = self._holders(request, ("failed", "cancelled")) if missing.any() else []
        return np.flatnonzero(missing), [entry for entry, rows in stopped if missing[rows].any()]

    def _send(self, loads: list[Load]) -> OSError | None:
        """Send loads until one fails to arrive, and return why that one did not."""
        request, service = loads[0].request, self.tracker.service()
        price = Price.of(loads)
        if (ahead := self._planned - self._held()) > price.qpu_seconds:
            price = price.times(ahead / price.qpu_seconds).model_copy(update={"qpu_seconds": ahead})
        # What room the cap has is shared with the jobs still to come.
        share = self.authorise(price, shots=request.shots, grid=request.spread) / price.qpu_seconds
        with service.mode(self.device, loads) as mode:
            for number, load in enumerate(loads, 1):
                most = min(_MARGIN * load.seconds + _MARGIN_SECONDS, MAX_JOB_SECONDS)
                limit = max(load.seconds, int(min(share * load.seconds, most)))
                entry, fault = self._submit(mode, load, limit)
                if not entry.job_id:
                    return fault
                _log.info("Sent job %d of %d: %s", number, len(loads), entry.job_id)
        return None

    def _submit(self, mode: Any, load: Load, limit: int) -> tuple[Entry, OSError | None]:
        from qiskit_qccnn.noise.runtime import Refusal

        journal, service = self.tracker.journal, self.tracker.service()
        pub = service.prepare(self.device, load)
        if len(recent := journal.entries()[-JOBS_A_MINUTE:]) == JOBS_A_MINUTE:
            time.sleep(min(max(recent[0].created + 62 - time.time(), 0), 62))
        entry = Entry(
            tag=f"qccnn-{uuid.uuid4().hex}",
            run=str(self.run),
            task=load.request.task,
            device=self.device,
            instance=service.instance,
            calibration="",
            rows=load.count,
            shots=load.shots,
            estimate=load.seconds,
            time_limit=limit,
            created=time.time(),
        )
        entry = journal.add(entry, load)
        try:
            job_id = service.submit(mode, pub, entry.tag, limit)
        except Refusal as refusal:
            entry = journal.update(entry, state="refused", reason=str(refusal))
            if refusal.status != 429:
                raise
            time.sleep(60)
            return entry, refusal
        except ConnectionError as fault:
            # The upload may have been slow, so IBM's time to list the job starts now.
            return self.tracker.settle(journal.update(entry, created=time.time())), fault
        return journal.update(entry, state="queued", job_id=job_id), None

    def _await(self, entries: list[Entry]) -> None:
        """Collect each job as it finishes, until all have or one has stopped."""
        pause, failures = 1.0, 0
        while entries:
            try:
                for lost in self.tracker.journal.entries(run=str(self.run), state="lost"):
                    self.tracker.refresh(lost)
                entries = [self.tracker.refresh(entry) for entry in entries]
                failures = 0
            except OSError as error:
                passing = isinstance(error, ConnectionError) or getattr(error, "status", 0) == 429
                failures += 1
                if not (passing and self.spending.wait) or failures == _POLL_FAILURES:
                    raise
                entries = [self.tracker.journal.entries(tag=entry.tag)[0] for entry in entries]
            for entry in entries:
                if entry.state == "done":
                    _log.info("Collected %s", entry.job_id)
                elif entry.reason == NO_RESULT:
                    _log.warning("%s: %s", entry.job_id, NO_RESULT)
            if stopped := [entry for entry in entries if entry.state not in _HOLDING]:
                raise self._stopped(stopped[0])
            entries = [entry for entry in entries if entry.state != "done"]
            if entries and not self.spending.wait:
                raise JobsPending([str(entry.job_id) for entry in entries])
            if entries:
                time.sleep(pause := min(1.5 * pause, 30))

    def _stopped(self, entry: Entry) -> OSError:
        what = "was cancelled" if entry.state == "cancelled" else f"failed ({entry.reason})"
        waiting = sum(e.state in OPEN for e in self.tracker.journal.entries(run=entry.run))
        others = f" {waiting} more are still with IBM: see 'qiskit-qccnn jobs'." * bool(waiting)
        return OSError(
            f"Job {entry.job_id} {what}. Finished jobs are kept, and nothing is sent again "
            f"unasked: add --resubmit to pay for the missing rows.{others}"
        )


def _first_request(request: Request) -> str:
    return hashlib.sha256(request.task.encode() + request.keys.tobytes()).hexdigest()[:16]


def _what_fits(price: Price, seconds: float, shots: int, grid: bool) -> str:
    """The fewer shots or images that ``seconds`` would pay for."""
    # Each job is rounded up to a second. With fewer shots there are no more jobs.
    fixed, moving = (JOB_OVERHEAD + 1) * price.jobs, price.qpu_seconds - JOB_OVERHEAD * price.jobs
    share = (seconds - fixed) / moving
    step = price.tiles if grid else 1
    if (fewer := int(share * shots) // step * step) < 1:
        return "Nothing useful would fit." if grid else "Try --dry-run to price the grid."
    if grid:
        return f"--shots {fewer} would fit."
    return (
        f"--shots {fewer} would fit, or about {share:.0%} of the images; --dry-run prices the grid."
    )
