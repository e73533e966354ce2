"""Where a layer's circuits run, and how its gradients are found."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from qiskit.primitives import BaseEstimatorV2
from qiskit_aer.noise import NoiseModel

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.noise.names import is_device
from qiskit_qccnn.scheduler import PatchScheduler
from qiskit_qccnn.scheduler.aer import AerProgram
from qiskit_qccnn.scheduler.steps import Program
from qiskit_qccnn.scheduler.torch_program import TorchProgram

Gradient = Literal["auto", "backprop", "shift", "spsa"]


_RUNNERS: dict[str, Callable[[Measurement], Program]] = {
    "torch": TorchProgram,
    "aer_simulator": AerProgram,
}


class Backend(PatchScheduler):
    """A scheduler, with the choices that a layer makes on top of it. ``get_backend`` makes one.

    Attributes:
        name: The back end's name.
        gradient: ``"backprop"``, ``"shift"`` or ``"spsa"``.
        grid: Whether the grid is used: ``None`` means wherever it saves work.
    """

    def __init__(
        self,
        name: str,
        *,
        shots: int | None,
        calibration: Calibration | NoiseModel | Device | None,
        seed: int | np.random.Generator | None,
        gradient: Gradient,
        grid: bool | None,
    ) -> None:
        self.name = name
        runner = _RUNNERS.get(name, TorchProgram)
        super().__init__(shots=shots, calibration=calibration, seed=seed, runner=runner)
        check_name("gradient", gradient, get_args(Gradient))
        exact = shots is None
        self.gradient = ("backprop" if exact else "shift") if gradient == "auto" else gradient
        self.grid = False if grid is None and not exact else grid

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("shots", "device", "gradient", "grid") and name in vars(self):
            raise AttributeError(
                f"A back end's {name} cannot be changed, because its layers have planned for it. "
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

    def __repr__(self) -> str:
        noise = f", calibration={self.device!r}" if self.device else ""
        return f"Backend({self.name!r}, shots={self.shots}{noise}, gradient={self.gradient!r})"


def get_backend(
    name: str,
    *,
    shots: int | None = None,
    calibration: Calibration | NoiseModel | Device | None = None,
    seed: int | np.random.Generator | None = None,
    gradient: Gradient = "auto",
    grid: bool | None = None,
    qubits: Sequence[int] | None = None,
    mitigation: bool | None = None,
    **hardware: Any,
) -> Backend:
    """A back end for the layers. It is also a ``PatchScheduler``, so any Qiskit code can use it.

    Args:
        name: ``"torch"`` for the built-in simulator, ``"aer_simulator"``, an IBM device such as
            ``"ibm_kingston"``, or ``"fake_kingston"`` to rehearse that device's jobs locally.
        shots: Shots for each window. ``None`` means exact values, or 1,024 shots on a device.
        calibration: Simulate a device's noise: a snapshot's name or path, a ``Snapshot``, an Aer
            ``NoiseModel``, or a ``Device`` made from one of these with settings of its own.
            For a device, it is the snapshot for all that is done offline.
        seed: Seeds the shots. Without it they follow torch's generator, as dropout does.
        gradient: ``"backprop"`` takes values from the back end and gradients from the built-in
            simulator; ``"shift"`` runs the parameter-shift rule on the back end. ``"auto"`` is the
            first without shots, where both give the same numbers, and the second with shots.
            ``"spsa"`` estimates a row's gradient from two rows shifted in a random direction.
        grid: Run a few node windows and interpolate the rest exactly. By default this is done
            without shots, wherever the circuit allows it and it saves work. With shots, all windows
            would share the nodes' noise, so it must be asked for.
        qubits: The device's qubit for each of the circuit's. The default is the best ones.
        mitigation: Correct for the calibration's readout errors. By default only devices do.
        **hardware: For devices, the options of ``DeviceBackend``. Nothing is sent to IBM without
            ``max_qpu_seconds``.

    Example:
        >>> get_backend("aer_simulator", shots=1024)
        Backend('aer_simulator', shots=1024, gradient='shift')
    """
    if is_device(name):
        from qiskit_qccnn.nn.devices import DeviceBackend

        hardware |= {"seed": seed, "gradient": gradient, "grid": grid, "mitigation": mitigation}
        hardware |= {"shots": shots, "calibration": calibration, "qubits": qubits}
        return DeviceBackend(name, **hardware)
    check_name("backend", name, [*_RUNNERS, "fake_*", "ibm_*"])
    if hardware:
        raise InputError(f"{', '.join(hardware)}: only ibm_* and fake_* backends take this.")
    if qubits is not None or mitigation:
        if calibration is None:
            raise InputError("qubits and mitigation need a calibration.")
        if isinstance(calibration, Device):
            raise InputError("Give qubits and mitigation to the Device itself.")
        calibration = Device(calibration, qubits=qubits, mitigation=bool(mitigation))
    return Backend(
        name, shots=shots, calibration=calibration, seed=seed, gradient=gradient, grid=grid
    )


def as_estimator(backend: str | BaseEstimatorV2) -> BaseEstimatorV2:
    """The estimator that a ``backend`` argument stands for."""
    if isinstance(backend, str):
        return get_backend(backend)
    if not isinstance(backend, BaseEstimatorV2):
        raise TypeError(
            f"backend must be a name, the result of get_backend(), or a BaseEstimatorV2, "
            f"got {type(backend).__name__}."
        )
    return backend
