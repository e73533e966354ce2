"""From a device's name, or a ``BackendV2``, and a user's options to the target for its rows."""

from typing import Any, NamedTuple

from qiskit.providers import BackendV2
from qiskit.transpiler import PassManager

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn.hardware.budget import Cap
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.live import Live
from qiskit_qccnn.hardware.provider import Provider
from qiskit_qccnn.hardware.rehearsal import Rehearsal
from qiskit_qccnn.hardware.settings import (
    DEVICE_OPTIONS,
    Spending,
    TileRules,
    ValueSettings,
    unread_values,
)
from qiskit_qccnn.hardware.target import Target
from qiskit_qccnn.hardware.tiles import get_chip
from qiskit_qccnn.noise import Calibration, Snapshot
from qiskit_qccnn.noise.effects import HiddenErrors
from qiskit_qccnn.noise.lookup import load_snapshot, offline_snapshot, snapshot_of_device
from qiskit_qccnn.noise.names import is_live

_RUNTIME_OPTIONS = {"twirling", "decoupling", "fractional_gates", "repetition_delay"}
_REHEARSAL_OPTIONS = {"hidden_errors", "hidden_seed"}


class Opened(NamedTuple):
    """A device that is ready for rows. ``snapshot`` is for offline work, if it is known."""

    name: str
    target: Target
    snapshot: Snapshot | None
    rules: TileRules
    values: ValueSettings
    spending: Spending


def open_device(
    device: str | BackendV2,
    calibration: Calibration | None,
    shots: int,
    plan: str,
    options: dict[str, Any],
) -> Opened:
    """Check the options, and make the target. Nothing here contacts IBM."""
    name = device if isinstance(device, str) else device.name
    is_ibms = type(device).__name__ == "IBMBackend"
    live = is_ibms or (isinstance(device, str) and is_live(name))
    is_foreign = not (is_ibms or isinstance(device, str))
    rules, values, spending = _read_options({"max_tiles": 1} | options if is_foreign else options)
    _check_combination(rules, values, plan, live)
    snapshot = None if calibration is None else snapshot_of_device(name, calibration)
    target: Target
    if live:
        if is_ibms and spending.account:
            raise InputError("A backend object brings its own account, so leave out `account`.")
        cap, login = Cap(name, spending, plan, shots), device if is_ibms else None
        target = Live(Dispatcher(name, rules, spending, cap, login))
    elif is_foreign:
        _refuse_for_foreign(name, rules, values, spending)
        snapshot = snapshot or load_snapshot(device)
        target = Provider(device, get_chip(snapshot, rules), spending.job_seconds)
    else:
        snapshot = snapshot or offline_snapshot(name)
        hidden = HiddenErrors(values.hidden_errors or 0, values.hidden_seed)
        target = Rehearsal(get_chip(snapshot, rules), spending.job_seconds, hidden=hidden)
    return Opened(name, target, snapshot, rules, values, spending)


def _read_options(options: dict[str, Any]) -> tuple[TileRules, ValueSettings, Spending]:
    for name in options.keys() - DEVICE_OPTIONS:
        raise InputError(unknown_name("option", name, DEVICE_OPTIONS))

    def own(schema: Any) -> Any:
        return schema.checked({k: v for k, v in options.items() if k in schema.model_fields})

    return own(TileRules), own(ValueSettings), own(Spending)


def _check_combination(rules: TileRules, values: ValueSettings, plan: str, live: bool) -> None:
    unread = unread_values(plan, live, values.hidden_errors)
    for name in sorted(unread.keys() & values.model_dump(exclude_defaults=True)):
        raise InputError(f"`{name}` is not read by {unread[name]}.")
    if values.zne and rules.fractional_gates:
        raise InputError("`zne` cannot be combined with `fractional_gates`.")
    passes = rules.pass_manager
    if passes is None:
        if rules.pass_manager_name:
            raise InputError("pass_manager_name needs a pass_manager.")
    elif not (isinstance(passes, PassManager) or callable(passes)):
        raise TypeError(f"pass_manager must be a PassManager or make one, got {passes!r}.")
    elif isinstance(passes, PassManager) and rules.qubits:
        raise InputError("A PassManager chooses the qubits itself. Give it an initial_layout.")
    elif live and not rules.pass_manager_name:
        raise InputError(
            "The journal cannot tell pass managers apart. Give this one a pass_manager_name, and "
            "change the name whenever its rows are to be measured afresh."
        )


def _refuse_for_foreign(
    name: str, rules: TileRules, values: ValueSettings, spending: Spending
) -> None:
    """Refuse what only Runtime, the journal or a rehearsal could honour."""
    given = {
        *rules.model_dump(include=_RUNTIME_OPTIONS, exclude_defaults=True),
        *values.model_dump(include=_REHEARSAL_OPTIONS, exclude_defaults=True),
        *spending.model_dump(exclude={"job_seconds"}, exclude_defaults=True),
    }
    if given:
        raise InputError(
            f"{', '.join(sorted(given))}: {name} is not an IBM device or its rehearsal, so it has "
            f"no cap, no journal and none of Runtime's options."
        )
