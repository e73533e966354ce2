"""The journal's tables, the checksums on their rows, and the upgrade from format 1.

Each row has a *seal*, a hash of its values, in the table ``seals``. One more seal is the XOR of all
the others, so that a row cannot vanish together with its own.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

FORMAT_VERSION = 2

APPLICATION_ID = int.from_bytes(b"QCCN")

KEYS = {
    "calibrations": "digest",
    "runs": "run",
    "jobs": "tag",
    "slots": "tag",
    "results": "tag",
    "marks": "tag",
    "weights": "name",
    "forgotten": "job_id",
}
"""Each table's key, which is its first column."""

_FORMAT_1 = f"""
CREATE TABLE calibrations (digest TEXT PRIMARY KEY, snapshot TEXT NOT NULL);
CREATE TABLE runs (run TEXT PRIMARY KEY, calibration TEXT NOT NULL);
CREATE TABLE jobs (
    tag TEXT PRIMARY KEY, run TEXT NOT NULL, task TEXT NOT NULL, device TEXT NOT NULL,
    instance TEXT NOT NULL, calibration TEXT NOT NULL, rows INTEGER NOT NULL,
    shots INTEGER NOT NULL, estimate INTEGER NOT NULL, time_limit INTEGER NOT NULL,
    created REAL NOT NULL, state TEXT NOT NULL, job_id TEXT, billed REAL, reason TEXT,
    tiles TEXT NOT NULL
);
CREATE TABLE slots (tag TEXT PRIMARY KEY, keys BLOB NOT NULL);
CREATE TABLE results (tag TEXT PRIMARY KEY, counts BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID}
"""

_TO_FORMAT_2 = """
ALTER TABLE jobs ADD COLUMN ran_under TEXT;
ALTER TABLE jobs ADD COLUMN measured REAL;
ALTER TABLE jobs ADD COLUMN turn INTEGER;
ALTER TABLE jobs ADD COLUMN opening INTEGER;
ALTER TABLE jobs ADD COLUMN replaces TEXT NOT NULL DEFAULT '';
CREATE TABLE marks (tag TEXT PRIMARY KEY, marks BLOB NOT NULL);
CREATE TABLE weights (name TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE forgotten (job_id TEXT PRIMARY KEY);
CREATE TABLE seals (name TEXT PRIMARY KEY, seal BLOB NOT NULL);
INSERT INTO seals VALUES ('all', zeroblob(16));
PRAGMA user_version = 2
"""

Database = sqlite3.Connection
Row = dict[str, Any]


def create(database: Database) -> None:
    """Make the tables of an empty journal."""
    _run(database, _FORMAT_1)
    upgrade(database)


def upgrade(database: Database) -> None:
    """Turn format 1 into format 2, within the caller's transaction."""
    _run(database, _TO_FORMAT_2)
    for table, key in KEYS.items():
        for (name,) in database.execute(f"SELECT {key} FROM {table}").fetchall():
            _reseal(database, table, name)
    for job in list(_rows(database, "jobs")):
        put(database, "jobs", _upgraded_job(job))


def _upgraded_job(job: Row) -> Row:
    if job["state"] == "done":
        return job | {"measured": job["created"], "turn": 0}
    # Format 1 called a job lost after two minutes, so it is in doubt until IBM is asked again.
    renamed = {"lost": "doubtful", "superseded": "cancelled"}
    return job | {"state": renamed.get(job["state"], job["state"])}


