"""A filter from a PennyLane ``QNode``, whose function is called with Qiskit's parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector, QuantumCircuit
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import SparsePauliOp

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits.encodings import amplitude_encoding
from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.pixel_maps import Amplitudes

_QISKIT_NAMES = {
    "Identity": None,
    "Barrier": None,
    "Hadamard": "h",
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "PhaseShift": "p",
    "CNOT": "cx",
    "Toffoli": "ccx",
    "ControlledPhaseShift": "cp",
    "IsingXX": "rxx",
    "IsingYY": "ryy",
    "IsingZZ": "rzz",
} | {name: name.lower() for name in "S T SX RX RY RZ CZ CY CRX CRY CRZ SWAP".split()}
"""PennyLane's gates that Qiskit has too. Any other is replaced by its decomposition."""


def from_pennylane(
    qnode: Callable, num_inputs: int, weight_shapes: Mapping[str, int | Sequence[int]]
) -> FilterCircuit:
    """The filter that gives what ``qnode(inputs, **weights)`` gives for one window.

    The ``QNode``'s device is never run. Its wires become qubits in order of their numbers, or of
    their first use if they have names.

    Args:
        qnode: A ``QNode``, or its plain function. It returns ``expval``s, or one ``probs``.
        num_inputs: The pixels in a window, which are its first argument.
        weight_shapes: The shape of each further argument, as for ``qml.qnn.TorchLayer``. The
            filter's weights are those arrays, flattened, in this order.

    Raises:
        InputError: If it does with its arguments what gate angles cannot express.
    """
    inputs = ParameterVector("x", check_count("num_inputs", num_inputs))
    _refuse_transforms(qnode)
    if not isinstance(weight_shapes, Mapping):
        raise TypeError(
            f"weight_shapes must name each argument's shape, as in {{'weights': (2, 4)}}; got "
            f"{weight_shapes!r}."
        )
    # As in TorchLayer, a shape of 1 stands for a single number.
    shapes = {name: () if own == 1 else np.empty(own).shape for name, own in weight_shapes.items()}
    weights = ParameterVector("w", sum(map(math.prod, shapes.values())))
    unused = iter(weights)
    arrays = {
        name: np.fromiter(unused, object, math.prod(shape)).reshape(shape)[()]
        for name, shape in shapes.items()
    }

    def record(window: np.ndarray) -> Any:
        return _record(getattr(qnode, "func", qnode), window, arrays)

    # An embedding of amplitudes needs numbers, so it is looked for with two windows of those.
    windows = np.random.default_rng(0).uniform(0.1, 1, (2, num_inputs))
    windows /= np.linalg.norm(windows, axis=1, keepdims=True)
    tapes = [record(window) for window in windows]
    pixel_map = None
    if any(each.name == "AmplitudeEmbedding" for each in tapes[0].operations):
        pixel_map = Amplitudes(num_inputs)
        inputs = ParameterVector("x", pixel_map.num_values)
        first, second = (_embedded(*pair, inputs) for pair in zip(tapes, windows, strict=True))
        if first != second:
            raise InputError(_ONLY_AMPLITUDES)
        tape, circuit = tapes[0], first
    else:
        tape = record(np.fromiter(inputs, object))
        some_weights = dict(zip(weights, np.linspace(0.1, 0.9, len(weights)), strict=True))
        for window in *windows, np.zeros(num_inputs), np.ones(num_inputs):
            values = some_weights | dict(zip(inputs, window, strict=True))
            with np.errstate(all="ignore"):  # An angle such as log(x) has no value at zero.
                _refuse_branching(tape, record(window), values)
        circuit = _write(tape.operations, _qubits(tape))
    return FilterCircuit(circuit, inputs, weights, **_outputs(tape), pixel_map=pixel_map)


_ONLY_AMPLITUDES = (
    "The QNode's 'AmplitudeEmbedding' must come first, and take the window itself on as few wires "
    "as hold it, and no other gate may use the window. For anything else, write the circuit in "
    "Qiskit with a pixel_map of your own."
)


def _refuse_transforms(qnode: Callable) -> None:
    """A transform can change the outputs, as one that adds noise does, and it needs numbers."""
    if names := [each.tape_transform.__name__ for each in getattr(qnode, "compile_pipeline", ())]:
        raise InputError(
            f"The QNode has the transform '{names[0]}', which cannot be followed. If that leaves "
            f"its outputs as they are, give qnode.func. For noise, give the back end a calibration."
        )


def _refuse_branching(symbolic: Any, numeric: Any, values: dict[Parameter, float]) -> None:
    """A test such as ``x == 0`` gives a symbol one answer, where pixels could get either."""
    gates = [[(op.name, set(op.wires)) for op in tape.operations] for tape in (symbolic, numeric)]
    ours, theirs = _angles(symbolic, values), _angles(numeric, values)
    is_same = gates[0] == gates[1] and ours.shape == theirs.shape
    if not is_same or (np.abs(ours - theirs) > 1e-5).any():
        raise InputError(
            "The QNode chooses its gates or their angles by a test of the pixels. Use a pixel_map "
            "such as circuits.Threshold in Qiskit, or make the test in a layer before."
        )


def _angles(tape: Any, values: dict[Parameter, float]) -> np.ndarray:
    """All numbers in a tape's gates at these values. One that is undefined there is NaN."""

    def number(entry: Any) -> complex:
        try:
            return entry.bind_all(values) if isinstance(entry, ParameterExpression) else entry
        except ZeroDivisionError, RuntimeError:
            return math.nan

    arrays = [np.ravel(array) for operation in tape.operations for array in operation.data]
    numbers = np.array([number(entry) for array in arrays for entry in array], dtype=complex)
    return np.where(np.isfinite(numbers), numbers, math.nan)


