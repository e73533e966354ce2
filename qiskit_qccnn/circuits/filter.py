"""The definition of a quantum filter."""

import numbers
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.deferral import defer_measurements
from qiskit_qccnn.circuits.expressions import read_expressions
from qiskit_qccnn.circuits.limits import check_angle_table
from qiskit_qccnn.circuits.lowering import Gate, lower_timed
from qiskit_qccnn.circuits.measurements import Measurement, distribution_of, split_measurements
from qiskit_qccnn.circuits.outputs import (
    Observable,
    read_observables,
    read_qubits,
    turned_qubits,
    widened,
)
from qiskit_qccnn.circuits.pixel_maps import PixelMap, built_in_name, check_pixel_map, sample_values
from qiskit_qccnn.circuits.raw_features import RAW_FEATURES, as_amplitude_encoding


class FilterCircuit:
    """A parameterised circuit, the role of each parameter, and what is measured.

    The filter maps a window ``x`` and weights ``w`` to ``⟨0|U(x, w)† O U(x, w)|0⟩`` for each
    observable ``O``. Parameters are bound in the order given here; their names play no part.

    Args:
        circuit: The circuit. It is copied. One that measures, resets, branches or loops is made
            unitary with added qubits, and each output is its mean over the measured results.
        input_params: The parameters that take a window's pixels.
        weight_params: The parameters that are trained.
        observables: Hermitian sums of Paulis, one for each output. The default is Z on each qubit,
            in order; for a transpiled circuit, on each qubit of the original.
        probabilities: In place of observables, the qubits whose outcomes' probabilities are the
            outputs, as in ``Statevector.probabilities``: the first gives an index's lowest bit.
        pixel_map: A step from pixels to ``input_params``, as threshold and amplitude encoding
            use. See ``PixelMap``.

    Raises:
        InputError: If the circuit is too large or holds an instruction that cannot be expressed, a
            gate's definition is only approximate, a parameter has no role or two, or an observable
            is not Hermitian or does not fit the circuit.

    Example:
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> x, w = Parameter("x"), Parameter("w")
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.ry(x, 0), circuit.crx(w, 0, 1)
        >>> FilterCircuit(circuit, [x], [w])
        FilterCircuit(qubits=2, inputs=1, weights=1, outputs=2)
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        input_params: Iterable[Parameter],
        weight_params: Iterable[Parameter],
        observables: Iterable[Observable] | Observable | None = None,
        *,
        probabilities: Iterable[int] | None = None,
        pixel_map: PixelMap | None = None,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        if not circuit.num_qubits:
            raise InputError("circuit must have at least one qubit.")
        if observables is not None and probabilities is not None:
            raise InputError("Give either observables or probabilities, not both.")
        self._given = circuit = circuit.copy()
        inputs = _read_parameters("input_params", input_params)
        self.weight_params = _read_parameters("weight_params", weight_params)
        _check_roles(circuit, inputs + self.weight_params)
        if RAW_FEATURES in circuit.count_ops():
            circuit, inputs, pixel_map = as_amplitude_encoding(circuit, inputs, pixel_map)
        if pixel_map is not None:
            check_pixel_map(pixel_map, len(inputs))
        self.input_params, self.pixel_map = inputs, pixel_map
        self.probabilities = None if probabilities is None else read_qubits(probabilities, circuit)
        operators = () if self.probabilities else read_observables(observables, circuit)
        _check_final_measurements(circuit, turned_qubits(operators))
        self._written, self._operators = circuit, operators
        self._circuit = defer_measurements(circuit, turned_qubits(operators)).circuit
        self.observables = tuple(widened(each, self.num_qubits) for each in operators)
        self.timed_gates, self.expressions = lower_timed(self._circuit)
        self.gates = [gate for gate in self.timed_gates if not gate.is_pause]
        _check_delays(self.timed_gates)
        check_angle_table(len(self.expressions), len(self.input_params) + self.num_weights)
        sums = read_expressions(self.expressions, self.input_params, self.weight_params)
        self.angles = AngleMap(sums, len(self.input_params), self.num_weights, pixel_map)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(
                f"A filter's {name} cannot be changed, because its layers have planned for it. "
                f"Make a new FilterCircuit."
            )
        super().__setattr__(name, value)

    @property
    def circuit(self) -> QuantumCircuit:
        """The unitary circuit that is run. It is a copy, so changing it leaves the filter alone."""
        return self._circuit.copy()

    def runs(self, circuit: QuantumCircuit) -> bool:
        """Whether the filter was made from a circuit equal to this one."""
        return self._given == circuit

    def rewritten(self, change: Callable[[QuantumCircuit], QuantumCircuit]) -> FilterCircuit:
        """The filter with other gates. ``change`` gets the circuit before it was made unitary."""
        return FilterCircuit(
            change(self._written.copy()),
            self.input_params,
            self.weight_params,
            self._operators or None,
            probabilities=self.probabilities,
            pixel_map=self.pixel_map,
        )

    @property
    def num_qubits(self) -> int:
        """The width of the circuit, with any qubits that were added to make it unitary."""
        return self._circuit.num_qubits

    @property
    def num_inputs(self) -> int:
        """How many pixels a window has."""
        return len(self.input_params) if self.pixel_map is None else self.pixel_map.num_pixels

    @property
    def num_weights(self) -> int:
        """How many weights one filter has."""
        return len(self.weight_params)

    @property
    def num_outputs(self) -> int:
        """How many channels one filter gives."""
        return 2 ** len(self.probabilities) if self.probabilities else len(self.observables)

    @cached_property
    def measurements(self) -> list[Measurement]:
        """What has to be run for one window."""
        if self.probabilities:
            return [distribution_of(self.timed_gates, self.probabilities)]
        return split_measurements(self.timed_gates, self.observables)

    @cached_property
    def bounds(self) -> np.ndarray:
        """``(2, outputs)``; limits that no output can pass, from below and from above."""
        bounds = np.zeros((2, self.num_outputs))
        if self.probabilities:
            bounds[1] = 1
            return bounds
        for measurement in self.measurements:
            constant = ~measurement.strings.any(1)
            centre = measurement.coefficients[:, constant].sum(1)
            radius = np.abs(measurement.coefficients[:, ~constant]).sum(1)
            bounds += centre - radius, centre + radius
        return bounds

    def __repr__(self) -> str:
        return (
            f"FilterCircuit(qubits={self.num_qubits}, inputs={self.num_inputs}, "
            f"weights={self.num_weights}, outputs={self.num_outputs})"
        )


def check_filter(circuit: object) -> None:
    """Refuse what is no filter, and say how to get one."""
    if not isinstance(circuit, FilterCircuit):
        raise TypeError(
            f"circuit must be a FilterCircuit, got {type(circuit).__name__}. A layer's is "
            f"layer.circuit. Wrap a QuantumCircuit as FilterCircuit(circuit, input_params, "
            f"weight_params). A QNN goes through circuits.from_qnn, and a QNode through "
            f"circuits.from_pennylane."
        )


def spelling(circuit: FilterCircuit) -> tuple:
    """All that defines a filter without noise, in values whose ``repr`` is the same everywhere."""
    angles = circuit.expressions
    gates = [
        (gate.name, qubits, gate.to_matrix().tobytes() if at is None else str(angles[at]))
        for gate, qubits, at in circuit.gates
    ]
    roles = [p.name for p in circuit.input_params + circuit.weight_params]
    outputs = circuit.probabilities or [each.to_list() for each in circuit.observables]
    step = circuit.pixel_map
    if step is None or built_in_name(step):
        return gates, roles, outputs, step
    # A user's class can change its code and keep its name, so its values are spelt out too.
    settings = step.settings() if hasattr(step, "settings") else None
    values = (sample_values(step).round(6) + 0.0).tolist()  # adding zero takes the sign off -0.0
    return gates, roles, outputs, (type(step).__name__, settings, values)


def pause_spelling(circuit: FilterCircuit) -> list[tuple]:
    """What defines a filter under noise besides its ``spelling``. It is empty for most filters."""
    return [
        (number, place, pause.name, pause.qubits, str(pause.operation.params))
        for number, measurement in enumerate(circuit.measurements)
        for place, pause in measurement.pauses
    ]


def _check_delays(gates: list[Gate]) -> None:
    for operation, _, _ in gates:
        if operation.name == "delay" and not isinstance(operation.duration, numbers.Real):
            raise InputError(
                f"A delay's duration must be a number, not a parameter or a stretch; "
                f"got {operation.duration}."
            )


def _check_final_measurements(circuit: QuantumCircuit, turned: set[int]) -> None:
    """A circuit that was written for a sampler ends by measuring, which erases X and Y."""
    ending = circuit.data[-circuit.num_qubits :]
    measured = {each.qubits[0] for each in ending if each.name == "measure"}
    if turned and len(measured) == circuit.num_qubits:
        raise InputError(
            "The circuit ends by measuring every qubit, after which any term with an X or a Y is "
            "always 0. Drop those measurements with remove_final_measurements()."
        )


def _read_parameters(name: str, listed: Iterable[Parameter]) -> tuple[Parameter, ...]:
    if isinstance(listed, set | frozenset):
        raise TypeError(f"{name} is a set, but its order matters. Give a list.")
    if not isinstance(listed, Iterable):
        raise TypeError(
            f"{name} must be a list of parameters or a ParameterVector, got "
            f"{type(listed).__name__}. For none, give []."
        )
    parameters = tuple(listed)
    for parameter in parameters:
        if not isinstance(parameter, Parameter):
            raise TypeError(f"{name} must hold Parameter objects, got {parameter!r}.")
    return parameters


def _check_roles(circuit: QuantumCircuit, listed: tuple[Parameter, ...]) -> None:
    counts = Counter(listed)
    if repeated := [p.name for p, count in counts.items() if count > 1]:
        raise InputError(
            f"Each parameter must be listed once in input_params or weight_params, "
            f"but these are listed twice: {', '.join(repeated)}."
        )
    if unlisted := [p.name for p in circuit.parameters if p not in counts]:
        raise InputError(
            f"These parameters of the circuit are in neither input_params nor weight_params: "
            f"{', '.join(unlisted)}. List them there, or fix them with assign_parameters()."
        )
