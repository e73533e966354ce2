"""The journal's SQLite file: made whole or not at all, checked before use, and repaired."""

import itertools
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import psutil

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import atomic, check_version
from qiskit_qccnn.hardware.journal import tables
from qiskit_qccnn.hardware.journal.tables import APPLICATION_ID, FORMAT_VERSION, Database, Row

_NOT_THE_FILES_FAULT = "BUSY", "LOCKED", "FULL", "CANTOPEN", "IOERR", "PERM", "READONLY", "NOMEM"

_BYTES_OF_DEFINITIONS = 2**17
"""SQLite keeps the definitions of a file's first tables within so many bytes of its start."""

_UNSHARED_LOCKS = {"nolock", "nobrl", "local_lock=all", "local_lock=flock", "local_lock=posix"}
_UNSHARED_LOCKS |= {"localflock", "noflock", "fuse.sshfs", "fuse.rclone", "fuse.s3fs"}
"""The mount options and file systems with which one machine does not see another's locks."""


class Repair(NamedTuple):
    """What a repair did.

    Attributes:
        original: Where the damaged file is kept, or ``None`` if nothing was wrong.
        kept: How many jobs the journal now has.
        to_fetch: How many of those lost their results, which IBM will be asked for again.
    """

    original: Path | None
    kept: int
    to_fetch: int


class _Damage(Exception):
    """The file is not as it was written. The argument says how."""


