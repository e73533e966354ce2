"""A snapshot of any ``BackendV2``."""

import itertools
from typing import Any

from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.noise.names import live_name
from qiskit_qccnn.noise.snapshot import Snapshot, make_snapshot

_LONGEST_LIFETIME = 1.0
"""The most seconds that a snapshot holds. It stands in for a lifetime that is not reported."""

_MOST_UNCOUPLED_QUBITS = 32
"""Of a backend that couples all pairs of qubits, a snapshot takes only so many."""

_ASSUMPTIONS = (
    "A target has one readout error for each qubit, which is taken for both kinds.",
    "An error that the target leaves out is taken as 0.",
)


def backend_snapshot(backend: BackendV2) -> Snapshot:
    """A backend's calibration: from its properties if it is Runtime's, or else from its target."""
    if not isinstance(backend, BackendV2):
        raise TypeError(f"A {type(backend).__name__} is no calibration.")
    source = f"the backend {backend.name}"
    if type(backend).__module__.startswith("qiskit_ibm_runtime") and backend.properties():
        from qiskit_qccnn.noise.runtime import from_properties

        return from_properties(backend, backend.properties(), source, [])
    target = backend.target
    if getattr(backend.options, "noise_model", None) and not _reports_errors(target):
        raise InputError(
            f"The noise of {backend.name} is in its noise model, and its target reports none. "
            f"Give that model itself: calibration=backend.options.noise_model."
        )
    if not (size := target.num_qubits):
        raise InputError(f"The target of {backend.name} does not say how many qubits it has.")
    if coupling := target.build_coupling_map():
        pairs = list(coupling.get_edges())
    else:
        size = min(size, _MOST_UNCOUPLED_QUBITS)
        pairs = list(itertools.permutations(range(size), 2))
    return make_snapshot(
        backend.name,
        device=live_name(backend.name),
        date=None,
        source=source,
        assumptions=_ASSUMPTIONS,
        qubits=[_qubit(target, number) for number in range(size)],
        couplings=[_coupling(target, pair) for pair in pairs],
    )


def _reports_errors(target: Target) -> bool:
    return any(own and own.error for gate in target.values() for own in gate.values())


def _qubit(target: Target, number: int) -> dict[str, Any]:
    own = target.qubit_properties[number] if target.qubit_properties else None
    pulse = next((name for name in ("sx", "r", "rx", "u", "x") if name in target), "")
    error, length = _calibration(target, pulse, (number,))
    flips, readout_length = _calibration(target, "measure", (number,))
    return {
        "t1": min(getattr(own, "t1", None) or _LONGEST_LIFETIME, _LONGEST_LIFETIME),
        "t2": min(getattr(own, "t2", None) or _LONGEST_LIFETIME, _LONGEST_LIFETIME),
        "sx_error": error,
        "x_error": _calibration(target, "x", (number,))[0] or error,
        "gate_length": length,
        "prob_meas0_prep1": flips,
        "prob_meas1_prep0": flips,
        "readout_length": readout_length,
    }


def _coupling(target: Target, pair: tuple[int, int]) -> dict[str, Any]:
    """A gate that a snapshot has no name for is taken as a CZ with its error."""
    offered = sorted(target.operation_names_for_qargs(pair))
    known = [name for name in ("cz", "cx", "ecr") if name in offered]
    error, length = _calibration(target, (known or offered)[0], pair)
    return {"gate": (known or ["cz"])[0], "qubits": pair, "error": error, "length": length}


def _calibration(target: Target, name: str, qubits: tuple[int, ...]) -> tuple[float, float]:
    own = target[name].get(qubits) if name in target else None
    return (own.error or 0, own.duration or 0) if own else (0, 0)
