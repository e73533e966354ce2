"""Back ends by name."""

import inspect
from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np
from qiskit.primitives import BaseEstimatorV2
from qiskit.providers import BackendV2
from qiskit_aer.noise import NoiseModel

from qiskit_qccnn._checks import InputError, check_name, check_switch, unknown_name
from qiskit_qccnn.hardware.settings import DEVICE_OPTIONS
from qiskit_qccnn.nn.interface import Backend, Gradient
from qiskit_qccnn.nn.settings import Plan
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.noise.names import is_device
from qiskit_qccnn.scheduler.aer import AerProgram
from qiskit_qccnn.scheduler.torch_program import TorchProgram

SIMULATORS = {"torch": TorchProgram, "aer_simulator": AerProgram}
"""Each simulator's name, and what runs a measurement on it."""


def get_backend(
    name: str | BackendV2,
    *,
    shots: int | None = None,
    calibration: Calibration | NoiseModel | Device | None = None,
    seed: int | np.random.Generator | None = None,
    gradient: Gradient = "auto",
    grid: bool | None = None,
    plan: Plan = "packed",
    qubits: Sequence[int] | None = None,
    mitigation: bool | None = None,
    **hardware: Any,
) -> Backend:
    """A back end for the layers. It is also a ``PatchScheduler``, so any Qiskit code can use it.

    Args:
        name: ``"torch"`` for the built-in simulator, ``"aer_simulator"``, an IBM device such as
            ``"ibm_kingston"``, or ``"fake_kingston"`` to rehearse that device's jobs locally.
            Any ``BackendV2`` can stand in place of a name.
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
        plan: Which windows a device measures. ``"packed"`` is all of them, and ``"grid"`` is
            ``grid=True``. ``"fitted"`` measures a few hundred of each pass, fits the others to
            them, and checks the fit; it takes any circuit.
        qubits: The device's qubit for each of the circuit's. The default is the best ones.
        mitigation: Correct for the calibration's readout errors. By default only devices do.
        **hardware: For devices, the options of ``DeviceBackend``. Nothing is sent to IBM without
            ``max_qpu_seconds``.

    Example:
        >>> get_backend("aer_simulator", shots=1024)
        Backend('aer_simulator', shots=1024, gradient='shift')
    """
    check_switch("grid", grid)
    check_switch("mitigation", mitigation)
    if check_name("plan", plan, get_args(Plan)) != "packed":
        if grid not in (None, plan == "grid"):
            raise InputError(f"`plan={plan!r}` contradicts `grid={grid}`.")
        grid = plan == "grid"
    common: dict[str, Any] = {"shots": shots, "seed": seed, "gradient": gradient, "grid": grid}
    if not isinstance(name, str | BackendV2):
        raise TypeError(
            f"get_backend takes a name or a BackendV2, got {type(name).__name__}. An estimator "
            f"goes to the layer as it is: backend=estimator."
        )
    if isinstance(name, BackendV2) or is_device(name):
        from qiskit_qccnn.nn.devices import DeviceBackend  # a simulator should not wait for it

        return DeviceBackend(
            name,
            calibration=cast(Calibration | None, calibration),  # it refuses the other kinds
            fitted=plan == "fitted",
            qubits=qubits,
            mitigation=mitigation,
            **common,
            **hardware,
        )
    if name in ("cpu", "gpu", "cuda"):
        raise InputError(
            f"{name!r} is no back end. The back end 'torch' runs on either processor: choose one "
            f"with `device='cuda'` or `device='cpu'`."
        )
    check_name("backend", name, [*SIMULATORS, "fake_*", "ibm_*"])
    if plan == "fitted":
        raise InputError("`plan='fitted'` saves a device's time. It needs an ibm_* or fake_* one.")
    for option in hardware:
        if option in DEVICE_OPTIONS:
            raise InputError(f"`{option}`: only ibm_* and fake_* backends take this.")
        own = inspect.getfullargspec(get_backend).kwonlyargs
        raise InputError(unknown_name("option", option, own))
    if qubits is not None or mitigation:
        if calibration is None:
            raise InputError("`qubits` and `mitigation` need a `calibration`.")
        if isinstance(calibration, Device):
            raise InputError("Give qubits and mitigation to the Device itself.")
        calibration = Device(calibration, qubits=qubits, mitigation=bool(mitigation))
    return Backend(name, runner=SIMULATORS[name], calibration=calibration, **common)


def as_estimator(backend: str | BackendV2 | BaseEstimatorV2) -> BaseEstimatorV2:
    """The estimator that a ``backend`` argument stands for."""
    if isinstance(backend, str | BackendV2):
        return get_backend(backend)
    if not isinstance(backend, BaseEstimatorV2):
        raise TypeError(
            f"backend must be a name, the result of get_backend(), or a BaseEstimatorV2 "
            f"or BackendV2, got {type(backend).__name__}. Noise goes in "
            f"get_backend('torch', calibration=...)."
        )
    return backend


def answering_for(estimator: BaseEstimatorV2) -> tuple[Backend, BaseEstimatorV2]:
    """The back end that answers for an estimator, and the estimator to build a network on.

    Nothing is known of a user's own estimator. The default back end answers for it, since that
    leaves layers where they were built.
    """
    if isinstance(estimator, Backend):
        return estimator, estimator.local()
    return get_backend("torch"), estimator