class JournalFile:
    """All of the file is checked at first use, and again whenever something else has changed it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checked: tuple[int, int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_checked": None}  # a copy may be used on another machine

    def lock(self, purpose: str = "") -> filelock.BaseFileLock:
        """A lock among processes, which its holder may take again. A killed one lets go of it."""
        return filelock.FileLock(f"{self.path}{purpose}.lock", is_singleton=True)

    def require_shared_locks(self) -> None:
        """Refuse a network folder on which two machines could both decide to send a row."""
        mounts = psutil.disk_partitions(all=True)
        own = [each for each in mounts if self.path.is_relative_to(each.mountpoint)]
        mount = max(reversed(own), key=lambda each: len(each.mountpoint), default=None)
        if mount and (found := _UNSHARED_LOCKS & {mount.fstype, *mount.opts.split(",")}):
            raise InputError(
                f"The journal {self.path} is on a network file system whose locks do not reach "
                f"other machines ({min(found)}), so rows could be paid for twice. Nothing was "
                f"sent. Copy any journal there to a local disk, and name that file as `journal`."
            )

    def read(self, query: str, values: Any = ()) -> list[tuple]:
        """The rows that a query gives. A journal that has not been made has none."""
        if not (self._checked or self.path.exists()):
            return []
        with self._transaction("BEGIN") as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """One transaction, which is on the disk when the block ends."""
        if not (self._checked or self.path.exists()):
            with self.lock():
                if not self.path.exists():
                    self._replace({})
        with self._transaction("BEGIN IMMEDIATE") as database:
            yield database

    def repair(self) -> Repair:
        """Put a journal of all that is intact in the place of a damaged one, which is kept."""
        with self.lock():
            try:
                with closing(self._connect()) as database:
                    self._check(database)
                    (count,) = database.execute("SELECT count(*) FROM jobs").fetchone()
                return Repair(None, count, 0)
            except (_Damage, ValueError, sqlite3.DatabaseError) as error:
                if _is_passing(error):
                    raise self._explained(error) from None
            self._refuse_other_file()
            with closing(self._connect()) as database:
                # Text that is no longer UTF-8 must cost its own row, and not all the later ones.
                database.text_factory = lambda text: text.decode(errors="replace")
                rows = tables.intact_rows(database)
            to_fetch = _keep_whole_jobs(rows)
            names = (Path(f"{self.path}.damaged-{number}") for number in itertools.count(1))
            original = next(name for name in names if not name.exists())
            shutil.copy2(self.path, original)
            self._replace(rows)
        return Repair(original, len(rows["jobs"]), to_fetch)

    def _replace(self, rows: dict[str, dict[str, Row]]) -> None:
        """Write a new file. It appears only when it is whole, so an empty one is always damage."""
        with atomic(self.path) as temporary, closing(sqlite3.connect(temporary)) as database:
            with database:
                database.execute("BEGIN")
                tables.create(database)
                for table, own in rows.items():
                    for row in own.values():
                        tables.put(database, table, row)
            # SQLite would roll an old file's unfinished transaction back into the new one.
            Path(f"{self.path}-journal").unlink(missing_ok=True)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Database]:
        if not self.path.exists():
            raise OSError(
                f"The journal {self.path} was removed while it was in use. Restore it, or start "
                f"the program again."
            )
        try:
            with closing(self._connect()) as database:
                if self._stamp() != self._checked and self._check(database) == 1:
                    database = self._upgraded(database, must_write=begin != "BEGIN")
                database.execute("PRAGMA secure_delete = ON")
                with database:
                    database.execute(begin)
                    yield database
        except (_Damage, sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if not _is_passing(error):
                self._refuse_other_file()
            raise self._explained(error) from None
        if self._checked:
            self._checked = self._stamp()

    def _refuse_other_file(self) -> None:
        """A mistyped path must not be taken for a damaged journal, which a repair would replace."""
        if self.path.suffix == ".sqlite":
            return
        with self.path.open("rb") as file:
            beginning = file.read(_BYTES_OF_DEFINITIONS)
        if beginning and b"CREATE TABLE slots" not in beginning:
            raise InputError(f"{self.path} is not a journal. Name another file as `journal`.")

    def _connect(self) -> Database:
        return sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, timeout=600)

    def _stamp(self) -> tuple[int, int, int]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _check(self, database: Database) -> int:
        """The file's format, if it is an undamaged journal."""
        stamp = self._stamp()
        if not stamp[1]:
            raise _Damage("it is empty")
        with database:
            database.execute("BEGIN")
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            owner, version = database.execute(query).fetchone()
            try:
                found = version if owner == APPLICATION_ID and version > 0 else None
                check_version(self.path, "journal", found, FORMAT_VERSION)
            except ValueError as error:
                self._refuse_other_file()
                raise InputError(f"{error} If it should be readable: {self._remedy()}") from None
            if damage := tables.find_damage(database, version):
                raise _Damage(damage)
        if version == FORMAT_VERSION:
            self._checked = stamp
        return version

    def _upgraded(self, database: Database, *, must_write: bool) -> Database:
        """A journal of format 1 in today's format: in place or, if it is read-only, in memory."""
        try:
            with database:
                database.execute("BEGIN IMMEDIATE")
                if database.execute("PRAGMA user_version").fetchone() == (1,):  # unless overtaken
                    tables.upgrade(database)
            return database
        except sqlite3.OperationalError as error:
            if must_write or "READONLY" not in error.sqlite_errorname:
                raise
        copy = sqlite3.connect(":memory:")
        database.backup(copy)
        return self._upgraded(copy, must_write=True)

    def _explained(self, error: Exception) -> OSError:
        if _is_passing(error):
            return OSError(f"The journal {self.path} cannot be used: {error}.")
        return OSError(
            f"The journal {self.path} is damaged and cannot be used: {error}. {self._remedy()}"
        )

    def _remedy(self) -> str:
        return (
            f"Restore it from a backup, or save what is intact with: qiskit-qccnn jobs repair "
            f"--journal {shlex.quote(str(self.path))}"
        )


def _is_passing(error: Exception) -> bool:
    """Whether it comes from the disk, its permissions or another process, and not from damage."""
    return any(kind in getattr(error, "sqlite_errorname", "") for kind in _NOT_THE_FILES_FAULT)


def _keep_whole_jobs(rows: dict[str, dict[str, Row]]) -> int:
    """Drop the rows that depend on missing ones, and count the results to be fetched again."""
    calibrations, to_fetch = rows["calibrations"], 0
    rows["runs"] = {k: row for k, row in rows["runs"].items() if row["calibration"] in calibrations}
    for tag, job in list(rows["jobs"].items()):
        if tag not in rows["slots"] or job["calibration"] not in calibrations:
            del rows["jobs"][tag]
            continue
        ran_under = job.get("ran_under") or job["calibration"]
        if job["state"] == "done" and not (tag in rows["results"] and ran_under in calibrations):
            job |= {"state": "queued", "ran_under": None}
            to_fetch += 1
    for table in "slots", "results", "marks":
        rows[table] = {tag: row for tag, row in rows[table].items() if tag in rows["jobs"]}
    return to_fetch
