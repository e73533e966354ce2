"""How deep circuits are, as written and on a device."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import qiskit
from platformdirs import user_cache_path
from pydantic import TypeAdapter, ValidationError
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction, ParameterVector

from qiskit_qccnn import __version__
from qiskit_qccnn._files import write_text
from qiskit_qccnn.circuits import FilterCircuit, pooling_circuit, simple_pooling_circuit
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.noise import Device, Snapshot

KERNEL_SIZES = 2, 3, 4, 5, 6

_FAMILIES: dict[str, Callable[[int], FilterCircuit]] = {
    "simple filter": simple_pooling_circuit,
    "full filter": pooling_circuit,
}


class Depth(NamedTuple):
    """A filter's depth. With several measurement bases, each figure is the largest.

    Attributes:
        written: Layers of gates, as the circuit is written.
        connected: Layers of CNOTs, if every qubit were coupled to every other.
        routed: Layers of native two-qubit gates on the device, or ``None`` if it does not fit.
        gates: The number of those gates.
    """

    written: int
    connected: int
    routed: int | None
    gates: int | None


_STORED = TypeAdapter(dict[str, list[Depth]])


def depth(circuit: FilterCircuit, device: Device) -> Depth:
    """The depth of ``circuit``. Two-qubit depths count only the gates that reach an output."""
    angles = ParameterVector("θ", len(circuit.angles))
    cones = [to_circuit(each.gates, each.num_qubits, angles) for each in circuit.measurements]
    basis = {"basis_gates": ["rz", "sx", "x", "cx"], "optimization_level": 2, "seed_transpiler": 0}
    connected = max(transpile(cone, **basis).depth(_is_pair) for cone in cones)
    try:
        natives: list[QuantumCircuit] = device.transpile(circuit)
    except ValueError:
        return Depth(circuit.circuit.depth(), connected, None, None)
    return Depth(
        circuit.circuit.depth(),
        connected,
        max(native.depth(_is_pair) for native in natives),
        max(sum(map(_is_pair, native.data)) for native in natives),
    )


def depths_by_kernel(snapshot: Snapshot) -> dict[str, list[Depth]]:
    """The depth of the melanoma study's two filters at each of ``KERNEL_SIZES``.

    Routing them takes as long as the rest of a report, so the user's cache keeps the result.
    """
    key = hashlib.sha256(repr((snapshot, __version__, qiskit.__version__)).encode()).hexdigest()
    path = user_cache_path("qiskit_qccnn") / f"depths-{key[:32]}.json"
    with suppress(OSError, ValidationError):
        return _STORED.validate_json(path.read_bytes())
    depths = _route_families(snapshot)
    with suppress(OSError):
        write_text(path, _STORED.dump_json(depths).decode())
    return depths


@lru_cache(maxsize=4)
def _route_families(snapshot: Snapshot) -> dict[str, list[Depth]]:
    device = Device(snapshot)
    return {
        name: [depth(make(size**2), device) for size in KERNEL_SIZES]
        for name, make in _FAMILIES.items()
    }


def _is_pair(instruction: CircuitInstruction) -> bool:
    return len(instruction.qubits) == 2 and not instruction.is_directive()
