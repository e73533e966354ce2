"""What a layer is told or given, it follows or refuses."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from qiskit_machine_learning.connectors import TorchConnector
from reference import linear_outputs

from qiskit_qccnn import FilterCircuit, QuantumConv2d, QuantumLinear, reuploading_circuit
from qiskit_qccnn.circuits import Amplitudes, Threshold


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("padding", 2),
        ("padding", (0, 1)),
        ("padding", "same"),
        ("stride", 2),
        ("dilation", (2, 1)),
        ("padding_mode", "reflect"),
    ],
)
def test_an_assigned_setting_acts_as_in_a_new_layer(name, value):
    layer, images = QuantumConv2d(1, 4, 2, padding=1), torch.rand(2, 1, 6, 6)
    fresh = QuantumConv2d(1, 4, 2, **{"padding": 1, name: value})
    fresh.load_state_dict(layer.state_dict())
    for _ in range(2):  # so that the layer has planned for this shape
        layer(images)
    setattr(layer, name, value)
    assert repr(layer) == repr(fresh)
    torch.testing.assert_close(layer(images), fresh(images))
    torch.testing.assert_close(copy.deepcopy(layer)(images), fresh(images))


def test_a_backward_pass_keeps_the_settings_of_its_forward_pass():
    layer, images = QuantumConv2d(1, 4, 2), torch.rand(1, 1, 5, 5, requires_grad=True)
    (expected,) = torch.autograd.grad(layer(images).sum(), images)
    total = layer(images).sum()
    layer.stride = 2
    torch.testing.assert_close(torch.autograd.grad(total, images)[0], expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("in_channels", 2, "cannot be changed"),
        ("out_channels", 8, "cannot be changed"),
        ("kernel_size", (1, 4), "cannot be changed"),
        ("groups", 2, "cannot be changed"),
        ("circuit", reuploading_circuit(4), "cannot be changed"),
        ("bias", torch.nn.Parameter(torch.ones(5)), r"shape \(4,\)"),
        ("shots", 100, "setting of the back end"),
        ("weight", torch.nn.Parameter(torch.ones(1, 5)), r"shape .* \(1, 4\)"),
        ("stride", 0, "at least 1"),
        ("padding", "same", "stride of 1"),
        ("padding_mode", "mirror", "Unknown padding_mode"),
    ],
)
def test_a_refused_assignment_changes_nothing(name, value, message):
    layer, images = QuantumConv2d(1, 4, 2, 2), torch.rand(2, 1, 4, 4)
    text, values = repr(layer), layer(images)
    with pytest.raises((AttributeError, ValueError), match=message):
        setattr(layer, name, value)
    assert repr(layer) == text
    assert torch.equal(layer(images), values)


@pytest.mark.parametrize("name", ["in_features", "out_features"])
def test_a_linear_layers_sizes_are_fixed(name):
    with pytest.raises(AttributeError, match="cannot be changed"):
        setattr(QuantumLinear(2, 2), name, 4)


def test_a_filter_stays_what_its_layers_run():
    circuit = reuploading_circuit(2)
    for name in "circuit", "observables", "pixel_map", "input_params", "weight_params", "bounds":
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(circuit, name, getattr(circuit, name))
    circuit.circuit.h(0)
    assert "h" not in circuit.circuit.count_ops()


@dataclass(frozen=True)
class Soft(Threshold):
    def __call__(self, windows):
        return windows.sigmoid()


@dataclass(frozen=True)
class Reversed(Amplitudes):
    def __call__(self, windows):
        return super().__call__(windows.flip(1))


@pytest.mark.parametrize(("encoding", "step"), [("threshold", Soft), ("amplitude", Reversed)])
def test_a_pixel_map_of_ones_own_gets_no_shortcut_of_its_base_class(encoding, step, rng):
    base = reuploading_circuit(4, encoding=encoding)
    circuit = FilterCircuit(base.circuit, base.input_params, base.weight_params, pixel_map=step(4))
    layer = QuantumLinear(4, circuit.num_outputs, circuit=circuit).double()
    windows = rng.normal(size=(50_000, 4))
    expected = linear_outputs(circuit, windows[:3], layer.weight.detach().numpy())
    np.testing.assert_allclose(layer(torch.tensor(windows))[:3].detach(), expected, atol=1e-9)


def test_what_is_no_pixel_map_is_refused():
    base = reuploading_circuit(2)
    with pytest.raises(TypeError, match="pixel_map must be"):
        FilterCircuit(base.circuit, base.input_params, base.weight_params, pixel_map="amplitude")


def test_the_stock_connector_is_not_left_to_give_wrong_input_gradients():
    connector = TorchConnector(QuantumLinear(2, 2).to_qnn())
    with pytest.raises(ValueError, match="a row for each window"):
        connector(torch.rand(2, 2, 2, requires_grad=True)).sum().backward()
