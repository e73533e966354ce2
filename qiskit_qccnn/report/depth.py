"""How deep circuits are, as written and on a device."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import qiskit
from matplotlib.figure import Figure
from platformdirs import user_cache_path
from pydantic import TypeAdapter, ValidationError
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction, ParameterVector

from qiskit_qccnn import __version__
from qiskit_qccnn._files import write_text
from qiskit_qccnn.circuits import FilterCircuit, pooling_circuit, simple_pooling_circuit
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.noise import Device, Snapshot
from qiskit_qccnn.report.style import looks, panels
from qiskit_qccnn.report.tables import Table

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


def depth_table(depths: dict[str, list[Depth]], device: str) -> Table:
    """Those depths as a table."""
    return Table(
        f"Depth of the pooling filters, as written and after routing on {device}.",
        ["Filter", "Kernel", "Qubits", "Depth", "CNOT depth", "Routed depth", "Routed gates"],
        [
            [name, size, size**2, *own]
            for name, family in depths.items()
            for size, own in zip(KERNEL_SIZES, family, strict=True)
        ],
    )


def depth_figure(depths: dict[str, list[Depth]]) -> Figure:
    """Those depths against the kernel size, beside ``n²`` and ``⌈log₂ n²⌉``."""
    figure, (left, right) = panels(1, 2, 2.7)
    for (name, family), look in zip(depths.items(), looks(), strict=False):
        left.plot(KERNEL_SIZES, [own.written for own in family], label=name, **look)
        routed = [math.nan if own.routed is None else own.routed for own in family]
        right.plot(KERNEL_SIZES, routed, label=f"{name}, routed", **look)
        connected = [own.connected for own in family]
        right.plot(KERNEL_SIZES, connected, ls="--", mfc="white", label="fully connected", **look)
    squares = [size**2 for size in KERNEL_SIZES]
    left.plot(KERNEL_SIZES, squares, color="0.3", ls="--", label="n²")
    levels = [math.ceil(math.log2(square)) for square in squares]
    left.plot(KERNEL_SIZES, levels, color="0.3", ls=":", label="⌈log₂ n²⌉")
    for axes, title in (left, "Depth as written"), (right, "Two-qubit depth"):
        axes.set(xlabel="Kernel size n", ylabel=title, xticks=KERNEL_SIZES)
        axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
        axes.legend(ncols=2, loc="upper left", columnspacing=1)
    return figure


def _is_pair(instruction: CircuitInstruction) -> bool:
    return len(instruction.qubits) == 2 and not instruction.is_directive()
