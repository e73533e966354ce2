"""The built-in filters against PennyLane and closed forms."""

import itertools

import numpy as np
import pennylane as qml
import pytest
import torch
from reference import check_against_statevector, linear_outputs, through_layer

from qiskit_qccnn import pooling_circuit, reuploading_circuit, simple_pooling_circuit
from qiskit_qccnn.circuits import pooling_tree

ENCODINGS = ["rx", "ry", "higher_order", "amplitude", "threshold"]
BACKENDS = ["torch", "aer_simulator"]


def pennylane_outputs(encoding, ansatz, layers, reps, scale, x, w):
    width = int(np.ceil(np.log2(len(x)))) if encoding == "amplitude" else len(x)
    wires = range(width)

    def upload():
        if encoding == "amplitude":
            padded = np.pad(x, (0, 2**width - len(x)))
            qml.MottonenStatePreparation(padded / np.linalg.norm(x), wires)
        elif encoding == "threshold":
            for wire in np.flatnonzero(x >= 0):
                qml.X(int(wire))
        elif encoding == "higher_order":
            for wire in wires:
                qml.H(wire)
            qml.AngleEmbedding(scale * x, wires, "Z")
            for i, j in itertools.combinations(wires, 2):
                qml.IsingZZ(scale * x[i] * x[j], [i, j])
        else:
            qml.AngleEmbedding(scale * x, wires, encoding[1].upper())

    @qml.qnode(qml.device("default.qubit", wires=width))
    def node():
        for layer, own in enumerate(w.reshape(layers * reps, width, -1)):
            if layer % reps == 0:
                upload()
            if ansatz == "basic":
                qml.BasicEntanglerLayers(own.T, wires)
                continue
            for axis, angles in zip("XYZ", own.T, strict=True):
                qml.AngleEmbedding(angles, wires, axis)
            # The template's own rotations are RZ, RY, RZ, so only its CNOTs are taken.
            ranges = [layer % (width - 1) + 1]
            qml.StronglyEntanglingLayers(np.zeros((1, width, 3)), wires, ranges)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    return np.array(node())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("ansatz", ["basic", "strongly"])
@pytest.mark.parametrize(("inputs", "layers", "reps"), [(4, 1, 1), (3, 2, 2), (7, 2, 1)])
def test_matches_pennylane(encoding, ansatz, inputs, layers, reps, rng):
    circuit = reuploading_circuit(
        inputs, encoding=encoding, ansatz=ansatz, layers=layers, ansatz_reps=reps, scale=0.9
    )
    x, w = rng.uniform(-1, 1, inputs), rng.uniform(0, 6, circuit.num_weights)
    ours = through_layer(circuit, "torch", 1)(torch.tensor(x), torch.tensor(w[None]))
    expected = pennylane_outputs(encoding, ansatz, layers, reps, 0.9, x, w)
    np.testing.assert_allclose(ours, expected, atol=1e-7)


@pytest.mark.parametrize("encoding", ["rx", "ry"])
def test_closed_form(encoding, rng):
    x, w = rng.uniform(-1, 1, 4), rng.uniform(0, 6, 4)
    c = np.cos(np.pi / 4 * x + w) if encoding == "rx" else np.cos(np.pi / 4 * x) * np.cos(w)
    function = through_layer(reuploading_circuit(4, encoding=encoding), "torch", 1)
    expected = [c[1:].prod(), c[:2].prod(), c[:3].prod(), c.prod()]
    np.testing.assert_allclose(function(torch.tensor(x), torch.tensor(w[None])), expected)


