"""Ways to write a window into qubits. A built-in one is its gates, and a line in ``ENCODINGS``."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import RXGate, RYGate, RZGate

from qiskit_qccnn._checks import InputError, check_count, check_name, is_finite_number
from qiskit_qccnn.circuits.limits import check_angle_table, check_gates
from qiskit_qccnn.circuits.pixel_maps import Amplitudes, PixelMap, Threshold


def _qubit_per_pixel(num_pixels: int) -> int:
    return num_pixels


@dataclass(frozen=True)
class Encoding:
    """All that there is to know about one way to write a window into qubits.

    Args:
        gates: From the circuit's inputs and ``scale`` to the circuit that uploads one window.
        num_qubits: From the number of pixels to that circuit's width. The default is a qubit each.
        pixel_map: From the number of pixels to a ``PixelMap``, if the inputs are not the pixels.
        reads_scale: Whether ``scale`` changes the gates. If not, a job that sets it is refused.
        reads_threshold: Whether ``pixel_map`` takes ``threshold`` as a second argument.

    Example:
        >>> def two_to_a_qubit(inputs, scale):
        ...     circuit = QuantumCircuit(len(inputs) // 2)
        ...     for qubit in range(circuit.num_qubits):
        ...         circuit.ry(scale * inputs[2 * qubit], qubit)
        ...         circuit.rz(scale * inputs[2 * qubit + 1], qubit)
        ...     return circuit
        >>> dense = Encoding(two_to_a_qubit, num_qubits=lambda pixels: pixels // 2)
        >>> from qiskit_qccnn import reuploading_circuit
        >>> reuploading_circuit(4, encoding=dense)
        FilterCircuit(qubits=2, inputs=4, weights=2, outputs=2)
    """

    gates: Callable[[Sequence[Parameter], float], QuantumCircuit]
    _: KW_ONLY
    num_qubits: Callable[[int], int] = _qubit_per_pixel
    pixel_map: Callable[..., PixelMap] | None = None
    reads_scale: bool = True
    reads_threshold: bool = False

    def __post_init__(self) -> None:
        if not callable(self.gates):
            raise TypeError(
                f"An Encoding takes a function from (inputs, scale) to a circuit, got "
                f"{type(self.gates).__name__}. For a finished circuit, use FilterCircuit."
            )
        if not callable(self.num_qubits):
            raise TypeError(
                f"num_qubits must be a function of the number of pixels, as in "
                f"lambda pixels: pixels // 2; got {self.num_qubits!r}."
            )

    @property
    def has_qubit_per_pixel(self) -> bool:
        """Whether it takes the default number of qubits."""
        return self.num_qubits is _qubit_per_pixel


def encode(
    encoding: str | Encoding, num_pixels: int, scale: float, threshold: float
) -> tuple[QuantumCircuit, ParameterVector, PixelMap | None]:
    """The circuit that uploads one window, its inputs, and the step from the pixels to those."""
    if isinstance(encoding, str):
        encoding = ENCODINGS[check_name("encoding", encoding, ENCODINGS)]
    elif not isinstance(encoding, Encoding):
        raise TypeError(
            f"encoding must be a name or an Encoding, got {type(encoding).__name__}. Wrap a "
            f"function of (inputs, scale) as Encoding(function). For a finished circuit, use "
            f"FilterCircuit."
        )
    check_gates(check_count("num_inputs", num_pixels))
    for name, value in ("scale", scale), ("threshold", threshold):
        if not is_finite_number(value):
            raise InputError(f"`{name}` must be finite, and one plain number; got {value!r}.")
    pixel_map = None
    if encoding.pixel_map:
        arguments = (num_pixels, threshold) if encoding.reads_threshold else (num_pixels,)
        pixel_map = encoding.pixel_map(*arguments)
    inputs = ParameterVector("x", pixel_map.num_values if pixel_map else num_pixels)
    upload, width = encoding.gates(inputs, scale), encoding.num_qubits(num_pixels)
    if not isinstance(upload, QuantumCircuit):
        raise InputError(f"An encoding must give a QuantumCircuit, got {type(upload).__name__}.")
    if upload.num_qubits != width:
        raise InputError(
            f"The encoding should take {width} qubits for {num_pixels} pixels, but its circuit has "
            f"{upload.num_qubits}. Say how many it takes with Encoding(gates, num_qubits=...)."
        )
    if unused := [x.index for x in inputs if not upload.has_parameter(x)]:
        raise InputError(
            f"The encoding's gates leave out inputs[{unused[0]}] of the {len(inputs)} that they "
            f"are given, so the filter would be blind to it. Use every input, or drop pixels on "
            f"purpose with a pixel map."
        )
    return upload.copy(), inputs, pixel_map


def angle_encoding(inputs: Sequence[Parameter], scale: float, *, gate: type) -> QuantumCircuit:
    """Turn qubit ``i`` by ``scale * inputs[i]`` with the one-qubit rotation ``gate``."""
    circuit = QuantumCircuit(len(inputs))
    for qubit, x in enumerate(inputs):
        circuit.append(gate(scale * x), [qubit])
    return circuit


def higher_order_encoding(inputs: Sequence[Parameter], scale: float) -> QuantumCircuit:
    """H and ``RZ(scale * x_i)`` on each qubit, then ``RZZ(scale * x_i * x_j)`` on each pair."""
    terms = len(inputs) * (len(inputs) + 1) // 2  # the pixels, and the product of each pair
    check_angle_table(terms, terms)
    circuit = QuantumCircuit(len(inputs))
    circuit.h(circuit.qubits)
    circuit.compose(angle_encoding(inputs, scale, gate=RZGate), inplace=True)
    for i, j in itertools.combinations(range(len(inputs)), 2):
        circuit.rzz(scale * inputs[i] * inputs[j], i, j)
    return circuit


def amplitude_encoding(angles: Sequence[Parameter], scale: float) -> QuantumCircuit:
    """The gates of Möttönen's state preparation, for the angles that ``Amplitudes`` computes.

    Qubit 0 holds the most significant bit of a pixel's index. ``scale`` has no effect, because the
    window is normalised.
    """
    circuit = QuantumCircuit((len(angles) // 2).bit_length())
    remaining = iter(angles)
    for gate, target in itertools.product([RYGate, RZGate], range(circuit.num_qubits)):
        for step in range(1, 2**target + 1):
            circuit.append(gate(next(remaining)), [target])
            if target:
                # The control is the bit that changes at this step of a cyclic Gray code.
                lowest_set_bit = (step & -step).bit_length()
                circuit.cx(max(target - lowest_set_bit, 0), target)
    return circuit


ENCODINGS = {
    "rx": Encoding(partial(angle_encoding, gate=RXGate)),
    "ry": Encoding(partial(angle_encoding, gate=RYGate)),
    "higher_order": Encoding(higher_order_encoding),
    "amplitude": Encoding(
        amplitude_encoding,
        num_qubits=lambda num_pixels: Amplitudes(num_pixels).num_qubits,
        pixel_map=Amplitudes,
        reads_scale=False,
    ),
    "threshold": Encoding(
        lambda bits, _: angle_encoding(bits, math.pi, gate=RXGate),  # flips where a bit is 1
        pixel_map=Threshold,
        reads_scale=False,
        reads_threshold=True,
    ),
}
