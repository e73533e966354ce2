import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Statevector, partial_trace, purity

from qiskit_qccnn import FilterCircuit, QuantumLinear, circuits
from qiskit_qccnn.experiments import load_job
from qiskit_qccnn.models import Architecture, build_network, window_size

ORGANS, NODULES, X_RAYS = (1, 28, 28), (1, 128, 128, 64), (3, 128, 128)


def build(shape, outputs=2, **settings):
    job = load_job(**settings)
    fields = job.model_dump(include=set(Architecture.model_fields))
    architecture = Architecture(input_shape=shape, outputs=outputs, **fields)
    return build_network(architecture, job.make_circuit(window_size(architecture), outputs))


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def state(circuit, rng):
    parameters = circuit.circuit.parameters
    return Statevector(circuit.circuit.assign_parameters(rng.uniform(-3, 3, len(parameters))))


@pytest.mark.parametrize(
    ("shape", "outputs", "settings", "in_filter", "elsewhere"),
    [
        (ORGANS, 11, {}, 4, 8635),
        (ORGANS, 11, {"ansatz": "strongly"}, 12, 8635),
        (ORGANS, 11, {"classical": True}, 20, 8635),
        (NODULES, 2, {"model": "matic3d"}, 192, 1894),
        (NODULES, 2, {"model": "matic3d", "ansatz_reps": 2}, 384, 1894),
        (NODULES, 2, {"model": "matic3d", "classical": True}, 576, 1894),
        (X_RAYS, 2, {"model": "kulkarni"}, 6, 421_387 - 6),
        (X_RAYS, 2, {"model": "kulkarni", "classical": True}, 6, 421_387 - 6),
    ],
)
def test_the_papers_parameter_counts(shape, outputs, settings, in_filter, elsewhere):
    network = build(shape, outputs, **settings)
    assert (count(network.features), count(network)) == (in_filter, in_filter + elsewhere)
    assert network(torch.rand(2, *shape)).shape == (2, outputs)


def test_the_melanoma_filter_has_90_weights_and_gives_61_by_61():
    network = build((1, 64, 64), model="melanoma", kernel_size=4)
    assert count(network.features) == 90
    assert network.features(torch.rand(1, 1, 64, 64)).shape == (1, 1, 61, 61)


@pytest.mark.parametrize("classical", [False, True])
@pytest.mark.parametrize(
    ("shape", "outputs", "settings"),
    [
        ((3, 6, 5), 3, {"filters": 2}),
        ((1, 4, 4, 4), 2, {}),
        ((1, 28, 28, 28), 2, {"model": "matic3d"}),
        ((1, 28, 28), 2, {"model": "kulkarni", "width": 0.25}),
        ((1, 14, 14), 2, {"model": "melanoma", "circuit": "simple_pooling"}),
        ((3, 14, 14), 7, {"model": "melanoma", "kernel_size": 2, "filters": 2}),
        ((1, 4, 4), 2, {"model": "qcnn"}),
        ((1, 8, 8), 10, {"model": "qcnn"}),
    ],
)
def test_every_weight_tensor_gets_a_gradient(shape, outputs, settings, classical):
    if classical and settings.get("model") == "kulkarni":
        settings = settings | {"activation": "tanh"}  # Its ReLU units may be dead from the start.
    network = build(shape, outputs, classical=classical, **settings)
    logits = network(torch.randn(16, *shape))
    torch.nn.functional.cross_entropy(logits, torch.randint(outputs, (16,))).backward()
    weights = [p for name, p in network.named_parameters() if name.endswith("weight")]
    assert all(weight.grad.abs().max() > 0 for weight in weights)


def test_kulkarnis_layer_has_its_closed_form():
    layer = build((1, 28, 28), model="kulkarni").features
    x, w = torch.rand(5, 2) * 3, layer.weight.detach().view(3, 2)
    a, b = x[:, 0] + w[0, 0] + w[2, 0], x[:, 1] + w[:, 1].sum()
    expected = torch.stack([a.cos() * w[1, 0].cos(), a.cos() * b.cos()], 1)
    torch.testing.assert_close(layer(x), expected)


def test_one_neuron_is_a_sigmoid():
    network, images = build((1, 28, 28), model="kulkarni"), torch.rand(4, 1, 28, 28)
    torch.testing.assert_close(network(images).softmax(1)[:, 1:], network[:-1](images).sigmoid())


@pytest.mark.parametrize(("classes", "read"), [(2, [4]), (3, [3, 4]), (8, [1, 3, 4])])
def test_the_qcnn_gives_the_probabilities_of_its_last_qubits(rng, classes, read):
    circuit = circuits.qcnn_circuit(5, classes=classes, encoding="ry")
    layer, x = QuantumLinear(5, classes, circuit=circuit), torch.rand(5)
    values = [*x.tolist(), *layer.weight[0].tolist()]
    bound = dict(zip(circuit.input_params + circuit.weight_params, values, strict=True))
    expected = Statevector(circuit.circuit.assign_parameters(bound)).probabilities(read[::-1])
    np.testing.assert_allclose(layer(x).detach(), expected[:classes], atol=1e-5)


def test_the_random_filter_follows_its_seed_and_is_frozen():
    first, again, other = (
        [(gate.operation.name, gate.qubits) for gate in circuits.random_circuit(4, seed=seed).gates]
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert not build(ORGANS, circuit="random").features.weight.requires_grad


def test_the_unentangled_control_leaves_product_states(rng):
    blocks = QuantumCircuit(3)
    encoding, ansatz = zz_feature_map(3), real_amplitudes(3)
    blocks.append(encoding.to_gate(), range(3))
    blocks.append(ansatz.to_gate(), range(3))
    extra = ParameterVector("c", 1)
    blocks.crx(extra[0], 0, 2)
    own = FilterCircuit(blocks, encoding.parameters, [*ansatz.parameters, *extra])
    for circuit in own, circuits.reuploading_circuit(3, encoding="higher_order", layers=2):
        control = circuits.without_entanglement(circuit)
        assert purity(partial_trace(state(circuit, rng), [0])).real < 0.999
        for qubit in range(3):
            assert purity(partial_trace(state(control, rng), [qubit])).real == pytest.approx(1)
        assert set(control.circuit.parameters) >= set(circuit.input_params)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        (ORGANS, {"model": "matic3d"}, "takes 3D images"),
        ((1, 8, 8), {"model": "melanoma"}, "too small for the model 'melanoma'"),
        ((1, 1, 1), {}, "too small"),
        (ORGANS, {"model": "qcnn"}, "784 pixels.*smaller size"),
        ((1, 4, 4), {"model": "qcnn", "trainable": False}, "cannot be frozen"),
        ((1, 1024, 1024), {"filters": 1024}, "limit is"),
    ],
)
def test_a_model_that_does_not_fit_says_why(shape, settings, message):
    with pytest.raises(ValueError, match=message):
        build(shape, **settings)
