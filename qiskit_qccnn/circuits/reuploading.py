"""The papers' filters: an encoding and an ansatz in turn."""

import math

from qiskit.circuit import ParameterVector

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.limits import check_angle_table, check_gates
from qiskit_qccnn.circuits.pixel_maps import Amplitudes, PixelMap, Threshold


def reuploading_circuit(
    num_inputs: int,
    *,
    encoding: str = "rx",
    ansatz: str = "basic",
    layers: int = 1,
    ansatz_reps: int = 1,
    scale: float = math.pi / 4,
    threshold: float = 0.0,
) -> FilterCircuit:
    """A filter that uploads its window ``layers`` times, with trainable gates after each upload.

    Its outputs are ⟨Z⟩ of each qubit. Its weights run layer by layer, then qubit by qubit.

    Args:
        num_inputs: The pixels in a window. Each takes a qubit, except in amplitude encoding.
        encoding: ``"rx"``, ``"ry"``, ``"higher_order"``, ``"amplitude"`` or ``"threshold"``.
        ansatz: ``"basic"`` (RX) or ``"strongly"`` (RX, RY, RZ), each with a ring of CNOTs.
        layers: How often the window is uploaded.
        ansatz_reps: How many ansatz layers follow each upload.
        scale: Radians for a pixel of 1. The default suits pixels in [-1, 1], not 0 to 255.
        threshold: The pixel value from which threshold encoding flips a qubit.

    Example:
        >>> reuploading_circuit(4, encoding="amplitude", ansatz="strongly", layers=2)
        FilterCircuit(qubits=2, inputs=4, weights=12, outputs=2)
    """
    num_inputs = check_count("num_inputs", num_inputs)
    layers, ansatz_reps = check_count("layers", layers), check_count("ansatz_reps", ansatz_reps, 0)
    encode = ENCODINGS[check_name("encoding", encoding, ENCODINGS)]
    trainable = ANSATZE[check_name("ansatz", ansatz, ANSATZE)]
    if not math.isfinite(scale + threshold):
        raise InputError(f"scale and threshold must be finite, got {scale} and {threshold}.")
    pixel_maps: dict[str, PixelMap] = {
        "amplitude": Amplitudes(num_inputs),
        "threshold": Threshold(num_inputs, threshold),
    }
    pixel_map = pixel_maps.get(encoding)
    check_gates(num_inputs)
    inputs = ParameterVector("x", pixel_map.num_values if pixel_map else num_inputs)
    upload = encode(inputs, scale)
    count = layers * ansatz_reps * upload.num_qubits * len(trainable.rotations)
    cnots = layers * ansatz_reps * (upload.num_qubits - 1)  # at least
    check_gates(layers * len(upload) + count + cnots)
    check_angle_table(layers * len(inputs) + count, len(inputs) + count)
    weights = ParameterVector("w", count)
    circuit, unused = upload.copy_empty_like(), iter(weights)
    for layer in range(layers):
        circuit.compose(upload, inplace=True)
        for rep in range(ansatz_reps):
            trainable.append_layer(circuit, unused, layer * ansatz_reps + rep)
    return FilterCircuit(circuit, inputs, weights, pixel_map=pixel_map)
