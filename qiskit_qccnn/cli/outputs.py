"""Reserves the files that a command will write."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from qiskit_qccnn.cli.options import refuse_to_overwrite


@contextmanager
def reserved(*paths: Path | None) -> Iterator[None]:
    """Stop at once if an output exists, or if another command is about to write it.

    Each is held by a lock beside it, which the system frees even if this process is killed.
    """
    with ExitStack() as held:
        for path in filter(None, paths):
            target = path.resolve()
            lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
            try:
                held.enter_context(lock)
            except filelock.Timeout:
                raise FileExistsError(
                    f"Another command is writing {path}, and nothing was overwritten. Choose "
                    f"another name."
                ) from None
            held.callback(Path(lock.lock_file).unlink, missing_ok=True)
        # Only now, since the other command may have finished while the locks were being taken.
        refuse_to_overwrite(*paths)
        yield
