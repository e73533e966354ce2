"""Estimates by which an executor is chosen and its work is cut into chunks."""

from typing import NamedTuple

MAX_BYTES = 2**31
"""A circuit is refused if a single window would need more memory than this."""

MAX_QUBITS = 24
"""The widest state vector. With its slopes and its outcomes, it stays within ``MAX_BYTES``."""

_TYPICAL_WINDOWS = 4096
_NANOSECONDS_A_CALL = 8000
_CACHED_NUMBERS = {"cpu": 2**20}
_STORED_NUMBERS = {"cpu": 2**27}


def typical(count: int) -> int:
    """A count to plan for. That of an exporter or a compiler may stand for any number."""
    return count if isinstance(count, int) else _TYPICAL_WINDOWS


class Cost(NamedTuple):
    """What a forward and backward pass takes.

    Attributes:
        calls: Torch calls, however many windows there are.
        work: Nanoseconds on a CPU for each window and filter.
        widest: Real numbers in the largest tensor, for each window and filter.
        stored: Real numbers kept for the backward pass, for each window and filter.
        fixed: Real numbers in tables.
    """

    calls: int
    work: float
    widest: int
    stored: int
    fixed: int = 0

    @property
    def fits(self) -> bool:
        """Whether one window stays within ``MAX_BYTES`` in double precision."""
        return 8 * (self.stored + self.fixed) <= MAX_BYTES

    def nanoseconds(self, rows: int) -> float:
        """The time for ``rows`` windows times filters."""
        return self.calls * _NANOSECONDS_A_CALL + rows * self.work

    @property
    def most_filters(self) -> int:
        """How many filters can run side by side on one window."""
        return max(1, MAX_BYTES // (8 * (self.stored + self.fixed)))

    def slicing(self, device: str, filters: int) -> tuple[int, int]:
        """How many windows to run at once, and how many can be kept for the backward pass.

        On a CPU a slice stays in cache, unless the calls would then outweigh the work.
        """
        kept = _STORED_NUMBERS.get(device, 2**28) // self.stored
        cached = _CACHED_NUMBERS.get(device, 2**28) // self.widest
        busy = int(10 * self.calls * _NANOSECONDS_A_CALL / self.work)
        return max(1, min(max(cached, busy), kept) // filters), kept // filters
