"""The papers' filters: an encoding and an ansatz in turn."""

import math
import uuid

from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn.circuits.ansatze import ANSATZE, Ansatz
from qiskit_qccnn.circuits.encodings import Encoding, encode
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.limits import check_angle_table, check_gates


def reuploading_circuit(
    num_inputs: int,
    *,
    encoding: str | Encoding = "rx",
    ansatz: str | Ansatz = "basic",
    layers: int = 1,
    ansatz_reps: int = 1,
    scale: float = math.pi / 4,
    threshold: float = 0.0,
) -> FilterCircuit:
    """A filter that uploads its window ``layers`` times, with trainable gates after each upload.

    Its outputs are ⟨Z⟩ of each qubit. Its weights run layer by layer, then qubit by qubit.

    Args:
        num_inputs: The pixels in a window. Each takes a qubit, except in amplitude encoding.
        encoding: ``"rx"``, ``"ry"``, ``"higher_order"``, ``"amplitude"``, ``"threshold"``, or an
            ``Encoding`` of your own.
        ansatz: ``"basic"`` (RX) or ``"strongly"`` (RX, RY, RZ), each with a ring of CNOTs, or a
            function from the number of qubits and a layer's index to that layer's circuit.
        layers: How often the window is uploaded.
        ansatz_reps: How many ansatz layers follow each upload.
        scale: Radians for a pixel of 1. The default suits pixels in [-1, 1], not 0 to 255.
        threshold: The pixel value from which threshold encoding flips a qubit.

    Example:
        >>> reuploading_circuit(4, encoding="amplitude", ansatz="strongly", layers=2)
        FilterCircuit(qubits=2, inputs=4, weights=12, outputs=2)
    """
    layers, ansatz_reps = check_count("layers", layers), check_count("ansatz_reps", ansatz_reps, 0)
    if isinstance(ansatz, str):
        ansatz = ANSATZE[check_name("ansatz", ansatz, ANSATZE)]
    upload, inputs, pixel_map = encode(encoding, num_inputs, scale, threshold)
    gates, count, trainable = layers * len(upload), 0, []
    check_gates(gates)
    check_angle_table(layers * upload.num_parameters, len(inputs))
    for index in range(layers * ansatz_reps):
        trainable.append(layer := _ansatz_layer(ansatz, upload.num_qubits, index))
        gates, count = gates + len(layer), count + layer.num_parameters
        check_gates(gates)
        check_angle_table(count, count)
    weights = ParameterVector("w", count)
    circuit, unused = upload.copy_empty_like(), iter(weights)
    for index in range(layers):
        circuit.compose(upload, inplace=True)
        for layer in trainable[index * ansatz_reps : (index + 1) * ansatz_reps]:
            own = [next(unused) for _ in layer.parameters]
            circuit.compose(layer.assign_parameters(own), inplace=True)
    return FilterCircuit(circuit, inputs, weights, pixel_map=pixel_map)


def _ansatz_layer(ansatz: Ansatz, num_qubits: int, index: int) -> QuantumCircuit:
    try:
        layer = ansatz(num_qubits, index)
    except TypeError as error:  # Qiskit's own builders take the index for another argument.
        raise TypeError(
            f"ansatz must be a name, or a function of (num_qubits, index) such as "
            f"lambda n, index: real_amplitudes(n, reps=1). Calling it so failed: {error}"
        ) from error
    if not isinstance(layer, QuantumCircuit) or layer.num_qubits != num_qubits:
        raise InputError(f"An ansatz must give a QuantumCircuit of {num_qubits} qubits.")
    # The layer's parameters may have the weights' own names, which Qiskit would not let meet.
    return layer.assign_parameters(ParameterVector(f"v{uuid.uuid4().hex}", layer.num_parameters))
