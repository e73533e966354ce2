"""The options of a device: which of its qubits may be used, and what may be spent on it."""

from collections.abc import Callable
from pathlib import Path

from pydantic import NonNegativeInt

from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Flag, setting
from qiskit_qccnn.hardware.tariff import JOB_OVERHEAD


class ErrorLimits(Schema, title="IBM devices"):
    """The worst parts of a chip that may be used."""

    max_gate_error: float = setting(0.03, "Leave out couplings with a larger error.", gt=0, le=1)
    max_readout_error: float = setting(
        0.1, "Leave out qubits with a larger mean readout error.", gt=0, le=1
    )


class TileRules(ErrorLimits):
    """Which parts of a chip may be used. ``qubits`` makes one tile there, whatever its errors."""

    qubits: tuple[NonNegativeInt, ...] | None = None


class Spending(Schema, title="IBM devices"):
    """What may be spent, and where it is recorded.

    It is no part of a job, so that a job file can never agree to it. ``DeviceBackend`` describes
    the last two fields, which have no flags.
    """

    max_qpu_seconds: float | None = setting(
        None, "The cap, restarts included. Without one, you are asked.", Flag(metavar="S"), ge=0
    )
    job_seconds: float = setting(
        120,
        "About the most QPU seconds in one job, and so the most that one failure loses.",
        Flag(metavar="S"),
        gt=JOB_OVERHEAD,
    )
    journal: Path | None = setting(
        None, "The record of jobs, if not `~/.qiskit_qccnn/journal.sqlite`."
    )
    account: str | None = setting(
        None, "A saved IBM account, if not the default one.", Flag(metavar="NAME")
    )
    wait: bool = setting(True, "Wait for IBM, or collect the results by repeating the command.")
    resubmit: bool = setting(
        False,
        "Pay again for rows whose job failed, was cancelled, is in doubt or is not in the journal.",
        Flag("--resubmit"),
    )
    run_name: str | None = None
    confirm: Callable[[str], bool] | None = None
