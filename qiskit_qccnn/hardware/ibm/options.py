"""A job's settings, as the options of Runtime's sampler."""

from typing import Any

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.hardware.packing import Load


def sampler_options(load: Load, backend: Any) -> dict[str, Any]:
    """The options for twirling, decoupling and the repetition delay."""
    rules, options = load.chip.rules, dict[str, Any]()
    if rules.twirling != "off":
        # Runtime would round the shots up by itself, and the price would then be too low.
        options["twirling"] = {
            "enable_gates": rules.twirling in ("gates", "all"),
            "enable_measure": rules.twirling in ("readout", "all"),
            "num_randomizations": load.randomisations,
            "shots_per_randomization": load.shots // load.randomisations,
        }
    if rules.decoupling != "off":
        # Pulses on a qubit that has not been used yet could only disturb its neighbours.
        sequence = {"sequence_type": rules.decoupling, "skip_reset_qubits": True}
        options["dynamical_decoupling"] = {"enable": True, **sequence}
    if rules.repetition_delay is not None:
        _check_delay(rules.repetition_delay, backend)
        options["execution"] = {"rep_delay": rules.repetition_delay}
    return options


def _check_delay(seconds: float, backend: Any) -> None:
    configuration = backend.configuration()
    if not getattr(configuration, "dynamic_reprate_enabled", False):
        raise InputError(f"{backend.name} does not let `repetition_delay` be chosen.")
    least, most = getattr(configuration, "rep_delay_range", (0, seconds))
    if not least <= seconds <= most:
        raise InputError(
            f"`repetition_delay` must be from {least:g} to {most:g} seconds on {backend.name}, "
            f"got {seconds:g}."
        )
