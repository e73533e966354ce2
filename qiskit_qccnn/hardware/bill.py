"""The part of a device report that says which jobs a result took, and what they cost."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.journal.store import IN_DOUBT, Entry, Journal
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.record import JobRecord, OtherJob


def bill(dispatcher: Dispatcher, answers: Sequence[Answer]) -> dict[str, Any]:
    """Those fields of a ``DeviceReport``, for these answers."""
    tracker, journal = dispatcher.tracker, dispatcher.tracker.journal

    def holders() -> list[Entry]:
        return [entry for each in answers for entry in dispatcher.holdings(each.request).entries()]

    with suppress(OSError, ValueError):  # a bill that cannot be fetched must not cost the results
        for entry in dict.fromkeys([*holders(), *dispatcher.charged()]):
            tracker.refresh(journal.current(entry))
    # They are read again, because a job that has turned up may have brought copies.
    tags = {entry.tag for entry in holders()}
    sent = [entry for entry in journal.entries() if entry.tag in tags and not entry.never_arrived]
    answering = {outcome.job_id for answer in answers for outcome in answer.outcomes}
    used = [entry for entry in sent if entry.job_id in answering]
    others = [entry for entry in sent if entry.job_id not in answering]
    in_doubt = [entry for entry in sent if entry.state in (*IN_DOUBT, "lost")]
    certain = [entry for entry in sent if entry not in in_doubt]
    earlier = dispatcher.ended_earlier()
    return {
        "jobs": [_job_record(journal, entry, entry.tag in earlier) for entry in used],
        "other_jobs": list(map(_other_job, others)),
        "open_jobs": list(map(_other_job, dispatcher.unwanted())),
        "estimated_seconds": sum(entry.estimate for entry in used),
        "billed_seconds": _total(certain),
        "newly_billed_seconds": _total([entry for entry in certain if entry.tag not in earlier]),
        "doubtful_seconds": sum(entry.charge for entry in in_doubt),
        "run_seconds": sum(entry.charge for entry in dispatcher.charged()),
    }


def _total(entries: list[Entry]) -> float | None:
    bills = [entry.billed for entry in entries]
    return None if None in bills else sum(filter(None, bills))


def _job_record(journal: Journal, entry: Entry, reused: bool) -> JobRecord:
    return JobRecord(
        job_id=entry.name,
        calibration=journal.snapshot(entry.ran_under or entry.calibration).name,
        calibration_at="run" if entry.ran_under else "submission",
        estimated_seconds=entry.estimate,
        billed_seconds=entry.billed,
        measured=datetime.datetime.fromtimestamp(int(entry.measured or 0), datetime.UTC),
        reused=reused,
    )


def _other_job(entry: Entry) -> OtherJob:
    return OtherJob(
        name=entry.name,
        run=entry.run,
        state=entry.state,
        time_limit=entry.time_limit,
        billed_seconds=entry.billed,
    )
