"""Encodings, ansatze and pixel maps that a user brings."""

from functools import partial

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from reference import check_against_statevector, linear_outputs, through_layer

from qiskit_qccnn import FilterCircuit, InputError, reuploading_circuit
from qiskit_qccnn.circuits import Encoding, qcnn_circuit, random_circuit
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.circuits.filter import spelling


class Differences:
    def __init__(self, num_pixels, gain=1):
        self.num_pixels, self.num_values, self.gain = num_pixels, num_pixels - 1, gain

    def __call__(self, windows):
        return self.gain * windows.diff(dim=1)


EDGES = Encoding(ENCODINGS["ry"].gates, num_qubits=lambda n: n - 1, pixel_map=Differences)


@pytest.mark.parametrize(
    "make", [reuploading_circuit, partial(random_circuit, seed=0), qcnn_circuit]
)
def test_an_encoding_with_a_pixel_map(make, rng):
    own, plain = make(4, encoding=EDGES), make(3, encoding="ry")
    x, w = rng.normal(size=(2, 4)), rng.normal(size=(1, own.num_weights))
    np.testing.assert_allclose(linear_outputs(own, x, w), linear_outputs(plain, np.diff(x), w))
    check_against_statevector(through_layer(own, "torch"), own, rng)


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_built_in_encoding_says_the_truth_about_itself(name):
    def changes(**options):
        usual, other = (reuploading_circuit(6, encoding=name, **each) for each in ({}, options))
        return spelling(usual) != spelling(other)

    encoding = ENCODINGS[name]
    assert encoding.reads_scale == changes(scale=2)
    assert encoding.reads_threshold == changes(threshold=0.5)
    assert encoding.has_qubit_per_pixel == (reuploading_circuit(6, encoding=name).num_qubits == 6)


def test_each_layer_of_an_ansatz_gets_weights_of_its_own():
    def growing(num_qubits, index):
        layer, w = QuantumCircuit(num_qubits), ParameterVector("w", 2 + index)
        layer.rzz(w[0] * w[1], 0, 1)
        for weight in w[2:]:
            layer.ry(weight, 1)
        return layer

    circuit = reuploading_circuit(2, ansatz=growing, ansatz_reps=2)
    angles = [{p.name for p in angle.parameters} for angle in circuit.expressions[2:]]
    assert angles == [{"w[0]", "w[1]"}, {"w[2]", "w[3]"}, {"w[4]"}]


def test_a_pixel_map_is_spelt_by_its_values():
    def spelt(gain):
        encoding = Encoding(
            EDGES.gates, num_qubits=EDGES.num_qubits, pixel_map=partial(Differences, gain=gain)
        )
        return repr(spelling(reuploading_circuit(4, encoding=encoding)))

    assert spelt(1) == spelt(1) != spelt(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": Encoding(EDGES.gates, pixel_map=Differences)}, "should take 4 qubits"),
        ({"encoding": Encoding(lambda inputs, scale: None)}, "must give a QuantumCircuit"),
        ({"ansatz": lambda num_qubits, index: QuantumCircuit(2)}, "QuantumCircuit of 4 qubits"),
    ],
)
def test_parts_that_do_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        reuploading_circuit(4, **options)


def test_a_pixel_map_that_gives_another_shape_than_it_says():
    base, step = reuploading_circuit(4), Differences(4)
    step.num_values = 4
    with pytest.raises(InputError, match=r"but gave \(1, 3, 32\)"):
        FilterCircuit(base.circuit, base.input_params, base.weight_params, pixel_map=step)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda windows: windows - windows.mean(), "depend on its batch"),
        (lambda windows: windows - windows.mean(-1, keepdim=True), "depend on its batch"),
        (lambda windows: windows - windows.mean(0), "depend on its batch"),
        (lambda windows: windows > 0, "gave torch.bool"),
        (lambda windows: windows.numpy(), "gave ndarray"),
    ],
)
def test_a_pixel_map_must_give_each_window_values_of_its_own(function, message):
    class Step:
        num_pixels = num_values = 2
        __call__ = staticmethod(function)

    with pytest.raises(InputError, match=message):
        reuploading_circuit(2, encoding=Encoding(ENCODINGS["ry"].gates, pixel_map=lambda _: Step()))


def test_an_encoding_may_not_drop_a_pixel():
    def pairs(inputs, scale):
        return ENCODINGS["ry"].gates(inputs[: len(inputs) // 2 * 2], scale)

    with pytest.raises(InputError, match=r"leave out inputs\[8\]"):
        reuploading_circuit(9, encoding=Encoding(pairs, num_qubits=lambda n: n // 2 * 2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: reuploading_circuit(4, ansatz=real_amplitudes), r"of \(num_qubits, index\)"),
        (lambda: reuploading_circuit(4, ansatz=real_amplitudes(4)), r"of \(num_qubits, index\)"),
        (lambda: reuploading_circuit(4, encoding=ENCODINGS["ry"].gates), r"Encoding\(function\)"),
        (lambda: reuploading_circuit(4, scale=[1, 2, 3, 4]), "one plain number"),
        (lambda: Encoding(real_amplitudes(4)), "takes a function"),
        (lambda: Encoding(ENCODINGS["ry"].gates, num_qubits=2), "must be a function"),
    ],
)
def test_the_wrong_kind_of_object_is_told_the_right_one(make, message):
    with pytest.raises((TypeError, InputError), match=message):
        make()
