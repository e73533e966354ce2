"""A whole classifier in one circuit, after Cong et al. 2019."""

import itertools
import math

from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparseObservable

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits.encodings import Encoding, encode
from qiskit_qccnn.circuits.filter import FilterCircuit

_STAGE_WEIGHTS = 8
"""The weights of one convolution and one pooling."""


def qcnn_circuit(
    num_inputs: int,
    *,
    classes: int = 2,
    encoding: str | Encoding = "amplitude",
    scale: float = math.pi / 4,
    threshold: float = 0.0,
) -> FilterCircuit:
    """An encoding, then convolution and pooling in turn until the qubits left can name a class.

    A convolution applies one real two-qubit gate of six weights to all neighbours. Pooling turns a
    qubit by one of two weights, as its neighbour is 0 or 1, and drops that neighbour. A last
    convolution follows. Output ``k`` is the probability that the qubits left spell ``k``.
    ``encoding``, ``scale`` and ``threshold`` are as in ``reuploading_circuit``.

    Example:
        >>> qcnn_circuit(64)
        FilterCircuit(qubits=6, inputs=64, weights=25, outputs=2)
    """
    circuit, inputs, pixel_map = encode(encoding, num_inputs, scale, threshold)
    alive = list(range(circuit.num_qubits))
    needed = (check_count("classes", classes, 2) - 1).bit_length()
    if len(alive) < needed:
        raise InputError(
            f"{classes} classes need {needed} qubits, but the encoding of {num_inputs} pixels "
            f"has {len(alive)}. Use larger images."
        )
    supply = ParameterVector("w", _STAGE_WEIGHTS * len(alive))
    unused = iter(supply)

    def convolve() -> None:
        angles = list(itertools.islice(unused, 6))
        neighbours = list(itertools.pairwise(alive))
        for pair in neighbours[::2] + neighbours[1::2]:
            for step, angle in enumerate(angles):
                circuit.ry(angle, pair[step % 2])
                if step in (1, 3):
                    circuit.cx(*pair)

    while len(alive) > needed:
        convolve()
        always, if_one = next(unused), next(unused)
        pairs = list(zip(alive[::2], alive[1::2], strict=False))
        for source, sink in pairs[: len(alive) - needed]:
            circuit.ry(always, sink)
            circuit.cry(if_one, source, sink)
            alive.remove(source)
    if needed > 1:
        convolve()
    else:
        circuit.ry(next(unused), alive)
    outcomes = [
        SparseObservable.from_sparse_list([(f"{k:0{needed}b}", alive, 1)], circuit.num_qubits)
        for k in range(classes)
    ]
    weights = [weight for weight in supply if circuit.has_parameter(weight)]
    return FilterCircuit(circuit, inputs, weights, outcomes, pixel_map=pixel_map)
