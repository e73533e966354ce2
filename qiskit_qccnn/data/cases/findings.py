"""What reading a dataset turns up, gathered so that the user hears all of it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import assignment, some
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
        for_training: Whether the dataset must have training images.
    """

    faults: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    ignore_unread: bool = False
    for_training: bool = True

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Take an ``InputError`` in the block for a fault, and go on to find others."""
        try:
            yield
        except InputError as error:
            self.faults.append(str(error))

    def refuse_unread(self, settings: DataSettings, names: Iterable[str], kind: str) -> None:
        """Make a fault of those of the named settings that are set, since ``kind`` reads none."""
        unread = settings.changed(names)
        if unread and not self.ignore_unread:
            named = " or ".join(f"`{name}`" for name in unread)
            self.faults.append(f"{settings.dataset} is {kind}, which has no use for {named}.")

    def leave_out(self, reason: str, names: Iterable[str]) -> None:
        """Record that these are not used, if there are any."""
        for name in names:
            self.left_out.setdefault(reason, []).append(name)

    def notes(self) -> list[str]:
        """A sentence for each remark, and for each reason to leave something out."""
        left_out = [f"{reason}: {some(names)}." for reason, names in self.left_out.items()]
        return left_out + self.remarks

    def stop_at_faults(self) -> None:
        """Raise an ``InputError`` that names every fault so far, if there is one."""
        raise_faults(list(dict.fromkeys(self.faults)))


def choices(setting: str, values: Iterable[object]) -> str:
    """A setting with each value that a message offers for it.

    Example:
        >>> print(choices("label_column", ["Finding Labels", "dx"]))
        `label_column='Finding Labels'` or `label_column='dx'`
    """
    return " or ".join(assignment(setting, value) for value in values)
