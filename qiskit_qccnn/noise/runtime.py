"""Snapshots of IBM Runtime's backends, and the fake ones that it ships. Nothing here logs in."""

import datetime
import warnings
from typing import Any

import qiskit_ibm_runtime
from qiskit_ibm_runtime import fake_provider

from qiskit_qccnn._checks import check_name
from qiskit_qccnn.noise.names import live_name
from qiskit_qccnn.noise.snapshot import Snapshot, make_snapshot


def fake_backends() -> dict[str, Any]:
    """Runtime's fake backends, by name."""
    classes: list[Any] = [each for each in vars(fake_provider).values() if isinstance(each, type)]
    return {each.backend_name: each for each in classes if getattr(each, "props_filename", None)}


def fake_snapshot(name: str) -> Snapshot:
    """The calibration that a fake backend, such as ``fake_brisbane``, carries."""
    known = fake_backends()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        backend = known[check_name("fake backend", name, known)]()
    remarks = [str(warning.message) for warning in caught if warning.category is UserWarning]
    source = f"{name} of qiskit-ibm-runtime {qiskit_ibm_runtime.__version__} (Apache 2.0, IBM)"
    return from_properties(backend, backend.properties(), source, remarks)


def from_properties(backend: Any, properties: Any, source: str, remarks: list[str]) -> Snapshot:
    """Read a backend's properties, which unlike its target keep both kinds of readout error."""
    gates = {
        (gate.gate, *gate.qubits): _values(properties.gate_property(gate.gate, gate.qubits))
        for gate in properties.gates
    }
    qubits = []
    for number in range(len(properties.qubits)):
        own = _values(properties.qubit_property(number))
        sx = gates.get(("sx", number)) or gates.get(
            ("u2", number), {}
        )  # one pulse on older devices
        qubits.append(
            {
                "t1": own.get("T1"),
                "t2": own.get("T2"),
                "sx_error": sx.get("gate_error"),
                "x_error": gates.get(("x", number), sx).get("gate_error"),
                "gate_length": sx.get("gate_length"),
                "prob_meas0_prep1": own.get("prob_meas0_prep1", own.get("readout_error")),
                "prob_meas1_prep0": own.get("prob_meas1_prep0", own.get("readout_error")),
                "readout_length": own.get("readout_length"),
                "operational": bool(own.get("operational", True)),
            }
        )
    couplings = [
        {
            "gate": name,
            "qubits": pair,
            "error": own.get("gate_error") if own.get("operational", True) else 1,
            "length": own.get("gate_length"),
        }
        for (name, *pair), own in sorted(gates.items())
        if name in ("cx", "cz", "ecr")
    ]
    return make_snapshot(
        backend.name,
        device=live_name(backend.name),
        date=properties.last_update_date.astimezone(datetime.UTC),
        source=source,
        assumptions=remarks,
        repetition_delay=getattr(backend.configuration(), "default_rep_delay", None),
        qubits=qubits,
        couplings=couplings,
    )


def _values(dated: dict[str, tuple[float, datetime.datetime]]) -> dict[str, float]:
    return {name: float(f"{value:.12g}") for name, (value, _) in dated.items()}