def _record(function: Callable, window: np.ndarray, weights: dict[str, np.ndarray]) -> Any:
    """The function's tape, with its mid-circuit measurements deferred."""
    import pennylane as qml

    try:
        tape = qml.tape.make_qscript(function)(window, **weights)
        if any(getattr(each, "postselect", None) is not None for each in tape.operations):
            raise ValueError("postselection cannot be expressed")
        (tape,), _ = qml.defer_measurements(tape)
    except Exception as error:  # a user's code can raise anything
        shapes = {name: np.shape(array) for name, array in weights.items()}
        raise InputError(
            f"The QNode cannot be called with symbols for its arguments: {type(error).__name__}: "
            f"{str(error).rstrip('.')}. It got one window of shape {window.shape}, and weights of "
            f"the shapes {shapes}: check num_inputs and weight_shapes. Use only indexing, "
            f"arithmetic and NumPy's elementwise functions on them, and move any other step to a "
            f"layer before the quantum one."
        ) from error
    return tape


def _qubits(tape: Any) -> dict[Any, int]:
    """The qubit of each wire."""
    wires = list(tape.wires)
    if all(isinstance(wire, int | np.integer) for wire in wires):
        wires.sort()
    return {wire: qubit for qubit, wire in enumerate(wires)}


def _embedded(tape: Any, window: np.ndarray, angles: ParameterVector) -> QuantumCircuit:
    """The circuit of a tape that begins by embedding this window as amplitudes."""
    (first, *rest), qubits = tape.operations, _qubits(tape)
    upload = amplitude_encoding(angles, 1)
    expected = np.pad(window / np.linalg.norm(window), (0, 2**upload.num_qubits - len(window)))
    fits = first.name == "AmplitudeEmbedding" and np.shape(first.data[0]) == expected.shape
    if not fits or not np.allclose(first.data[0], expected):
        raise InputError(_ONLY_AMPLITUDES)
    return _write(rest, qubits).compose(upload, [qubits[w] for w in first.wires], front=True)


def _write(operations: Sequence[Any], qubits: Mapping[Any, int]) -> QuantumCircuit:
    circuit = QuantumCircuit(len(qubits))
    for operation in operations:
        _append(circuit, operation, qubits)
    return circuit


def _append(circuit: QuantumCircuit, operation: Any, qubits: Mapping[Any, int]) -> None:
    import pennylane as qml

    own = [qubits[wire] for wire in operation.wires]
    if operation.name == "GlobalPhase":  # it matters under a control
        circuit.global_phase -= _angle(operation, operation.data[0])
    elif operation.name in _QISKIT_NAMES:
        if name := _QISKIT_NAMES[operation.name]:
            kind = get_standard_gate_name_mapping()[name].base_class
            circuit.append(kind(*(_angle(operation, each) for each in operation.data)), own)
    elif operation.name == "QubitUnitary":
        circuit.append(UnitaryGate(operation.matrix()), own[::-1])
    elif isinstance(operation, qml.ops.Controlled):
        base = _write([operation.base], {w: k for k, w in enumerate(operation.target_wires)})
        state = sum(bool(value) << k for k, value in enumerate(operation.control_values))
        controls = len(operation.control_wires)
        circuit.append(base.to_gate().control(controls, ctrl_state=state, annotated=False), own)
    else:
        try:
            parts = operation.decomposition()
        except Exception as error:  # PennyLane has many exceptions for what needs numbers
            raise InputError(
                f"The QNode's '{operation.name}' cannot be written in standard gates. Put "
                f"rotations and CNOTs in its place, or for noise, give the back end a calibration."
            ) from error
        for part in parts:
            _append(circuit, part, qubits)


def _angle(operation: Any, value: Any) -> ParameterExpression | float:
    if np.ndim(value):
        raise InputError(f"The QNode's '{operation.name}' must get one angle for one window.")
    value = np.asarray(value).item()
    return value if isinstance(value, ParameterExpression) else float(value)


def _outputs(tape: Any) -> dict[str, Any]:
    """The ``probabilities`` or the ``observables`` of the filter."""
    import pennylane as qml

    qubits, observables = _qubits(tape), []
    for measured in tape.measurements:
        is_plain = measured.obs is None and measured.mv is None
        is_probs = isinstance(measured, qml.measurements.ProbabilityMP) and is_plain
        if is_probs and measured.wires and len(tape.measurements) == 1:
            # PennyLane's first wire is the highest bit of an index, and Qiskit's the lowest.
            return {"probabilities": [qubits[wire] for wire in measured.wires][::-1]}
        if not isinstance(measured, qml.measurements.ExpectationMP) or measured.obs is None:
            raise InputError(
                f"The QNode returns '{measured}'. It must return expval() of observables, or one "
                f"probs() that lists its wires."
            )
        observable = measured.obs
        if any(np.asarray(each).dtype == object for each in observable.data):
            raise InputError(
                f"The QNode's observable '{observable.name}' has weights. Measure its terms, and "
                f"weigh them in a Linear layer."
            )
        sentence = observable.pauli_rep or qml.pauli_decompose(
            qml.matrix(observable), wire_order=observable.wires, pauli=True
        )
        terms = [
            ("".join(word.values()), [qubits[wire] for wire in word], coefficient)
            for word, coefficient in sentence.items()
        ]
        observables.append(SparsePauliOp.from_sparse_list(terms, len(qubits)))
    return {"observables": observables}
