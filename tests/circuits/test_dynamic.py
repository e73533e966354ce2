"""Circuits that measure, reset, branch or loop, and instructions that are more than gates."""

from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Instruction, ParameterVector
from qiskit.circuit.classical import expr
from qiskit.circuit.library import PermutationGate, real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector
from qiskit_aer import AerSimulator
from qiskit_machine_learning.circuit.library import raw_feature_vector
from reference import check_against_statevector, through_layer

from qiskit_qccnn import FilterCircuit, InputError, PatchScheduler, workflows
from qiskit_qccnn.circuits import without_entanglement
from qiskit_qccnn.circuits.filter import spelling
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.experiments.sources import load_circuit

X, W = ParameterVector("x", 3), ParameterVector("w", 3)
OBSERVABLES = [SparsePauliOp(label) for label in ("IIZ", "IXI", "YII", "ZZZ", "XYX")]


def outputs(circuit, x, w, backend="torch"):
    function = through_layer(circuit, backend, 1)
    return function(torch.tensor(x)[None], torch.tensor(w)[None])[0].numpy()


def begun():
    circuit = QuantumCircuit(3, 3)
    for qubit in range(3):
        circuit.u(X[qubit] + 1, W[qubit], 0.3, qubit)
    circuit.cx(0, 1)
    return circuit


def random_program(rng, depth, length):
    """Steps that both ``write`` and ``follow`` understand."""
    steps = []
    for _ in range(length):
        a, b, _ = rng.permutation(3).tolist()
        kind = rng.choice(["ry", "rzx", "h", "measure", "measure", "reset", *["if"] * 3 * depth])
        if kind == "if":
            blocks = [random_program(rng, depth - 1, count) for count in (2, rng.integers(2))]
            steps.append((kind, rng.integers(len(CONDITIONS)), blocks))
        else:
            steps.append((kind, a, b))
    return steps


CONDITIONS = [
    (lambda c: (c[0], 1), lambda bits: bits[0]),
    (lambda c: (c[1], 0), lambda bits: not bits[1]),
    (lambda c: (c, 2), lambda bits: bits == (0, 1, 0)),
    (lambda c: expr.bit_xor(c[0], c[2]), lambda bits: bits[0] != bits[2]),
    (lambda c: expr.logic_or(expr.logic_not(c[1]), c[0]), lambda bits: bits[0] or not bits[1]),
    (lambda c: expr.greater(expr.bit_not(c), 3), lambda bits: not bits[2]),
    (lambda c: expr.logic_and(c, expr.index(c, 1)), lambda bits: bits[1]),
]


def add_gate(circuit, kind, a, b, w):
    if kind == "ry":
        circuit.ry(w[b], a)
    elif kind == "rzx":
        circuit.rzx(w[a], a, b)
    else:
        circuit.h(a)


def write(circuit, steps):
    for kind, a, b in steps:
        if kind == "if":
            with circuit.if_test(CONDITIONS[a][0](circuit.cregs[0])) as otherwise:
                write(circuit, b[0])
            if b[1]:
                with otherwise:
                    write(circuit, b[1])
        elif kind == "measure":
            circuit.measure(a, b)
        elif kind == "reset":
            circuit.reset(a)
        else:
            add_gate(circuit, kind, a, b, W)


def follow(state, bits, steps, w):
    """The unnormalised final state of each sequence of results."""
    if not steps:
        return [state]
    (kind, a, b), *rest = steps
    if kind == "if":
        return follow(state, bits, b[0 if CONDITIONS[a][1](bits) else 1] + rest, w)
    if kind not in ("measure", "reset"):
        add_gate(gate := QuantumCircuit(3), kind, a, b, w)
        return follow(state.evolve(gate), bits, rest, w)
    ends = []
    for result in 0, 1:
        collapse = np.zeros((2, 2))
        collapse[result if kind == "measure" else 0, result] = 1
        after = (*bits[:b], result, *bits[b + 1 :]) if kind == "measure" else bits
        ends += follow(state.evolve(collapse, [a]), after, rest, w)
    return ends


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_against_every_sequence_of_results(seed):
    rng, circuit = np.random.default_rng(seed), begun()
    steps = [("measure", 0, 0), ("measure", 2, 1), *random_program(rng, 2, 3)]
    x, w = rng.normal(size=(2, 3))
    start = Statevector(circuit.assign_parameters({X: x, W: w}))
    write(circuit, steps)
    ends = follow(start, (0, 0, 0), steps, w)
    for observables in OBSERVABLES, OBSERVABLES[::3]:  # Z alone lets a qubit keep its result
        expected = [sum(end.expectation_value(o).real for end in ends) for o in observables]
        found = outputs(FilterCircuit(circuit, X, W, observables), x, w)
        np.testing.assert_allclose(found, expected, atol=1e-10)


def with_everything():
    circuit = begun()
    circuit.measure([0, 2], [0, 1])
    with circuit.switch(circuit.cregs[0]) as case:
        with case(0, 3):
            circuit.rx(W[0], 1)
        with case(1):
            circuit.reset(1)
        with case(case.DEFAULT):
            circuit.cry(X[0], 1, 0)
    with circuit.for_loop(range(1, 4)) as index:
        circuit.ry(index * W[1], 2)
        circuit.cx(2, 1)
    with circuit.if_test((1, 1)):
        circuit.rxx(W[2], 0, 1)
    return circuit


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
def test_against_aers_own_branching(backend, rng):
    circuit, (x, w), shots = with_everything(), rng.normal(size=(2, 3)), 10_000
    bound = circuit.assign_parameters({X: x, W: w})
    bound.save_density_matrix()
    aer = AerSimulator(method="statevector", seed_simulator=0)
    mixed = aer.run(transpile(bound, aer, optimization_level=0), shots=shots).result().data()
    expected = [mixed["density_matrix"].expectation_value(o).real for o in OBSERVABLES]
    own = FilterCircuit(circuit, X, W, OBSERVABLES)
    np.testing.assert_allclose(outputs(own, x, w, backend), expected, atol=4 / shots**0.5)
    check_against_statevector(through_layer(own, backend, 1), own, rng, windows=1, filters=1)


