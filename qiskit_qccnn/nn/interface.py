"""What every back end answers: what to train on, what may be paid for, and what it did."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, get_args

import numpy as np
from qiskit_aer.noise import NoiseModel
from torch import Tensor, nn

from qiskit_qccnn._checks import check_count, check_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.payment import Payment
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.nn.settings import Gradient
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.scheduler import PatchScheduler
from qiskit_qccnn.scheduler.steps import Program
from qiskit_qccnn.scheduler.torch_program import TorchProgram

Work = Callable[["Backend | None"], Tensor]
"""Gives a network's logits with its quantum layers on a back end or, for ``None``, as they are."""

Filters = Callable[[Tensor, Tensor], Tensor]
"""Takes windows ``(1 or F, K, W)`` and weights ``(F, P, 1)`` to outputs ``(F, O, W)``."""


class Backend(PatchScheduler):
    """A scheduler, with the choices that a layer makes on top of it. ``get_backend`` makes one.

    This class is a simulator. A device answers ``local``, ``payment``, ``for_pass``,
    ``rehearsal`` and ``classify`` differently, and those are all that the commands ask of it.

    Attributes:
        name: The back end's name.
        gradient: ``"backprop"``, ``"shift"`` or ``"spsa"``.
        grid: Whether the grid is used: ``None`` means wherever it saves work.
        may_interpolate: Whether exact distributions may come from the grid, before any shots.
        payment: Decides whether work may be paid for.
        trains_on_nodes: Whether an epoch on it takes one request, and not some for each batch.
    """

    payment = Payment()
    trains_on_nodes = False
    _unkept: ClassVar[tuple[str, ...]] = ("calibration", "seed", "qubits", "mitigation")
    """Arguments of ``get_backend`` that are no attributes. Assigning one would do nothing."""

    def __init__(
        self,
        name: str,
        *,
        runner: Callable[[Measurement], Program] = TorchProgram,
        shots: int | None = None,
        calibration: Calibration | NoiseModel | Device | None = None,
        seed: int | np.random.Generator | None = None,
        gradient: Gradient = "auto",
        grid: bool | None = None,
    ) -> None:
        self.name = name
        if not isinstance(seed, np.random.Generator | np.random.SeedSequence | None):
            check_count("seed", seed, 0)
        super().__init__(shots=shots, calibration=calibration, seed=seed, runner=runner)
        if check_name("gradient", gradient, get_args(Gradient)) == "auto":
            gradient = "backprop" if shots is None else "shift"
        self.gradient = gradient
        # With shots, all windows would share the noise of the grid's nodes, so it is never unasked.
        self.grid = grid if shots is None else bool(grid)
        self.may_interpolate = grid is not False

    def __setattr__(self, name: str, value: object) -> None:
        is_fixed = name in ("shots", "device", "gradient", "grid", "plan") and name in vars(self)
        if is_fixed or name in self._unkept:
            raise AttributeError(
                f"A back end's {name} is fixed when it is made, and cannot be changed. "
                f"Assign a new one: layer.backend = get_backend(...)."
            )
        super().__setattr__(name, value)

    @property
    def is_default(self) -> bool:
        """Whether it is what the name ``"torch"`` alone gives."""
        settings = self.name, self.shots, self.device, self.gradient, self.grid
        return settings == ("torch", None, None, "backprop", None)

    @property
    def repeatable(self) -> bool:
        """Whether asking for a row again brings nothing new."""
        return self.shots is None

    @property
    def epoch_gradient(self) -> str:
        """How the epochs of a run find their gradients on it."""
        return "backprop" if self.trains_on_nodes else self.gradient

    def local(self, circuit: FilterCircuit | None = None) -> Backend:
        """What to build a network on or, given one of its filters, to train that on."""
        return self

    def filters(self, circuit: FilterCircuit) -> Filters | None:
        """The back end's own way to a layer's outputs, if it does not take them row by row."""
        return None

    def for_pass(
        self, network: nn.Module, batches: Sequence[Tensor]
    ) -> Backend | Callable[[Any], Backend]:
        """What to place a network's layers on for these images, which may be measured first."""
        return self

    def rehearsal(self) -> Self | None:
        """A back end that runs this one's jobs offline, to price them. Free work has none."""
        return None

    def classify(
        self, work: Work, decide: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, DeviceReport | None]:
        """The logits of a network that was built on ``local()``, and a device's record of them.

        Args:
            work: Gives the logits.
            decide: Turns logits into predictions.
        """
        return work(None), None

    def __repr__(self) -> str:
        noise = f", calibration={self.device!r}" if self.device else ""
        return f"Backend({self.name!r}, shots={self.shots}{noise}, gradient={self.gradient!r})"