def test_a_pixel_at_the_threshold_flips_its_qubit():
    circuit = reuploading_circuit(3, encoding="threshold", ansatz_reps=0, threshold=0.5)
    values = through_layer(circuit, "torch", 1)(torch.tensor([0.4, 0.5, 0.6]), torch.zeros(1, 0))
    np.testing.assert_allclose(values, [1, -1, -1], atol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
class TestAmplitude:
    def test_known_values(self, backend):
        function = through_layer(
            reuploading_circuit(4, encoding="amplitude", ansatz_reps=0), backend, 1
        )
        values = function(torch.tensor([[1.0, 2, 3, 4], [1, -2, 3, -4]]), torch.zeros(1, 0))
        np.testing.assert_allclose(values, [[-2 / 3, -1 / 3]] * 2, atol=1e-6)

    def test_signs_are_kept_and_weights_train(self, backend):
        function = through_layer(
            reuploading_circuit(4, encoding="amplitude", ansatz="strongly"), backend, 1
        )
        weights = torch.ones(1, 6, requires_grad=True)
        values = function(torch.tensor([[1.0, 2, 3, 4], [1, -2, 3, -4]]), weights)
        assert (values[0] - values[1]).abs().max() > 0.1
        assert torch.autograd.grad(values.sum(), weights)[0].abs().max() > 0.01

    def test_gradients(self, backend, rng):
        circuit = reuploading_circuit(6, encoding="amplitude", layers=2)
        check_against_statevector(through_layer(circuit, backend), circuit, rng)

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
    def test_empty_windows(self, backend, dtype):
        windows = [
            [0, 0, 0, 0],
            [0, 1e-30, 0, -1e-38],
            [1, 0, 0, 0],
            [0, 0, 1e-11, 0],
            [1, 1, 1e-25, 0],
            [1e30, 0, 0, 1e30],
        ]
        x = torch.tensor(windows, dtype=dtype, requires_grad=True)
        w = torch.ones(1, 4, dtype=dtype, requires_grad=True)
        values = through_layer(reuploading_circuit(4, encoding="amplitude", layers=2), backend, 1)(
            x, w
        )
        torch.testing.assert_close(values[:2], values[[2, 2]])  # all are |00⟩
        assert all(t.isfinite().all() for t in (values, *torch.autograd.grad(values.sum(), (x, w))))

    def test_a_batch_equals_its_windows(self, backend):
        function = through_layer(reuploading_circuit(4, encoding="amplitude", layers=2), backend, 1)
        x, w = torch.randn(7, 4), torch.randn(1, 4)
        torch.testing.assert_close(
            function(x, w), torch.cat([function(one, w) for one in x.split(1)])
        )


def test_amplitude_gradient_at_a_zero_pixel():
    function = through_layer(
        reuploading_circuit(4, encoding="amplitude", ansatz="strongly"), "torch", 1
    )
    x = torch.tensor([1.0, 0, 0, 3], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: function(x, torch.ones(1, 6).double()), x)


def test_amplitude_circuit_transpiles(rng):
    from qiskit import transpile

    from qiskit_qccnn import FilterCircuit

    circuit = reuploading_circuit(4, encoding="amplitude", layers=2)
    native = transpile(circuit.circuit, basis_gates=["rz", "sx", "cz"], optimization_level=1)
    same = FilterCircuit(
        native, circuit.input_params, circuit.weight_params, pixel_map=circuit.pixel_map
    )
    x, w = rng.normal(size=(2, 4)), rng.normal(size=(1, 4))
    np.testing.assert_allclose(linear_outputs(same, x, w), linear_outputs(circuit, x, w))


def test_pooling_tree_of_nine():
    assert pooling_tree(9) == [(1, 2), (3, 4), (5, 6), (7, 8), (2, 4), (6, 8), (4, 8), (0, 8)]


@pytest.mark.parametrize("width", [2, 6, 9, 16, 25])
def test_every_pixel_of_a_pooling_filter_matters(width):
    circuit = pooling_circuit(width)
    x = torch.rand(64, width, dtype=torch.float64, requires_grad=True)
    w = (6 * torch.rand(1, circuit.num_weights, dtype=torch.float64)).requires_grad_()
    of_x, of_w = torch.autograd.grad(through_layer(circuit, "torch", 1)(x, w).sum(), (x, w))
    assert of_x.abs().amax(0).min() > 1e-6
    idle = of_w.view(-1, 6).abs() < 1e-12
    assert idle[:, 2].all()  # the RZ of each source
    assert not idle[:, :2].any()


@pytest.mark.parametrize("make", [pooling_circuit, simple_pooling_circuit])
def test_pooling_filters_match_statevector(make, rng):
    circuit = make(9)
    check_against_statevector(
        through_layer(circuit, "torch", 1), circuit, rng, windows=3000, filters=1
    )


def test_sixteen_qubit_filter_matches_aer():
    x, w = torch.rand(3, 16).double(), 6 * torch.rand(1, 90).double()
    ours, aer = (through_layer(pooling_circuit(16), backend, 1)(x, w) for backend in BACKENDS)
    torch.testing.assert_close(ours, aer, atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "higher-order"}, "Did you mean 'higher_order'"),
        ({"ansatz": "strong"}, "Did you mean 'strongly'"),
        ({"layers": 0}, "layers must be a whole number of at least 1"),
        ({"scale": float("nan")}, "finite"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        reuploading_circuit(4, **options)
