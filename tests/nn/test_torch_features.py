"""A layer in the parts of torch that ``Conv2d`` works in, against its ordinary results."""

import copy
import pickle

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from qiskit_qccnn import (
    QuantumConv1d,
    QuantumConv2d,
    QuantumConv3d,
    QuantumLinear,
    get_backend,
    reuploading_circuit,
)
from qiskit_qccnn._checks import InputError

CIRCUITS = {
    "rx": lambda: (reuploading_circuit(4), "torch"),
    "higher_order": lambda: (reuploading_circuit(4, encoding="higher_order", layers=2), "torch"),
    "amplitude": lambda: (reuploading_circuit(4, encoding="amplitude"), "torch"),
    "noise": lambda: (reuploading_circuit(4), get_backend("torch", calibration="ibm_fez")),
    "grid": lambda: (reuploading_circuit(4), get_backend("torch", grid=True)),
}


def make(name="higher_order"):
    circuit, backend = CIRCUITS[name]()
    channels = 2 * circuit.num_outputs
    return QuantumConv2d(1, channels, 2, circuit=circuit, backend=backend, bias=True).double()


@pytest.fixture(params=CIRCUITS)
def layer(request):
    return make(request.param)


def images(count=3):
    return torch.rand(count, 1, 3, 4, dtype=torch.float64)


def step(function, x, layer):
    x = x.clone().requires_grad_()
    values = function(x)
    return values, *torch.autograd.grad(values.sin().sum(), (x, *layer.parameters()))


def test_it_compiles_as_one_graph_for_any_batch():
    layer = make()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for count in 2, 3:
        x = images(count)
        torch.testing.assert_close(step(compiled, x, layer), step(layer, x, layer))


@pytest.mark.parametrize("name", ["amplitude", "noise"])
def test_it_exports_with_a_free_batch_as_torchs_own_operators(name):
    layer = make(name)
    free = {"input": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(layer, (images(),), dynamic_shapes=free)
    assert "qiskit_qccnn" not in " ".join(str(node.target) for node in exported.graph.nodes)
    for count in 1, 7:
        x = images(count)
        torch.testing.assert_close(exported.module()(x), layer(x))


def test_gradients_for_each_sample(layer):
    def loss(parameters, image):
        return func.functional_call(layer, parameters, image).sin().sum()

    x = images()
    found = func.vmap(func.grad(loss), (None, 0))(dict(layer.named_parameters()), x)
    for k, image in enumerate(x):
        expected = step(layer, image, layer)[2:]
        torch.testing.assert_close([each[k] for each in found.values()], list(expected))


def test_forward_mode_and_jacobians(layer):
    x, direction = images(1), images(1)
    jacobian = torch.autograd.functional.jacobian(layer, x)
    expected = (jacobian * direction).sum((4, 5, 6, 7))
    torch.testing.assert_close(func.jvp(layer, (x,), (direction,))[1], expected)
    torch.testing.assert_close(func.jacrev(layer)(x), jacobian)
    torch.testing.assert_close(
        torch.autograd.functional.jacobian(layer, x, vectorize=True), jacobian
    )
    with forward_ad.dual_level():
        dual = layer(forward_ad.make_dual(x, direction))
        torch.testing.assert_close(forward_ad.unpack_dual(dual).tangent, expected)


def test_an_ensemble_of_weights():
    layer, x = make(), images()
    weights = torch.rand(3, *layer.weight.shape, dtype=torch.float64)

    def run(weight):
        return func.functional_call(layer, {"weight": weight}, x)

    torch.testing.assert_close(func.vmap(run)(weights), torch.stack(list(map(run, weights))))


class Tagged(torch.Tensor):
    """A subclass that sees every call, as MONAI's ``MetaTensor`` does."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        return super().__torch_function__(function, types, arguments, keywords)


@pytest.mark.parametrize("backend", ["torch", "aer_simulator"])
def test_a_subclass_keeps_its_class(backend):
    layer, x = make("rx"), images()
    layer.backend = backend
    found = step(layer, x.as_subclass(Tagged), layer)
    assert type(found[0]) is Tagged
    torch.testing.assert_close([t.as_subclass(torch.Tensor) for t in found], step(layer, x, layer))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(reentrant):
    layer, x = make(), images().requires_grad_()
    checkpoint(layer, x, use_reentrant=reentrant).sin().sum().backward()
    torch.testing.assert_close((x.grad, layer.weight.grad), step(layer, x, layer)[1:3])


def test_a_layer_that_has_run_can_be_copied():
    layer, x = make(), images()
    expected = step(layer, x, layer)
    for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        torch.testing.assert_close(step(other, x, other), expected)


def test_jobs_stay_outside_graphs_and_transforms():
    layer, x = make("rx"), images()
    expected = layer(x)
    layer.backend = "aer_simulator"
    torch.testing.assert_close(torch.compile(layer, backend="eager")(x), expected)
    with pytest.raises(InputError, match=r"cannot be exported.*layer\.backend = 'torch'"):
        func.vmap(layer)(x)


@pytest.mark.parametrize("kind", [QuantumConv1d, QuantumConv2d, QuantumConv3d])
def test_a_bias_is_that_of_a_convolution(kind):
    dims = kind._dims
    layer, x = kind(2, 4, 1, bias=True), torch.rand(3, 2, *[2] * dims)
    classical = getattr(nn, f"Conv{dims}d")(2, 4, 1)
    assert layer.bias.shape == classical.bias.shape
    assert list(layer.state_dict()) == list(classical.state_dict())
    classical.load_state_dict({"weight": 0 * classical.weight, "bias": layer.bias})
    with_bias, layer.bias = layer(x), None
    torch.testing.assert_close(with_bias - layer(x), classical(x))


def test_a_signal_is_an_image_of_one_row():
    options = {"stride": 2, "dilation": 2, "groups": 2, "dtype": torch.float64}
    line, plane = QuantumConv1d(2, 6, 3, **options), QuantumConv2d(2, 6, (1, 3), **options)
    plane.weight, x = line.weight, torch.rand(3, 2, 11, dtype=torch.float64)
    expected = step(lambda x: plane(x[:, :, None])[:, :, 0], x, plane)
    torch.testing.assert_close(step(line, x, line), expected)


@pytest.mark.parametrize("encoding", ["rx", "ry", "amplitude"])
def test_a_weight_that_is_not_a_number_shows_in_the_outputs(encoding):
    circuit = reuploading_circuit(4, encoding=encoding)
    layer = QuantumLinear(4, circuit.num_outputs, circuit=circuit)
    layer.weight.data[:] = torch.nan
    assert layer(torch.rand(2000, 4)).isnan().all()
