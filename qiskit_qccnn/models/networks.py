"""The papers' networks, each with its classical twin."""

import math
from collections.abc import Callable
from typing import TypeAlias

from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.architecture import Architecture
from qiskit_qccnn.models.stack import Stack
from qiskit_qccnn.nn import Backend, QuantumLinear
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.placement import quantum_layers

Estimator: TypeAlias = str | BaseEstimatorV2
Builder = Callable[[Architecture, FilterCircuit, Estimator], nn.Module]


def qccnn(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Monnet's and Matic's 2D network: one convolution, then one linear layer."""
    stack = Stack(architecture)
    stack.convolve(architecture.convolution(stack.channels, circuit, backend), "features")
    stack.flatten()
    return stack.finish()


def matic3d(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Matic's 3D network: three classical convolutions, a quantum one, and a linear layer.

    A pooling that would leave a side under 3 is left out, so it also takes 28³ volumes.
    """
    _require_dims(architecture, 3)
    stack = Stack(architecture)
    for channels, kernel_size, stride in (2, 5, 2), (4, 2, 1), (8, 2, 1):
        stack.conv(channels, kernel_size, stride)
        stack.add(nn.ReLU())
        stack.add(nn.BatchNorm3d(channels))
        if min(stack.sides) >= 6:
            stack.pool()
        stack.add(nn.Dropout(0.2))
    stack.convolve(architecture.convolution(stack.channels, circuit, backend), "features")
    stack.add(nn.BatchNorm3d(stack.channels))
    stack.add(nn.Dropout(0.5))
    stack.flatten()
    return stack.finish()


def kulkarni(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Kulkarni's network: convolutions, then dense layers around a quantum one of two inputs.

    A convolution that would leave nothing to pool is left out, so it also takes 28×28 images.
    """
    _require_dims(architecture, 2)
    stack = Stack(architecture)
    for channels in 32, 64, 64:
        if min(stack.sides) > 2:
            stack.conv(_scaled(channels, architecture), 5, stride=2, padding=2)
            stack.add(nn.ReLU())
            stack.pool()
    stack.flatten()
    for features in _scaled(1024, architecture), circuit.num_inputs:
        stack.dense(features)
        stack.add(nn.ReLU())
    shape = circuit.num_inputs, architecture.filters * circuit.num_outputs
    layer: nn.Module
    if architecture.classical:
        bounded = architecture.activation == "tanh"
        layer = nn.Sequential(nn.Linear(*shape), nn.Tanh() if bounded else nn.ReLU())
    else:
        layer = QuantumLinear(*shape, circuit=circuit, backend=backend)
    stack.add(layer.requires_grad_(architecture.trainable), "features")
    stack.channels = shape[1]
    return _glorot(stack.finish(one_neuron=True))


def melanoma(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """The melanoma network: quantum filters, two convolutions, and four dense layers.

    Several feature maps are first joined into one by a linear layer on each position.
    """
    _require_dims(architecture, 2)
    stack = Stack(architecture)
    stack.convolve(architecture.convolution(stack.channels, circuit, backend), "features")
    if stack.channels > 1:
        stack.conv(1, 1)
    for _ in range(2):
        stack.conv(_scaled(32, architecture), 3)
        stack.add(nn.ReLU())
        stack.pool()
    stack.flatten()
    for _ in range(4):
        stack.dense(_scaled(256, architecture))
        stack.add(nn.ReLU())
    return _glorot(stack.finish(one_neuron=True))


def qcnn(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Cong's network: one circuit takes the whole image and gives each class's probability.

    Its twin has convolutions of two channels and pooling in turn, then a linear layer.
    """
    stack = Stack(architecture)
    if architecture.classical:
        while min(stack.sides) > 2:
            stack.conv(2, 3, padding=1)
            stack.add(nn.Tanh())
            stack.pool()
        stack.flatten()
        return stack.finish()
    if architecture.multilabel or circuit.num_outputs != architecture.outputs:
        raise InputError(
            f"The model 'qcnn' needs one label an image, and a circuit that gives the probability "
            f"of each of the {architecture.outputs} classes."
        )
    if not architecture.trainable:
        raise InputError("The model 'qcnn' cannot be frozen, as nothing else in it learns.")
    stack.flatten()
    layer = QuantumLinear(stack.channels, architecture.outputs, circuit=circuit, backend=backend)
    stack.add(layer, "features")
    stack.add(_Logarithm())
    return stack.network()


def linear(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """One linear layer on the pixels, as a control."""
    stack = Stack(architecture)
    stack.flatten()
    return stack.finish()


MODELS: dict[str, Builder] = {
    build.__name__: build for build in (qccnn, matic3d, kulkarni, melanoma, qcnn, linear)
}


def window_size(architecture: Architecture) -> int:
    """How many values the model gives its filter at a time."""
    if architecture.model == "qcnn":
        return math.prod(architecture.input_shape)
    return 2 if architecture.model == "kulkarni" else architecture.kernel_size**architecture.dims


def build_network(
    architecture: Architecture,
    circuit: FilterCircuit,
    backend: Estimator = "torch",
    builder: Builder | None = None,
) -> nn.Sequential:
    """The network, from images to logits. Its quantum layer, or the twin's, is named ``features``.

    Args:
        architecture: Which network, and its sizes.
        circuit: The filter. A twin takes only its numbers of inputs and outputs.
        backend: Where the quantum layers run. The default leaves any that chose their own.
        builder: Makes a network of your own from the first three arguments.

    Example:
        >>> from qiskit_qccnn import reuploading_circuit
        >>> organs = Architecture(input_shape=(1, 28, 28), outputs=11)
        >>> [p.numel() for p in build_network(organs, reuploading_circuit(4)).parameters()]
        [4, 8624, 11]
    """
    builder = builder or MODELS[check_name("model", architecture.model, MODELS)]
    chosen = as_estimator(backend)
    network = builder(architecture, circuit, chosen)
    if not isinstance(network, nn.Module):
        raise InputError(f"A model must be a torch.nn.Module, got {type(network).__name__}.")
    # A network of the user's own may have made its layers without regard to these two.
    for layer in quantum_layers(network):
        layer.trainable = layer.trainable and architecture.trainable
        if layer.backend is not chosen and not (isinstance(chosen, Backend) and chosen.is_default):
            layer.backend = chosen
    return network if type(network) is nn.Sequential else nn.Sequential(network)


class _Logarithm(nn.Module):
    """Probabilities to logits. Shots and mitigation can give probabilities of 0 or below."""

    def forward(self, input: Tensor) -> Tensor:
        return (input.relu() + 1e-6).log()


def _require_dims(architecture: Architecture, dims: int) -> None:
    if architecture.dims != dims:
        raise InputError(
            f"The model {architecture.model!r} takes {dims}D images, got the size "
            f"{architecture.input_shape[1:]}."
        )


def _scaled(units: int, architecture: Architecture) -> int:
    return max(1, round(units * architecture.width))


def _glorot(network: nn.Module) -> nn.Module:
    """Start from Keras's defaults, in which both networks were written."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network
