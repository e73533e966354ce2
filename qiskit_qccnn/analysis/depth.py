"""How deep circuits are, as written and on a device."""

from typing import NamedTuple

from qiskit import transpile
from qiskit.circuit import CircuitInstruction, ParameterVector

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, pooling_circuit, simple_pooling_circuit
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.noise import Device

KERNEL_SIZES = 2, 3, 4, 5, 6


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


def depth(circuit: FilterCircuit, device: Device) -> Depth:
    """The depth of ``circuit``. Two-qubit depths count only the gates that reach an output."""
    angles = ParameterVector("θ", len(circuit.angles))
    cones = [to_circuit(each.gates, each.num_qubits, angles) for each in circuit.measurements]
    basis = {"basis_gates": ["rz", "sx", "x", "cx"], "optimization_level": 2, "seed_transpiler": 0}
    connected = max(transpile(cone, **basis).depth(_is_pair) for cone in cones)
    try:
        natives = device.transpile(circuit)
    except InputError:  # The circuit does not fit on the device.
        return Depth(circuit.circuit.depth(), connected, None, None)
    return Depth(
        circuit.circuit.depth(),
        connected,
        max(native.depth(_is_pair) for native in natives),
        max(sum(map(_is_pair, native.data)) for native in natives),
    )


def depths_by_kernel(device: Device) -> dict[str, list[Depth]]:
    """The depth of the melanoma study's two filters at each of ``KERNEL_SIZES``."""
    return {
        "simple filter": [depth(simple_pooling_circuit(size**2), device) for size in KERNEL_SIZES],
        "full filter": [depth(pooling_circuit(size**2), device) for size in KERNEL_SIZES],
    }


def _is_pair(instruction: CircuitInstruction) -> bool:
    return len(instruction.qubits) == 2 and not instruction.is_directive()
