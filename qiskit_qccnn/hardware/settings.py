"""The options of a device: which of its qubits may be used, and what may be spent on it."""

from collections.abc import Callable
from pathlib import Path

from pydantic import Field, NonNegativeInt

from qiskit_qccnn._files import Schema
from qiskit_qccnn.hardware.tariff import JOB_OVERHEAD


class TileRules(Schema):
    """Which parts of a chip may be used.

    Attributes:
        max_gate_error: Couplings with a larger error are left out.
        max_readout_error: Qubits with a larger mean readout error are left out.
        qubits: Use one tile, on these qubits, whatever their errors.
    """

    max_gate_error: float = Field(0.03, gt=0, le=1)
    max_readout_error: float = Field(0.1, gt=0, le=1)
    qubits: tuple[NonNegativeInt, ...] | None = None


class Spending(Schema):
    """What may be spent, and where it is recorded. ``DeviceBackend`` describes each field."""

    max_qpu_seconds: float | None = Field(None, ge=0)
    job_seconds: float = Field(120, gt=JOB_OVERHEAD)
    journal: Path | None = None
    account: str | None = None
    run_name: str | None = None
    wait: bool = True
    resubmit: bool = False
    confirm: Callable[[str], bool] | None = None
