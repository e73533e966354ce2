"""The journal: every job that was or may have been sent, and what it measured."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import filelock
import numpy as np

from qiskit_qccnn._files import check_version
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.scheduler.outcomes import Outcome, Placement, placements

if TYPE_CHECKING:  # reading the journal should not wait for torch
    from qiskit_qccnn.scheduler.packing import Load

FORMAT_VERSION = 1

DEFAULT_JOURNAL = "~/.qiskit_qccnn/journal.sqlite"
"""One for each user, so that a command repeated from another folder still pays nothing twice."""

_APPLICATION_ID = int.from_bytes(b"QCCN")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS calibrations (digest TEXT PRIMARY KEY, snapshot TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, calibration TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS jobs (
    tag TEXT PRIMARY KEY, run TEXT NOT NULL, task TEXT NOT NULL, device TEXT NOT NULL,
    instance TEXT NOT NULL, calibration TEXT NOT NULL, rows INTEGER NOT NULL,
    shots INTEGER NOT NULL, estimate INTEGER NOT NULL, time_limit INTEGER NOT NULL,
    created REAL NOT NULL, state TEXT NOT NULL, job_id TEXT, billed REAL, reason TEXT,
    tiles TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS slots (tag TEXT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS results (tag TEXT PRIMARY KEY, counts BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

State = Literal[
    "sending", "queued", "running", "done", "failed", "cancelled", "refused", "lost", "superseded"
]

OPEN = "queued", "running"
"""The states of a job that IBM has, and has not finished."""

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
        state: ``sending`` until IBM is known to have it; ``refused`` or ``lost`` if IBM has not.
        job_id: IBM's name for it.
        billed: Its QPU seconds, once IBM has counted them.
        reason: Why it failed.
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

    @property
    def charge(self) -> float:
        """What it counts against a cap: its bill or, until there is one, the most it can cost."""
        if self.state in ("refused", "lost"):
            return 0
        return self.time_limit if self.billed is None else self.billed


class Journal:
    """A SQLite file, made when it is first written. It holds no angles and no API key.

    Attributes:
        path: The file.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or DEFAULT_JOURNAL).expanduser().resolve()
        self._snapshots: dict[str, Snapshot] = {}

    def lock(self) -> filelock.BaseFileLock:
        """Held from deciding what is missing until it is sent. A killed process lets go of it."""
        return filelock.FileLock(f"{self.path}.lock", is_singleton=True)

    def entries(self, **equal: str) -> list[Entry]:
        """The jobs whose fields have these values, oldest first."""
        where = " AND ".join(f"{name} = :{name}" for name in equal) or "1"
        query = f"SELECT {', '.join(Entry._fields)} FROM jobs WHERE {where} ORDER BY rowid"
        return [Entry(*row) for row in self._read(query, equal)]

    def keys(self, task: str) -> dict[str, np.ndarray]:
        """The key in each slot of each job of a task, by tag."""
        query = "SELECT tag, keys FROM slots JOIN jobs USING (tag) WHERE task = ?"
        return {tag: np.frombuffer(keys, "<u8") for tag, keys in self._read(query, [task])}

    def add(self, entry: Entry, load: "Load") -> Entry:
        """Record a job that is about to be sent."""
        tiles = json.dumps([placement.model_dump() for placement in placements(load)])
        keys = load.request.keys[load.slots].astype("<u8").tobytes()
        with self._open() as database:
            entry = entry._replace(calibration=_store(database, load.chip.snapshot))
            database.execute(f"INSERT INTO jobs VALUES ({'?, ' * len(entry)}?)", [*entry, tiles])
            database.execute("INSERT INTO slots VALUES (?, ?)", [entry.tag, keys])
        return entry

    def update(self, entry: Entry, counts: np.ndarray | None = None, **changes: Any) -> Entry:
        """Change a job, unless another process has done so since ``entry`` was read."""
        with self._open() as database:
            if counts is not None:
                packed = zlib.compress(counts.astype("<i8").tobytes(), 1)
                database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [entry.tag, packed])
            database.execute(
                f"UPDATE jobs SET {', '.join(f'{name} = ?' for name in changes)} "
                f"WHERE tag = ? AND state = ?",
                [*changes.values(), entry.tag, entry.state],
            )
        return self.entries(tag=entry.tag)[0]

    def outcome(self, entry: Entry) -> Outcome:
        """What a finished job measured."""
        query = "SELECT keys, counts FROM slots JOIN results USING (tag) WHERE tag = ?"
        ((keys, packed),), places = self._read(query, [entry.tag]), self.placements(entry)
        try:
            counts = np.frombuffer(zlib.decompress(packed), "<i8").reshape(3, -1)
        except zlib.error:
            raise ValueError(f"The counts of {entry.job_id} in {self.path} are damaged.") from None
        slots = np.frombuffer(keys, "<u8").reshape(-1, len(places))
        snapshot = self.snapshot(entry.calibration)
        return Outcome(snapshot, places, slots, entry.shots, counts, entry.job_id)

    def placements(self, entry: Entry) -> list[Placement]:
        """Where a job's tiles are."""
        ((tiles,),) = self._read("SELECT tiles FROM jobs WHERE tag = ?", [entry.tag])
        return [Placement(**tile) for tile in json.loads(tiles)]

    def snapshot(self, digest: str) -> Snapshot:
        """A stored calibration."""
        if digest not in self._snapshots:
            ((text,),) = self._read("SELECT snapshot FROM calibrations WHERE digest = ?", [digest])
            self._snapshots[digest] = Snapshot.model_validate_json(text)
        return self._snapshots[digest]

    def pinned(self, run: str) -> Snapshot | None:
        """The calibration that a run was first simulated under."""
        rows = self._read("SELECT calibration FROM runs WHERE run = ?", [run])
        return self.snapshot(rows[0][0]) if rows else None

    def pin(self, run: str, snapshot: Snapshot) -> Snapshot:
        """Make ``snapshot`` the run's calibration, unless it has one, and return the run's."""
        with self._open() as database:
            digest = _store(database, snapshot)
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", [run, digest])
        return self.pinned(run) or snapshot

    def _read(self, query: str, values: Any) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._open() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database:
                owner, version, tables = database.execute(
                    "SELECT *, (SELECT count(*) FROM sqlite_master) "
                    "FROM pragma_application_id, pragma_user_version"
                ).fetchone()
                if tables:
                    found = version if owner == _APPLICATION_ID else None
                    check_version(self.path, "journal", found, FORMAT_VERSION)
                else:
                    database.executescript(_SCHEMA)
                with database:
                    yield database
        except sqlite3.DatabaseError as error:
            raise OSError(f"The journal {self.path} cannot be used: {error}.") from None


def _store(database: sqlite3.Connection, snapshot: Snapshot) -> str:
    text = snapshot.model_dump_json()
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    database.execute("INSERT OR IGNORE INTO calibrations VALUES (?, ?)", [digest, text])
    return digest
