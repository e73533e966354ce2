"""The journal: every job that was or may have been sent, and what it measured."""

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import filelock
import numpy as np

from qiskit_qccnn.hardware.journal.file import JournalFile
from qiskit_qccnn.hardware.journal.marks import CELLS, mark_rows
from qiskit_qccnn.hardware.journal.tables import Database, calibration_digest, drop, put
from qiskit_qccnn.hardware.outcomes import Outcome, Placement, placements
from qiskit_qccnn.noise import Snapshot

if TYPE_CHECKING:  # reading the journal should not wait for torch
    from qiskit_qccnn.hardware.packing import Load

DEFAULT_JOURNAL = "~/.qiskit_qccnn/journal.sqlite"
"""One for each user, so that a command repeated from another folder still pays nothing twice."""

_PART_BYTES = 2**28
"""Weights are stored in parts, because SQLite holds no value beyond a gigabyte."""

State = Literal[
    "sending", "queued", "running", "done", "failed", "cancelled", "refused", "doubtful", "lost"
]

OPEN = "queued", "running"
"""The states of a job that IBM has, and has not finished."""

IN_DOUBT = "sending", "doubtful"
"""The states of a job that IBM may have."""

STOPPED = "failed", "cancelled", "doubtful", "lost"
"""The states of a job whose rows have no result, and go again only when that is asked for."""

NO_RESULT = "It has finished, but IBM gives no result. Cancel it to give up on its rows."
"""The reason beside a job that is kept open, because its result may still come."""


class Entry(NamedTuple):
    """One job in the journal.

    Attributes:
        tag: Its unique tag, by which IBM finds it even if its id never came back.
        run: The run whose cap it counts against.
        task: The digest of its circuit and settings.
        device: The device.
        instance: The IBM instance that pays for it.
        calibration: The digest of the calibration that it was planned with.
        rows: How many distinct rows it holds.
        shots: Shots for each binding.
        estimate: Its estimated QPU seconds.
        time_limit: The QPU seconds after which IBM stops it.
        created: When it was journalled, in seconds since 1970.
        state: ``sending`` until IBM answers, and ``refused`` if that is a no. Without an answer it
            is ``doubtful`` until IBM lists it, and ``lost`` if IBM has not done so after a day.
        job_id: IBM's name for it.
        billed: Its QPU seconds, once IBM has counted them.
        reason: Why it failed.
        ran_under: The digest of the calibration that it ran under, if that is known.
        measured: When it ran, in seconds since 1970.
        turn: Its place in the order in which results were collected.
        opening: If its request gave the run its name, how many rows that asked for.
        replaces: The tags of the jobs in doubt whose rows it holds again, parted by spaces.
    """

    tag: str
    run: str
    task: str
    device: str
    instance: str
    calibration: str
    rows: int
    shots: int
    estimate: int
    time_limit: int
    created: float
    state: State = "sending"
    job_id: str | None = None
    billed: float | None = None
    reason: str | None = None
    ran_under: str | None = None
    measured: float | None = None
    turn: int | None = None
    opening: int | None = None
    replaces: str = ""

    @property
    def name(self) -> str:
        """IBM's name for it or, without one, its tag."""
        return self.job_id or self.tag

    @property
    def never_arrived(self) -> bool:
        """Whether it is settled that IBM did not get it."""
        return self.state in ("refused", "lost") and not self.job_id

    @property
    def charge(self) -> float:
        """What it counts against a cap: its bill or, until there is one, the most it can cost."""
        if self.never_arrived:
            return 0
        return self.time_limit if self.billed is None else self.billed


