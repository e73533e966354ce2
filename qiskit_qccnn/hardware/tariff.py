"""What IBM charges for a job, and how large it lets one be."""

MAX_EXECUTIONS = 10_000_000
"""IBM's limit on the bindings times the shots of one job."""

MAX_JOB_SECONDS = 10_800
"""IBM's limit on the QPU time of one job."""

MAX_JOB_VALUES = 4_000_000
"""Angles in one job. They take about 10 bytes each on the wire, and 64 MB was IBM's last limit."""

MAX_QUBIT_INSTRUCTIONS = 26_800_000
"""IBM's limit on the control instructions of one job for any one qubit."""

INSTRUCTIONS = {"rz": 1, "delay": 1, "barrier": 0, "sx": 2, "x": 2, "rx": 2}
TWO_QUBIT_INSTRUCTIONS, SHOT_INSTRUCTIONS = 5, 60
"""How many of those IBM counts for a gate, and for a circuit's initialisation and readout."""

JOB_OVERHEAD = 2
"""IBM's figure for the QPU seconds that a job takes besides its executions."""

DEFAULT_REPETITION_DELAY = 250e-6

_RESET_SECONDS = 10e-6
"""Published bills show about this much for each execution beyond the delay and the circuit."""

_FAST_DELAY = 100e-6


def job_overhead(own_delay: float) -> int:
    """The seconds that a job takes besides its executions, on a device with this default delay.

    Published bills show a second more than IBM's figure on a device that resets its qubits fast.
    """
    return JOB_OVERHEAD + 1 if own_delay < _FAST_DELAY else JOB_OVERHEAD


def execution_seconds(delay: float, circuit_seconds: float) -> float:
    """The time of one shot, by IBM's formula."""
    return delay + circuit_seconds + _RESET_SECONDS
