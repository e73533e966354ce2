"""The workloads: a layer and a batch of images each."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qiskit_qccnn import (
    FilterCircuit,
    QuantumConv2d,
    QuantumConv3d,
    pooling_circuit,
    reuploading_circuit,
)


@dataclass
class Case:
    name: str
    circuit: Callable[[], FilterCircuit]
    images: tuple[int, ...] = (8, 1, 28, 28)
    kernel: tuple[int, ...] = (2, 2)
    stride: int | tuple[int, ...] = 2
    filters: int = 1
    input_gradients: bool = False

    def layer(self, backend="torch"):
        circuit, channels = self.circuit(), self.images[1]
        kind = QuantumConv2d if len(self.kernel) == 2 else QuantumConv3d
        return kind(
            channels,
            self.filters * circuit.num_outputs,
            self.kernel,
            self.stride,
            groups=channels,
            circuit=circuit,
            backend=backend,
        )


class Workload:
    """A case with its random images, and the same data as flat windows for the peers."""

    def __init__(self, case, backend="torch", device="cpu"):
        torch.manual_seed(0)
        self.case, self.layer = case, case.layer(backend).to(device)
        self.circuit = self.layer.circuit
        self.images = (torch.rand(case.images) * 2 - 1).to(device)
        self.images.requires_grad_(case.input_gradients)
        with torch.no_grad():
            self.slope = torch.randn_like(self.layer(self.images))
        patches = self.images.detach()
        for axis, size in enumerate(case.kernel):
            patches = patches.unfold(2 + axis, size, self.layer.stride[axis])
        flat = patches.transpose(0, 1).reshape(case.images[1], -1, self.circuit.num_inputs)
        self.windows = flat.expand(case.filters, -1, -1).contiguous()
        self.weights = self.layer.weight.detach()
        self.flat_slope = self.flatten(self.slope)

    def flatten(self, maps):
        """Feature maps as (filters, windows, outputs)."""
        shape = self.case.filters, self.circuit.num_outputs, -1
        return maps.detach().transpose(0, 1).reshape(shape).transpose(1, 2).contiguous()

    def step(self):
        """One forward and backward pass through the public layer."""
        self.layer.weight.grad = self.images.grad = None
        maps = self.layer(self.images)
        maps.backward(self.slope)
        return maps

    def check(self, values, gradient, count=None):
        """Fail unless a peer got our values and, given all windows, our weight gradient."""
        ours = self.flatten(self.step())[:, :count].cpu()
        torch.testing.assert_close(values.float().cpu(), ours, atol=2e-4, rtol=0)
        if ours.shape[1] == self.windows.shape[1]:
            expected = self.layer.weight.grad.cpu()
            tolerance = 1e-3 * expected.abs().max().item()
            torch.testing.assert_close(gradient.float().cpu(), expected, atol=tolerance, rtol=0)


def built_in(num_inputs, encoding, layers=1, **options):
    return lambda: reuploading_circuit(num_inputs, encoding=encoding, layers=layers, **options)


def probabilities(num_inputs, layers):
    def make():
        own = reuploading_circuit(num_inputs, encoding="ry", layers=layers)
        parameters = own.input_params, own.weight_params
        # Qubit 0 comes last, and so is the highest bit of an outcome, as it is for the peers.
        return FilterCircuit(own.circuit, *parameters, probabilities=range(num_inputs)[::-1])

    return make


def controlled_rotations():
    x, w = ParameterVector("x", 4), ParameterVector("w", 24)
    circuit, weights = QuantumCircuit(4), iter(w)
    for _ in range(2):
        for qubit in range(4):
            circuit.ry(x[qubit], qubit)
            circuit.rz(next(weights), qubit)
        for gate in circuit.crx, circuit.cry:
            for qubit in range(4):
                gate(next(weights), qubit, (qubit + 1) % 4)
    return FilterCircuit(circuit, x, w)


def trainable_scaling():
    x, w = ParameterVector("x", 4), ParameterVector("w", 36)
    circuit, weights = QuantumCircuit(4), iter(w)
    for _ in range(3):
        for qubit in range(4):
            circuit.ry(next(weights) * x[qubit] + next(weights), qubit)
            circuit.rz(next(weights), qubit)
        for qubit in range(3):
            circuit.cz(qubit, qubit + 1)
    return FilterCircuit(circuit, x, w)


def volume(reps):
    circuit = built_in(8, "rx", ansatz="strongly", ansatz_reps=reps, scale=1.0)
    name = f"Matic's 3D layer, {reps} ansatz layer{'s' * (reps > 1)}"
    return Case(name, circuit, (16, 8, 7, 7, 3), (2, 2, 2), filters=8, input_gradients=True)


RX = Case("RX, 4 qubits, 1 layer", built_in(4, "rx"))
HIGHER_ORDER = Case("Higher-order, 1 layer", built_in(4, "higher_order"))
CORE = [
    RX,
    Case("RY, 4 layers", built_in(4, "ry", 4)),
    HIGHER_ORDER,
    Case("Higher-order, 5 layers", built_in(4, "higher_order", 5)),
    Case("Higher-order, 5 layers, 128 images", built_in(4, "higher_order", 5), (128, 1, 28, 28)),
    Case("RX, 8 qubits, 2 layers", built_in(8, "rx", 2), (16, 1, 28, 28), (2, 4), (2, 4)),
    Case("RY, 9 qubits, 2 layers", built_in(9, "ry", 2), kernel=(3, 3), stride=1),
]
FURTHER = [
    Case("Controlled rotations", controlled_rotations),
    Case("Trainable scaling", trainable_scaling),
    Case("Amplitude", built_in(4, "amplitude")),
    Case("RY, 2 qubits, 3 layers", built_in(2, "ry", 3), kernel=(1, 2)),
    Case("RY, 6 qubits, 2 layers", built_in(6, "ry", 2), kernel=(2, 3)),
    Case("RY, 2 layers, 1 image", built_in(4, "ry", 2), (1, 1, 28, 28)),
    Case("RY, 2 layers, 256 images", built_in(4, "ry", 2), (256, 1, 28, 28)),
    Case("RY, 2 layers, input gradients", built_in(4, "ry", 2), input_gradients=True),
    Case("RY, 2 layers, 8 filters", built_in(4, "ry", 2), filters=8),
    Case("RY, 2 layers, 4 filters, 32 images", built_in(4, "ry", 2), (32, 1, 28, 28), filters=4),
    volume(1),
    volume(2),
]
PROBABILITIES = [
    Case(
        f"Probabilities, {n} qubits",
        probabilities(n, 2),
        (8, 1, 28, 7 * n),
        (2, n // 2),
        (2, n // 2),
    )
    for n in (4, 6, 8, 10)
]
WIDE = [
    Case(f"Ten layers, {n} qubits", built_in(n, "ry", 10), (count, 1, 1, n), (1, n))
    for n, count in [(14, 8), (16, 4), (18, 2), (20, 1)]
]
MELANOMA = [
    Case("Melanoma, 9 qubits", lambda: pooling_circuit(9), (1, 1, 64, 64), (3, 3), 1),
    Case("Melanoma, 16 qubits", lambda: pooling_circuit(16), (1, 1, 64, 64), (4, 4), 1),
]
