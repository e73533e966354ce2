"""The options of a device: which of its qubits may be used, and what may be spent on it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import COMMA_SEPARATED_NUMBERS, Flag, setting
from qiskit_qccnn.hardware.tariff import JOB_OVERHEAD
from qiskit_qccnn.noise.names import Decoupling, Twirling

MAX_RANK = 400
"""The largest basis of the fitted plan."""

_MAX_NOISE_FACTOR = 9


class TileSettings(Schema, title="IBM devices"):
    """The worst parts of a chip that may be used, and how circuits run on the others."""

    max_gate_error: float = setting(0.03, "Leave out couplings with a larger error.", gt=0, le=1)
    max_readout_error: float = setting(
        0.1, "Leave out qubits with a larger mean readout error.", gt=0, le=1
    )
    twirling: Twirling = setting("off", "Randomise the errors of two-qubit gates or of readout.")
    decoupling: Decoupling = setting("off", "The pulses that protect a qubit while it waits.")
    fractional_gates: bool = setting(False, "Use the device's own `rx` and `rzz` gates.")
    repetition_delay: float | None = setting(
        None,
        "The seconds between shots, if not the device's own.",
        Flag(metavar="S"),
        ge=0,
        le=0.1,
    )

    @model_validator(mode="after")
    def _check_twirling(self) -> Self:
        if self.fractional_gates and self.twirling != "off":
            raise InputError("`twirling` cannot be combined with `fractional_gates`.")
        return self


class TileRules(TileSettings):
    """Where and how tiles run. ``DeviceBackend`` describes the fields that have no flags.

    ``qubits`` makes one tile there, whatever its errors.
    """

    qubits: tuple[NonNegativeInt, ...] | None = None
    max_tiles: PositiveInt | None = None
    pass_manager: Any = None
    pass_manager_name: str | None = None


class ValueSettings(Schema, title="IBM devices"):
    """How a filter's values are found from what the tiles measure."""

    zne: Annotated[tuple[PositiveInt, ...], COMMA_SEPARATED_NUMBERS] | None = setting(
        None,
        "Extrapolate to zero noise from runs with each two-qubit gate repeated this often, as "
        "`1,3`.",
        Flag(metavar="FACTORS"),
    )
    fit_error: float | None = setting(
        None,
        "The RMS error of the fitted plan's features. Without it, the error is the packed plan's.",
        Flag(metavar="RMS"),
        ge=1e-4,
    )
    fit_rank: PositiveInt | None = setting(
        None, "The least size of the fitted plan's basis.", Flag(metavar="N"), le=MAX_RANK
    )
    hidden_errors: PositiveFloat | None = setting(
        None,
        "Give a rehearsal coherent errors and drift that its snapshot does not show. At 1 they "
        "are about as large as the calibrated errors.",
        Flag(metavar="SIZE"),
        le=10,
    )
    hidden_seed: NonNegativeInt = setting(0, "Seeds those errors.", Flag(metavar="N"))

    @field_validator("zne")
    @classmethod
    def _check_factors(cls, factors: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if factors is None:
            return None
        allowed = {*factors} & {*range(1, _MAX_NOISE_FACTOR + 1, 2)}
        if not 2 <= len(allowed) == len(factors):
            raise InputError(
                f"`zne` takes two or more different odd numbers up to {_MAX_NOISE_FACTOR}, as "
                f"1,3; got {','.join(map(str, factors))}."
            )
        return tuple(sorted(factors))


class DeviceSettings(TileSettings, ValueSettings):
    """The keys of a job that only devices read."""


def unread_values(plan: str, live: bool, hidden_errors: float | None) -> dict[str, str]:
    """The keys of ``ValueSettings`` that a device's back end ignores, each with what does."""
    unread: dict[str, str] = {}
    if plan != "fitted":
        unread |= dict.fromkeys(["fit_error", "fit_rank"], "a plan other than 'fitted'")
    if live:
        unread |= dict.fromkeys(["hidden_errors", "hidden_seed"], "a real device, only by fake_*")
    elif not hidden_errors:
        unread["hidden_seed"] = "a rehearsal without hidden_errors"
    return unread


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
    private: bool = setting(
        False, "Have IBM delete a job's angles when it ends, and its result when that is read."
    )
    run_name: str | None = None
    confirm: Callable[[str], bool] | None = None


DEVICE_OPTIONS = (*TileRules.model_fields, *ValueSettings.model_fields, *Spending.model_fields)
"""The options of ``get_backend`` that are for a device."""
