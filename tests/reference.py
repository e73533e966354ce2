"""Slow, plain implementations to check the fast ones against, and random circuits to do it on."""

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import SparsePauliOp, Statevector

from qiskit_qccnn import FilterCircuit, QuantumLinear

STANDARD_GATES = {
    name: gate
    for name, gate in get_standard_gate_name_mapping().items()
    if name not in ("measure", "reset", "delay")
}
COMMON_GATES = "rx ry rz h s x sx cx cx cz crx cry crz cp rzz rxx".split()


def statevector_outputs(circuit, window, weights):
    """One window through Qiskit's ``Statevector``."""
    if circuit.pixel_map is not None:
        window = circuit.pixel_map(torch.tensor(window)[None, :, None]).flatten().tolist()
    values = dict(
        zip(circuit.input_params + circuit.weight_params, [*window, *weights], strict=True)
    )
    state = Statevector(circuit.circuit.assign_parameters(values, strict=False))
    if circuit.probabilities:
        return state.probabilities(circuit.probabilities)
    return np.array([state.expectation_value(o).real for o in circuit.observables])


def linear_outputs(circuit, windows, weights):
    """What ``QuantumLinear`` should give for ``windows (B, K)`` and ``weights (F, P)``."""
    return np.array(
        [np.concatenate([statevector_outputs(circuit, x, w) for w in weights]) for x in windows]
    )


def directional_derivative(function, point, direction, step=1e-5):
    """The slope of ``function`` along ``direction``, by central differences."""
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def random_angle(rng, x, w):
    """An angle of one of the kinds that users write."""
    a, b = (x[i] for i in rng.integers(len(x), size=2))
    u, v = (w[i] for i in rng.integers(len(w), size=2))
    kinds = [a, a, u, u, u, 1.3 * a, a * b, u * a + v, u - 0.5 * v, a + u, u * v, (a - u).sin()]
    kinds += [rng.uniform(-3, 3), np.pi / 2 * int(rng.integers(-2, 3))]
    return kinds[rng.integers(len(kinds))]


def random_observable(rng, num_qubits, letters):
    labels = ["".join(rng.choice(list(letters), num_qubits)) for _ in range(rng.integers(1, 4))]
    return SparsePauliOp(labels, rng.uniform(-1, 1, len(labels)))


def random_filter(rng, num_qubits, num_gates, *, names=None, angle=random_angle):
    """A filter of 3 inputs and 4 weights. Some of its qubits and parameters may be idle."""
    x, w = ParameterVector("x", 3), ParameterVector("w", 4)
    names = names or (COMMON_GATES if rng.random() < 0.5 else list(STANDARD_GATES))
    gates = [STANDARD_GATES[n] for n in names if STANDARD_GATES[n].num_qubits <= num_qubits]
    circuit = QuantumCircuit(num_qubits)
    for qubit in range(num_qubits):
        if rng.random() < 0.7:
            circuit.ry(angle(rng, x, w), qubit)
    for index in rng.integers(len(gates), size=num_gates):
        gate = gates[index]
        operation = gate.base_class(*(angle(rng, x, w) for _ in gate.params))
        circuit.append(operation, rng.permutation(num_qubits)[: gate.num_qubits].tolist())
    letters = rng.choice(["", "IZ", "IXYZ", "IIIXYZ"])
    observables = (
        [random_observable(rng, num_qubits, letters) for _ in range(2)] if letters else None
    )
    return FilterCircuit(circuit, x, w, observables)


def check_against_statevector(function, circuit, rng, *, windows=2, filters=2):
    """Compare ``function(x (B, K), w (F, P))`` and its gradients with the slow way."""
    x = rng.normal(size=(windows, circuit.num_inputs))
    w = rng.normal(size=(filters, circuit.num_weights))
    leaves = [torch.tensor(each, requires_grad=True) for each in (x, w)]
    values = function(*leaves)
    # Only the first windows are followed up, which keeps large batches quick.
    x, shown = x[:3], values[:3]
    np.testing.assert_allclose(shown.detach(), linear_outputs(circuit, x, w), atol=1e-10)
    slope = rng.normal(size=shown.shape)
    of_x, of_w = torch.autograd.grad(shown, leaves, torch.tensor(slope), materialize_grads=True)
    for gradient, point, outputs in [
        (of_x[:3], x, lambda p: linear_outputs(circuit, p, w)),
        (of_w, w, lambda p: linear_outputs(circuit, x, p)),
    ]:
        direction = rng.normal(size=point.shape)
        expected = (directional_derivative(outputs, point, direction) * slope).sum()
        np.testing.assert_allclose((gradient.numpy() * direction).sum(), expected, atol=1e-6)


def through_layer(circuit, backend, filters=2):
    """``QuantumLinear`` as a function of its input and its weights."""
    layer = QuantumLinear(
        circuit.num_inputs, filters * circuit.num_outputs, circuit=circuit, backend=backend
    )
    return lambda x, w: torch.func.functional_call(layer, {"weight": w}, x)
