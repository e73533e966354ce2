"""How long a delay lasts."""

import warnings
from functools import cache

from qiskit.circuit import Delay
from qiskit.utils import apply_prefix

from qiskit_qccnn.noise.names import fake_name


def delay_seconds(delay: Delay, device: str) -> float:
    """The duration of a delay on the device of this name.

    Raises:
        ValueError: If it is counted in steps of a clock that is not known.
    """
    if delay.unit == "dt":
        return delay.duration * _time_step(device)
    return apply_prefix(delay.duration, delay.unit)


@cache
def _time_step(device: str) -> float:
    """A device's ``dt``. It is no part of a calibration, so Runtime's own record supplies it."""
    from qiskit_qccnn.noise.runtime import fake_backends

    kind = fake_backends().get(fake_name(device))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # remarks on its error rates
        step = getattr(kind().configuration(), "dt", None) if kind else None
    if not step:
        raise ValueError(
            f"The circuit has a delay in units of dt, and the dt of {device} is not known. Give "
            f"its duration as a time, as in circuit.delay(200, 0, unit='ns')."
        )
    return step
