"""How a back end's work is paid for. These classes are for work that is free."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:  # a simulator should not wait for the code that places tiles
    from qiskit_qccnn.hardware.packing import Price

Checkpoint = tuple[dict[str, Tensor], dict[str, Any]]
"""A trainer's tensors, and the fields that go with them."""


class WeightStore:
    """Keeps the weights that a run has paid to measure. Free work needs none kept."""

    def lock(self) -> AbstractContextManager:
        """Held while training, so that a second copy of the command gets this one's weights."""
        return nullcontext()

    def load(self) -> Checkpoint | None:
        """The run's checkpoint, if one was kept."""
        return None

    def expect_retraining(self) -> None:
        """Say that the run has no weights that were sent, and will train its own."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Keep a checkpoint, in place of the last one and of the steps since."""

    def pin(self, step: str, state: dict[str, Tensor]) -> None:
        """Keep a step's weights or, if the step was taken before, overwrite them with those."""


class Payment:
    """Decides whether work may be paid for. Free work always may, and is never priced.

    Attributes:
        needs_cpu: Whether classical layers must run on the CPU. A GPU's convolutions round too
            coarsely for a journal to know the rows that follow from them again.
    """

    needs_cpu = False

    def authorise(self, price: Callable[[], Price]) -> None:
        """Refuse work whose whole price does not fit, before any part of it is sent."""

    def knows_run(self, key: str) -> bool:
        """Whether anything is recorded for the run with this key."""
        return False

    def begin_run(self, key: str, price: Callable[[], Price], *, trains: bool) -> None:
        """Put a run under one cap, and refuse it before any training if it cannot fit.

        Args:
            key: The run's key.
            price: Gives the price of all of it.
            trains: Whether any of its epochs are paid for, and not only its test.
        """

    def weight_store(self, key: str) -> WeightStore:
        """Where the run with this key keeps its weights, besides its folder."""
        return WeightStore()