class Journal:
    """A SQLite file, made when it is first written. It holds no angles and no API key.

    Attributes:
        path: The file.
        file: Its transactions, checks and repair.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or DEFAULT_JOURNAL).expanduser().resolve()
        self.file = JournalFile(self.path)
        self._snapshots: dict[str, Snapshot] = {}

    def lock(self) -> filelock.BaseFileLock:
        """Held from deciding what is missing until it is sent."""
        return self.file.lock()

    def entries(self, **equal: str) -> list[Entry]:
        """The jobs whose fields have these values, oldest first."""
        where = " AND ".join(f"{name} = :{name}" for name in equal) or "1"
        query = f"SELECT {', '.join(Entry._fields)} FROM jobs WHERE {where} ORDER BY rowid"
        return [Entry(*row) for row in self.file.read(query, equal)]

    def current(self, entry: Entry) -> Entry:
        """A job as the journal has it now."""
        return self.entries(tag=entry.tag)[0]

    def keys(self, task: str) -> dict[str, np.ndarray]:
        """The key in each slot of each job of a task, by tag."""
        query = "SELECT tag, keys FROM slots JOIN jobs USING (tag) WHERE task = ?"
        return {tag: np.frombuffer(keys, "<u8") for tag, keys in self.file.read(query, [task])}

    def marks(self, task: str) -> np.ndarray:
        """A column for each row of a task's jobs, oldest first: its key, and then its marks."""
        query = "SELECT marks FROM jobs JOIN marks USING (tag) WHERE task = ? ORDER BY jobs.rowid"
        parts = [np.frombuffer(marks, "<u8") for (marks,) in self.file.read(query, [task])]
        return np.hstack(
            [part.reshape(1 + len(CELLS), -1) for part in parts or [np.zeros(0, "<u8")]]
        )

    def add(self, entry: Entry, load: Load) -> None:
        """Record a job that is about to be sent."""
        request, tag, rows = load.request, {"tag": entry.tag}, np.unique(load.slots)
        tiles = json.dumps([placement.model_dump() for placement in placements(load)])
        marks = np.vstack([request.keys[rows], mark_rows(request.rows[rows])])
        with self.file.writing() as database:
            entry = entry._replace(calibration=_store(database, load.chip.snapshot))
            put(database, "jobs", entry._asdict() | {"tiles": tiles})
            put(database, "slots", tag | {"keys": request.keys[load.slots].astype("<u8").tobytes()})
            put(database, "marks", tag | {"marks": marks.astype("<u8").tobytes()})

    def add_copy(self, entry: Entry, job_id: str) -> None:
        """Record a second job that IBM made of one submission."""
        copy = entry._replace(tag=f"{entry.tag}-{job_id}", state="queued", job_id=job_id)
        with self.file.writing() as database:
            query = "SELECT tiles, keys FROM jobs JOIN slots USING (tag) WHERE tag = ?"
            tiles, keys = database.execute(query, [entry.tag]).fetchone()
            put(database, "jobs", copy._asdict() | {"tiles": tiles})
            put(database, "slots", {"tag": copy.tag, "keys": keys})

    def update(self, entry: Entry, **changes: Any) -> Entry:
        """Change a job, unless another process has changed its state since ``entry`` was read."""
        with self.file.writing() as database:
            _change(database, entry, changes)
        return self.current(entry)

    def finish(
        self, entry: Entry, counts: np.ndarray, snapshot: Snapshot | None, measured: float
    ) -> Entry:
        """Store a job's counts, with the calibration that it ran under and the time."""
        packed = zlib.compress(counts.astype("<i8").tobytes(), 1)
        with self.file.writing() as database:
            (last,) = database.execute("SELECT ifnull(max(turn), 0) FROM jobs").fetchone()
            changes = {
                "state": "done",
                "reason": None,
                "ran_under": _store(database, snapshot) if snapshot else None,
                "measured": measured,
                "turn": last + 1 if entry.turn is None else entry.turn,
            }
            if _change(database, entry, changes):
                put(database, "results", {"tag": entry.tag, "counts": packed})
        return self.current(entry)

    def outcome(self, entry: Entry) -> Outcome:
        """What a finished job measured."""
        query = "SELECT keys, counts FROM slots JOIN results USING (tag) WHERE tag = ?"
        ((keys, packed),), places = self.file.read(query, [entry.tag]), self.placements(entry)
        return Outcome(
            planned=self.snapshot(entry.calibration),
            snapshot=self.snapshot(entry.ran_under or entry.calibration),
            placements=places,
            keys=np.frombuffer(keys, "<u8").reshape(-1, len(places)),
            shots=entry.shots,
            counts=np.frombuffer(zlib.decompress(packed), "<i8").reshape(3, -1),
            estimate=entry.estimate,
            job_id=entry.job_id,
        )

    def placements(self, entry: Entry) -> list[Placement]:
        """Where a job's tiles are."""
        ((tiles,),) = self.file.read("SELECT tiles FROM jobs WHERE tag = ?", [entry.tag])
        return [Placement(**tile) for tile in json.loads(tiles)]

    def snapshot(self, digest: str) -> Snapshot:
        """A stored calibration."""
        if digest not in self._snapshots:
            query = "SELECT snapshot FROM calibrations WHERE digest = ?"
            ((text,),) = self.file.read(query, [digest])
            self._snapshots[digest] = Snapshot.model_validate_json(text)
        return self._snapshots[digest]

    def pinned(self, run: str) -> Snapshot | None:
        """The calibration that a run was first simulated under."""
        rows = self.file.read("SELECT calibration FROM runs WHERE run = ?", [run])
        return self.snapshot(rows[0][0]) if rows else None

    def pin(self, run: str, snapshot: Snapshot) -> Snapshot:
        """Make ``snapshot`` the run's calibration, unless it has one, and return the run's."""
        with self.file.writing() as database:
            if not database.execute("SELECT 1 FROM runs WHERE run = ?", [run]).fetchone():
                put(database, "runs", {"run": run, "calibration": _store(database, snapshot)})
        return self.pinned(run) or snapshot

    def weights(self, name: str) -> bytes | None:
        """What was stored under this name."""
        query = "SELECT content FROM weights WHERE name GLOB ? ORDER BY name"
        return b"".join(part for (part,) in self.file.read(query, [f"{name}#*"])) or None

    def keep_weights(self, name: str, content: bytes) -> None:
        """Store weights, in place of those under ``name`` and under any ``name/…``."""
        with self.file.writing() as database:
            query = "SELECT name FROM weights WHERE name GLOB ?"
            for (old,) in database.execute(query, [f"{name}[#/]*"]).fetchall():
                drop(database, "weights", old)
            for number, start in enumerate(range(0, len(content), _PART_BYTES)):
                part = content[start : start + _PART_BYTES]
                put(database, "weights", {"name": f"{name}#{number:03}", "content": part})

    def forgotten(self) -> set[str]:
        """The ids of jobs that this journal once held, and whose rows were asked for again."""
        return {job_id for (job_id,) in self.file.read("SELECT job_id FROM forgotten")}

    def forget(self, job_ids: list[str]) -> None:
        """Add to ``forgotten``."""
        with self.file.writing() as database:
            for job_id in job_ids:
                put(database, "forgotten", {"job_id": job_id})


def _change(database: Database, entry: Entry, changes: dict[str, Any]) -> bool:
    columns = *Entry._fields, "tiles"
    query = f"SELECT {', '.join(columns)} FROM jobs WHERE tag = ? AND state = ?"
    values = database.execute(query, [entry.tag, entry.state]).fetchone()
    if values:
        put(database, "jobs", dict(zip(columns, values, strict=True)) | changes)
    return bool(values)


def _store(database: Database, snapshot: Snapshot) -> str:
    text = snapshot.model_dump_json()
    digest = calibration_digest(text)
    put(database, "calibrations", {"digest": digest, "snapshot": text})
    return digest
