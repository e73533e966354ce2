"""How long a delay lasts."""

import math
import warnings
from functools import cache

from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.noise.names import fake_name


def delay_seconds(delay: Delay, device: str) -> float:
    """The duration of a delay on the device of this name.

    Raises:
        InputError: If it is counted in steps of a clock that is not known.
    """
    if delay.unit == "dt":
        return delay.duration * _time_step(device)
    return apply_prefix(delay.duration, delay.unit)


def delays_in_steps(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """A native circuit with each delay as the nearest number of dt that the device can wait.

    A job travels as QPY, which reads every duration as a number of dt, whatever its unit was.
    """
    if "delay" not in circuit.count_ops():
        return circuit
    multiple = math.lcm(target.pulse_alignment, target.acquire_alignment)
    converted = circuit.copy_empty_like()
    for instruction in circuit.data:
        operation = instruction.operation
        if isinstance(operation, Delay):
            steps = operation.duration
            if operation.unit != "dt":
                if not target.dt:
                    raise InputError("The device reports no dt, so give each delay in dt.")
                steps = apply_prefix(operation.duration, operation.unit) / target.dt
            operation = Delay(multiple * round(steps / multiple))
        converted.append(instruction.replace(operation=operation))
    return converted


@cache
def _time_step(device: str) -> float:
    """A device's ``dt``. It is no part of a calibration, so Runtime's own record supplies it."""
    from qiskit_qccnn.noise.runtime import fake_backends

    kind = fake_backends().get(fake_name(device))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # remarks on its error rates
        step = getattr(kind().configuration(), "dt", None) if kind else None
    if not step:
        raise InputError(
            f"The circuit has a delay in units of dt, and the dt of {device} is not known. Give "
            f"its duration as a time, as in circuit.delay(200, 0, unit='ns')."
        )
    return step
