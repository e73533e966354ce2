"""The papers' networks, each with its classical twin."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.architecture import Architecture
from qiskit_qccnn.models.settings import ModelSettings
from qiskit_qccnn.models.stack import Stack
from qiskit_qccnn.nn import Backend, QuantumLinear
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.placement import quantum_layers

Estimator: TypeAlias = str | BaseEstimatorV2
Builder = Callable[[Architecture, FilterCircuit, Estimator], nn.Module]

MODEL_KEYS = set(ModelSettings.model_fields) - {"model"}

_CONVOLUTION = {"classical", "trainable", "filters", "kernel_size", "stride"}


def _kernel_pixels(architecture: Architecture) -> int:
    return architecture.kernel_size**architecture.dims


@dataclass(frozen=True)
class Model:
    """A network that jobs can name, with all that they need to know of it. Calling it builds it.

    Attributes:
        build: The function that does so.
        reads: The keys of ``ModelSettings`` that it reads.
        twin_reads: Those that its classical twin reads, if they differ.
        presets: The defaults that it brings to a job.
        window_size: How many values it gives its filter at a time.
        has_filter: Whether it has a quantum layer at all.
        filter_is_first: Whether nothing is learnt before that layer.
        twin_has_filter_shape: Whether its twin takes its numbers of inputs and outputs from it.
    """

    build: Builder
    reads: set[str]
    twin_reads: set[str] | None = None
    presets: Mapping[str, Any] = field(default_factory=dict)
    window_size: Callable[[Architecture], int] = _kernel_pixels
    has_filter: bool = True
    filter_is_first: bool = False
    twin_has_filter_shape: bool = True

    def __call__(
        self, architecture: Architecture, circuit: FilterCircuit, backend: Estimator
    ) -> nn.Module:
        return self.build(architecture, circuit, backend)

    @property
    def twin_keys(self) -> set[str]:
        """The keys of ``ModelSettings`` that its twin reads."""
        return self.twin_reads or self.reads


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


MODELS = {
    "qccnn": Model(qccnn, _CONVOLUTION, filter_is_first=True),
    "matic3d": Model(
        matic3d,
        _CONVOLUTION,
        presets={"ansatz": "strongly", "scale": 1, "normalisation": "standard"},
    ),
    "kulkarni": Model(
        kulkarni,
        reads={"classical", "trainable", "filters", "width"},
        twin_reads={"classical", "trainable", "filters", "width", "activation"},
        presets={"ansatz_reps": 3, "scale": 1, "normalisation": "unit", "optimiser": "sgd"}
        | {"learning_rate": 0.01, "batch_size": 32, "best_by": "last"},
        window_size=lambda _: 2,
    ),
    "melanoma": Model(
        melanoma,
        _CONVOLUTION | {"width"},
        presets={"circuit": "pooling", "kernel_size": 3, "stride": 1, "size": 64}
        | {"normalisation": "unit", "batch_size": 32},
        filter_is_first=True,
    ),
    "qcnn": Model(
        qcnn,
        reads={"classical", "trainable"},
        twin_reads={"classical"},
        presets={"circuit": "qcnn", "encoding": "amplitude", "size": 8}
        | {"learning_rate": 0.02, "batch_size": 32},
        window_size=lambda architecture: math.prod(architecture.input_shape),
        twin_has_filter_shape=False,
    ),
    "linear": Model(linear, set(), has_filter=False),
}


def find_model(name: object) -> Model:
    """What is known of a network. A user's own may read any key, and is watched when built."""
    return MODELS.get(str(name), Model(qccnn, MODEL_KEYS))


def is_quantum(model: str, classical: bool | None) -> bool:
    """Whether a job with these two settings has a quantum layer."""
    return not classical and find_model(model).has_filter


def window_size(architecture: Architecture) -> int:
    """How many values the model gives its filter at a time."""
    return find_model(architecture.model).window_size(architecture)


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
