"""Filters from PennyLane, against PennyLane's own values and gradients."""

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit.quantum_info import random_unitary
from reference import through_layer

from qiskit_qccnn import InputError
from qiskit_qccnn.circuits import from_pennylane

SHAPES = {"weights": (2, 4, 3), "extra": 2}


def each_z(wires=range(4)):
    return [qml.expval(qml.Z(wire)) for wire in wires]


def templates(inputs, weights, extra):
    qml.AngleEmbedding(np.pi * inputs, range(4), rotation="Y")
    qml.StronglyEntanglingLayers(weights, range(4))
    qml.IQPEmbedding(inputs, range(4))
    qml.BasicEntanglerLayers(weights[..., 0], range(4))
    return each_z()


def quanvolution(inputs, weights, extra):
    for wire in range(4):
        qml.RY(np.pi * inputs[..., wire], wire)
    qml.RandomLayers(weights[0], range(4), seed=1)
    return qml.probs(wires=[3, 0, 1])


def amplitudes(inputs, weights, extra):
    qml.AmplitudeEmbedding(inputs, [2, 1], normalize=True)
    qml.StronglyEntanglingLayers(weights, range(4))
    return qml.probs(wires=range(4))


def pooling(inputs, weights, extra):
    qml.AngleEmbedding(inputs, range(4))
    qml.IsingXX(extra[0], [0, 1])
    first, second = qml.measure(0), qml.measure(2, reset=True)
    qml.cond(first, qml.U3)(*weights[0, 0], 1)
    qml.cond(first & ~second, qml.RY)(extra[1], 3)
    qml.CNOT([1, 2])
    return each_z([1, 2, 3])


def unusual(inputs, weights, extra):
    wires = ["b", "a", "d", "c"]
    qml.AngleEmbedding(inputs * inputs[0] + extra[0], wires)
    qml.QubitUnitary(random_unitary(4, seed=0).data, ["a", "c"])
    qml.ctrl(qml.Rot, ["b", "c"], [0, 1])(*weights[0, 0], "a")
    qml.ctrl(qml.IsingXY, "d")(extra[0], ["c", "b"])
    qml.adjoint(qml.CRot)(*weights[0, 1], ["d", "a"])
    qml.adjoint(qml.S)("b")
    qml.PauliRot(extra[1], "XYZ", wires[:3])
    qml.SingleExcitation(weights[1, 0, 0], ["a", "d"])
    qml.MultiControlledX(wires, [1, 0, 1])
    matrix = np.diag([1.0, 2, 0, -1]) + np.eye(4, k=1) + np.eye(4, k=-1)
    return [
        qml.expval(qml.X("a") @ qml.Y("c") + 0.5 * qml.Z("b")),
        qml.expval(qml.Hermitian(matrix, ["d", "a"])),
        qml.expval(qml.Projector([1, 0], ["c", "b"])),
    ]


@pytest.mark.parametrize("function", [templates, quanvolution, amplitudes, pooling, unusual])
def test_values_and_gradients(function):
    qnode = qml.QNode(function, qml.device("default.qubit"))
    circuit = from_pennylane(qnode, 4, SHAPES)
    x, w = (torch.randn(n, dtype=torch.float64, requires_grad=True) for n in (4, 26))
    expected = qnode(x, w[:24].view(2, 4, 3), w[24:])
    expected = torch.stack(expected) if isinstance(expected, list) else expected
    found, slope = through_layer(circuit, "torch", 1)(x, w[None]), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, w), slope) for y in (found, expected)))


def embed_twice(x):
    qml.AmplitudeEmbedding(x, [0, 1], normalize=True)
    qml.RX(x[0], 0)


@pytest.mark.parametrize(
    ("gates", "measure", "message"),
    [
        (lambda x: qml.RX(x[0], 0), lambda: qml.var(qml.Z(0)), r"returns 'var\(Z\(0\)\)'"),
        (lambda x: qml.RX(x[0], 0), qml.probs, "lists its wires"),
        (lambda x: qml.RX(x, 0), each_z, "'RX' must get one angle"),
        (lambda x: qml.BitFlip(0.1, 0), each_z, "'BitFlip' cannot be written"),
        (lambda x: qml.RX(max(x), 0), each_z, "cannot be called with symbols"),
        (lambda x: qml.measure(0, postselect=1), each_z, "postselection"),
        (lambda x: qml.X(0) if x[0] == 0 else None, each_z, "chooses its gates"),
        (lambda x: qml.RX(1 if x[0] else 0, 0), each_z, "or their angles"),
        (lambda x: qml.RX(x[1] * (x[0] != 1), 0), each_z, "or their angles"),
        (embed_twice, each_z, "no other gate may use the window"),
        (lambda x: qml.AmplitudeEmbedding(x[::-1], [0, 1]), each_z, "the window itself"),
    ],
)
def test_what_cannot_be_expressed_is_refused(gates, measure, message):
    with pytest.raises(InputError, match=message):
        from_pennylane(lambda x: (gates(x), measure())[1], 4, {})


def test_an_angle_without_a_value_at_zero_is_no_branch():
    def function(x):
        qml.RX(np.log(x[0]) + 1 / x[1] + x[0] ** -0.5, 0)
        return qml.expval(qml.Z(0))

    assert from_pennylane(function, 2, {}).num_outputs == 1


def test_a_transform_is_refused_rather_than_ignored():
    qnode = qml.QNode(templates, qml.device("default.mixed", wires=4))
    with pytest.raises(InputError, match="the transform 'insert'"):
        from_pennylane(qml.noise.insert(qnode, qml.AmplitudeDamping, 0.3), 4, SHAPES)


def test_a_shape_of_one_is_a_single_number():
    def function(inputs, turn):
        qml.RX(inputs[0] + turn, 0)
        return qml.expval(qml.Z(0))

    layer = through_layer(from_pennylane(function, 1, {"turn": 1}), "torch", 1)
    x, w = torch.rand(2, 1, 1, dtype=torch.float64)
    torch.testing.assert_close(layer(x, w), (x + w).cos())
