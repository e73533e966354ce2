"""What reading a dataset turns up, gathered so that the user hears all of it at once."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases.cases import raise_faults
from qiskit_qccnn.data.settings import DataSettings


@dataclass
class Findings:
    """The faults of a dataset, and the remarks on it.

    Attributes:
        faults: What stops the run. Each says how to settle it.
        left_out: For each reason, the files or rows that are not used.
        remarks: What else the user should know, as ``"remark: names"``.
        ignore_unread: Whether a setting that nothing reads is passed over, instead of a fault.
        is_stuck: Whether a fault has cut a step short.
    """

    faults: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    ignore_unread: bool = False
    is_stuck: bool = False

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Take a ``ValueError`` in the block for a fault, and go on to find others."""
        try:
            yield
        except ValueError as error:
            self.faults.append(str(error))
            self.is_stuck = True

    def refuse_unread(self, settings: DataSettings, names: Iterable[str], kind: str) -> None:
        """Make a fault of those of the named settings that are set, since ``kind`` reads none."""
        unread = settings.changed(names)
        if unread and not self.ignore_unread:
            flags = " or ".join(map(flag, unread))
            self.faults.append(f"{settings.dataset} is {kind}, which has no use for {flags}.")

    def leave_out(self, reason: str, names: Iterable[str]) -> None:
        """Record that these are not used, if there are any."""
        for name in names:
            self.left_out.setdefault(reason, []).append(name)

    def notes(self) -> list[str]:
        """A sentence for each remark, and for each reason to leave something out."""
        left_out = [f"{reason}: {some(names)}." for reason, names in self.left_out.items()]
        return left_out + self.remarks

    def stop_at_faults(self) -> None:
        """Raise a ``ValueError`` that names every fault so far, if there is one."""
        raise_faults(list(dict.fromkeys(self.faults)))


def flag(setting: str, value: object = None) -> str:
    """A setting as it is typed on the command line.

    Example:
        >>> flag("label_column", "Finding Labels")
        "--label-column 'Finding Labels'"
    """
    name = "--" + setting.replace("_", "-")
    return name if value is None else f"{name} {shlex.quote(str(value))}"