def test_a_qubit_that_is_left_alone_after_its_measurement_adds_none():
    circuit = begun()
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.ry(W[0], 1)
    circuit.measure([1, 2], [1, 2])
    assert FilterCircuit(circuit, X, W).num_qubits == 3
    assert FilterCircuit(circuit, X, W, "IIX").num_qubits == 4


def test_the_scheduler_takes_a_dynamic_circuit():
    circuit = QuantumCircuit(2, 1)
    circuit.ry(X[0], 0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x([0, 1])
    values = PatchScheduler().run([(circuit, ["IZ", "ZI"], [0.7])]).result()[0].data.evs
    np.testing.assert_allclose(values, [1, np.cos(0.7)])


@pytest.mark.parametrize("start", [random_statevector(8, seed=1), "+r1", 5])
def test_initialize_and_permutation(start, rng):
    circuit, (x, w) = QuantumCircuit(3, 3), rng.normal(size=(2, 3))
    circuit.initialize(start, [2, 0, 1])
    circuit.compose(begun(), inplace=True)
    circuit.append(PermutationGate([2, 0, 1]), [1, 0, 2])
    state = Statevector(circuit.assign_parameters({X: x, W: w}))
    own = FilterCircuit(circuit, X, W, OBSERVABLES)
    expected = [state.expectation_value(o).real for o in OBSERVABLES]
    np.testing.assert_allclose(outputs(own, x, w), expected, atol=1e-9)
    assert own.num_qubits == 3


@pytest.mark.parametrize("uploads", [1, 2])
def test_raw_feature_vector(uploads, rng):
    features, ansatz = raw_feature_vector(8), real_amplitudes(3, reps=1)
    once = features.compose(ansatz)
    circuit = once.compose(once) if uploads == 2 else once  # the second starts afresh
    own = FilterCircuit(circuit, features.parameters, ansatz.parameters, OBSERVABLES)
    x, w = rng.normal(size=8), rng.normal(size=6)
    state = Statevector(once.assign_parameters([*x, *w]))
    expected = [state.expectation_value(o).real for o in OBSERVABLES]
    np.testing.assert_allclose(outputs(own, x, w), expected, atol=1e-9)
    check_against_statevector(through_layer(own, "torch"), own, rng)
    with pytest.raises(InputError, match="must take all of input_params, in their order"):
        FilterCircuit(circuit, list(features.parameters)[::-1], ansatz.parameters)


QASM = """OPENQASM 3; include "stdgates.inc";
input float x0; input float x1; input float x2; input float x3; input float w;
qubit[2] q; bit c; bit[2] last;
ry(x0) q[0]; ry(x1) q[1];
c = measure q[0];
if (c) { rx(w) q[1]; }
reset q[0];
for int i in [1:2] { ry(x2) q[0]; crx(x3) q[0], q[1]; }
last = measure q;
"""


def test_dynamic_and_raw_filters_come_back_from_a_model_file():
    Path("dynamic.qasm").write_text(QASM)
    features, ansatz = raw_feature_vector(4), real_amplitudes(2)
    raw = FilterCircuit(features.compose(ansatz), features.parameters, ansatz.parameters)
    for circuit in load_circuit("dynamic.qasm"), raw:
        folder = workflows.run(circuit=circuit, epochs=1, train_size=20).folder
        assert spelling(load_model(folder).circuit) == spelling(circuit)
        assert (circuit.num_inputs, circuit.num_outputs) == (4, 2)


def while_loop(circuit):
    with circuit.while_loop((0, 1)):
        circuit.measure(0, 0)


def early_exit(circuit):
    with circuit.for_loop(range(2)):
        circuit.break_loop()


def long_loop(circuit):
    with circuit.for_loop(range(10**12)):
        circuit.x(0)


def shifted_condition(circuit):
    with circuit.if_test(expr.equal(expr.shift_left(circuit.cregs[0], 1), 2)):
        circuit.x(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (while_loop, "'while_loop'.*Use a for_loop"),
        (early_exit, "'break_loop'.*Use a for_loop"),
        (long_loop, "too large"),
        (shifted_condition, "'shift_left'.*comparisons"),
        (lambda c: c.add_var("flag", True), "'store'.*Measure into a bit"),
        (lambda c: c.append(Instruction("weak", 1, 1, []), [0], [0]), "'weak' has no definition"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(change, message):
    change(circuit := begun())
    with pytest.raises(InputError, match=message):
        FilterCircuit(circuit, X, W)


def test_the_unentangled_control_keeps_resets_and_conditions(rng):
    def program(entangled):
        circuit = QuantumCircuit(3, 3)
        circuit.ry(X[0], 0)
        circuit.measure(0, 0)
        with circuit.if_test((circuit.clbits[0], 1)):
            circuit.ry(W[0], 1)
            if entangled:
                circuit.cx(1, 2)
        circuit.reset(0)
        circuit.ry(X[1], 0)
        if entangled:
            circuit.cx(0, 2)
        return FilterCircuit(circuit, X, W, OBSERVABLES)

    x, w = rng.normal(size=(2, 3))
    found = outputs(without_entanglement(program(True)), x, w)
    np.testing.assert_allclose(found, outputs(program(False), x, w), atol=1e-12)
    assert found[0] == pytest.approx(np.cos(x[1]))