def put(database: Database, table: str, row: Mapping[str, Any]) -> None:
    """Add a row, or replace the one with its key."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in row)
    database.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
        f"ON CONFLICT ({KEYS[table]}) DO UPDATE SET {changes}",
        list(row.values()),
    )
    _reseal(database, table, row[KEYS[table]])


def drop(database: Database, table: str, name: str) -> None:
    """Remove the row with this key."""
    database.execute(f"DELETE FROM {table} WHERE {KEYS[table]} = ?", [name])
    _reseal(database, table, name)


def calibration_digest(text: str) -> str:
    """The key of a calibration, from its JSON."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def find_damage(database: Database, version: int) -> str | None:
    """What is wrong with a journal, if anything."""
    (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        return "its pages do not fit together"
    if version == 1:
        return _damage_in_format_1(database)
    seals, total = dict(database.execute("SELECT name, seal FROM seals")), bytes(16)
    for table, key in KEYS.items():
        for row in _rows(database, table):
            seal = _seal(row)
            if seals.pop(f"{table}/{row.get(key)}", None) != seal:
                return f"a row of its table {table!r} has changed"
            total = _xor(total, seal)
    return None if seals == {"all": total} else "some of its rows are missing"


def intact_rows(database: Database) -> dict[str, dict[str, Row]]:
    """The rows of a damaged journal that can still be read and trusted, by table and key."""
    tables = {table: _readable(database, table) for table in KEYS}
    seals = _readable(database, "seals")
    if not seals:
        return _intact_in_format_1(tables)
    return {
        table: {
            name: row
            for name, row in rows.items()
            if seals.get(f"{table}/{name}", {}).get("seal") == _seal(row)
        }
        for table, rows in tables.items()
    }


def _damage_in_format_1(database: Database) -> str | None:
    tables = {
        table: {row[KEYS[table]]: row for row in _rows(database, table)}
        for table in ("calibrations", "runs", "jobs", "slots", "results")
    }
    intact = _intact_in_format_1(tables)
    if any(len(rows) != len(intact[table]) for table, rows in tables.items()):
        return "some of its rows have changed or are missing"
    finished = {tag for tag, job in tables["jobs"].items() if job["state"] == "done"}
    return "some of its results are missing" if finished - tables["results"].keys() else None


def _intact_in_format_1(tables: dict[str, dict[str, Row]]) -> dict[str, dict[str, Row]]:
    """Format 1 has no seals, so its rows are held against each other."""
    intact: dict[str, dict[str, Row]] = {table: {} for table in KEYS}
    for digest, row in tables["calibrations"].items():
        if calibration_digest(str(row.get("snapshot"))) == digest:
            intact["calibrations"][digest] = row
    for run, row in tables["runs"].items():
        if row.get("calibration") in intact["calibrations"]:
            intact["runs"][run] = row
    for tag, job in tables["jobs"].items():
        with suppress(KeyError, TypeError, ValueError, zlib.error):
            keys = np.frombuffer(tables["slots"][tag]["keys"], "<u8")
            fits = len(keys) % len(json.loads(job["tiles"]) or [None]) == 0
            known = job["calibration"] in intact["calibrations"] and "turn" not in job
            if fits and known and len(np.unique(keys)) == job["rows"]:
                intact["jobs"][tag], intact["slots"][tag] = _upgraded_job(job), tables["slots"][tag]
                zlib.decompress(tables["results"][tag]["counts"])  # it has a checksum of its own
                intact["results"][tag] = tables["results"][tag]
    return intact


def _rows(database: Database, table: str) -> Iterator[Row]:
    cursor = database.execute(f"SELECT * FROM {table} ORDER BY rowid")
    columns = [each[0] for each in cursor.description]
    return (dict(zip(columns, values, strict=True)) for values in cursor)


def _readable(database: Database, table: str) -> dict[str, Row]:
    """A table's rows by their keys, as far as SQLite gets."""
    rows = {}
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
        for row in _rows(database, table):
            rows[next(iter(row.values()))] = row
    return rows


def _reseal(database: Database, table: str, key: str) -> None:
    """Bring a row's seal, and the total, up to date. It is of the values as SQLite holds them."""
    name, query = f"{table}/{key}", "SELECT seal FROM seals WHERE name = ?"
    (total,) = database.execute(query, ["all"]).fetchone()
    for (old,) in database.execute(query, [name]).fetchall():
        database.execute("DELETE FROM seals WHERE name = ?", [name])
        total = _xor(total, old)
    cursor = database.execute(f"SELECT * FROM {table} WHERE {KEYS[table]} = ?", [key])
    for values in cursor.fetchall():
        seal = _seal(dict(zip([each[0] for each in cursor.description], values, strict=True)))
        database.execute("INSERT INTO seals VALUES (?, ?)", [name, seal])
        total = _xor(total, seal)
    database.execute("UPDATE seals SET seal = ? WHERE name = 'all'", [total])


def _seal(row: Row) -> bytes:
    spelt = json.dumps(row, default=lambda blob: [hashlib.sha256(blob).hexdigest()])
    return hashlib.sha256(spelt.encode()).digest()[:16]


def _xor(first: bytes, second: bytes) -> bytes:
    return (int.from_bytes(first) ^ int.from_bytes(second)).to_bytes(16)


def _run(database: Database, script: str) -> None:
    """``executescript`` would end the transaction that this is part of."""
    for statement in script.split(";"):
        database.execute(statement)
