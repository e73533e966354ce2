"""Reads Qiskit Machine Learning's ``raw_feature_vector`` as amplitude encoding.

Its one instruction has no gates until numbers are bound to it, and so no gradient.
"""

from collections.abc import Sequence

from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.encodings import amplitude_encoding
from qiskit_qccnn.circuits.pixel_maps import Amplitudes, PixelMap

RAW_FEATURES = "ParameterizedInitialize"
"""The name of that instruction."""


def as_amplitude_encoding(
    circuit: QuantumCircuit, pixels: Sequence[Parameter], pixel_map: PixelMap | None
) -> tuple[QuantumCircuit, tuple[Parameter, ...], Amplitudes]:
    """The circuit with gates in that instruction's place, its new inputs, and their pixel map."""
    step = Amplitudes(len(pixels))
    angles = ParameterVector("amplitude_angle", step.num_values)
    rewritten, used = circuit.copy_empty_like(), set()
    for instruction in circuit.data:
        if instruction.name == RAW_FEATURES and instruction.params == list(pixels):
            for qubit in instruction.qubits:
                if qubit in used:
                    rewritten.reset(qubit)
            # There the first qubit holds the lowest bit of a pixel's index, and here the highest.
            rewritten.compose(amplitude_encoding(angles, 1), instruction.qubits[::-1], inplace=True)
        else:
            rewritten.append(instruction)
        used.update(instruction.qubits)
    if pixel_map or RAW_FEATURES in rewritten.count_ops() or set(pixels) & {*rewritten.parameters}:
        raise InputError(
            f"The circuit's '{RAW_FEATURES}' (raw_feature_vector) must take all of input_params, "
            f"in their order and with no pixel_map, and no other gate may use them. For anything "
            f"else, compute the gates' angles in a pixel_map of your own."
        )
    return rewritten, tuple(angles), step
