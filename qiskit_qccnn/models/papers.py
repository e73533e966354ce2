"""The papers' networks, each with its classical twin."""

from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.architecture import Architecture, Estimator
from qiskit_qccnn.models.stack import Stack
from qiskit_qccnn.nn import QuantumLinear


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
    architecture.require_dims(3)
    stack = Stack(architecture)
    for channels, kernel_size, stride in (2, 5, 2), (4, 2, 1), (8, 2, 1):
        stack.conv(channels, kernel_size, stride)
        stack.add(nn.ReLU())
        stack.normalise()
        if min(stack.sides) >= 6:
            stack.pool()
        stack.add(nn.Dropout(0.2))
    stack.convolve(architecture.convolution(stack.channels, circuit, backend), "features")
    stack.normalise()
    stack.add(nn.Dropout(0.5))
    stack.flatten()
    return stack.finish()


def kulkarni(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """Kulkarni's network: convolutions, then dense layers around a quantum one of two inputs.

    A convolution that would leave nothing to pool is left out, so it also takes 28×28 images.
    """
    architecture.require_dims(2)
    stack = Stack(architecture)
    for channels in 32, 64, 64:
        if min(stack.sides) > 2:
            stack.conv(architecture.scaled(channels), 5, stride=2, padding=2)
            stack.add(nn.ReLU())
            stack.pool()
    stack.flatten()
    for features in architecture.scaled(1024), circuit.num_inputs:
        stack.dense(features)
        stack.add(nn.ReLU())
    stack.add(architecture.dense(circuit, backend), "features")
    stack.channels = architecture.filters * circuit.num_outputs
    return _glorot(stack.finish(one_neuron=True))


def melanoma(architecture: Architecture, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
    """The melanoma network: quantum filters, two convolutions, and four dense layers.

    Several feature maps are first joined into one by a linear layer on each position.
    """
    architecture.require_dims(2)
    stack = Stack(architecture)
    stack.convolve(architecture.convolution(stack.channels, circuit, backend), "features")
    if stack.channels > 1:
        stack.conv(1, 1)
    for _ in range(2):
        stack.conv(architecture.scaled(32), 3)
        stack.add(nn.ReLU())
        stack.pool()
    stack.flatten()
    for _ in range(4):
        stack.dense(architecture.scaled(256))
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


class _Logarithm(nn.Module):
    """Probabilities to logits. Shots and mitigation can give probabilities of 0 or below."""

    def forward(self, input: Tensor) -> Tensor:
        return (input.relu() + 1e-6).log()


def _glorot(network: nn.Module) -> nn.Module:
    """Start from Keras's defaults, in which both networks were written."""
    for layer in network.modules():
        # A subclass, such as random features, has chosen its own weights.
        if type(layer) in (nn.Linear, nn.Conv2d):
            nn.init.xavier_uniform_(layer.get_parameter("weight"))
            nn.init.zeros_(layer.get_parameter("bias"))
    return network
