"""What describes a network, and the one layer in which a model and its twin differ."""

from typing import Any

from pydantic import Field, PositiveInt
from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.random_features import RandomFeatures, RandomFeatures2d, RandomFeatures3d
from qiskit_qccnn.models.settings import ModelSettings
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d, QuantumLinear

type Estimator = str | BaseEstimatorV2


class Architecture(ModelSettings):
    """A network, apart from its circuit and weights: a job's settings for it, and its data's shape.

    Those settings are the ones under "Model" in ``docs/settings.md``. For a network of your own,
    ``model`` is ``"custom"``.

    Attributes:
        input_shape: The channels and the size of an image or a volume.
        outputs: The number of logits.
        multilabel: Whether each logit is a label of its own.
    """

    input_shape: tuple[PositiveInt, ...] = Field(min_length=3, max_length=4)
    outputs: PositiveInt
    multilabel: bool = False
    filters: PositiveInt = 1  # Only a job has a limit on them.

    @property
    def dims(self) -> int:
        """2 for images and 3 for volumes."""
        return len(self.input_shape) - 1

    def require_dims(self, dims: int, subject: str | None = None) -> None:
        """Refuse volumes where images are needed, and the reverse."""
        if self.dims != dims:
            subject = subject or f"The model {self.model!r}"
            raise InputError(
                f"{subject} takes {dims}D images, got the size {self.input_shape[1:]}."
            )

    def scaled(self, units: int) -> int:
        """The size of a classical layer that has this many units at a ``width`` of 1."""
        return max(1, round(units * self.width))

    def convolution(
        self,
        channels: int,
        circuit: FilterCircuit,
        backend: Estimator,
        *,
        within_slices: bool = False,
    ) -> nn.Module:
        """The quantum convolution, with filters for each channel, or its classical twin.

        The twin has as many feature maps and, like the papers', no activation. With
        ``within_slices``, a window of a volume is one slice thick.
        """
        maps = channels * self.filters * circuit.num_outputs
        kernel: Any = self.kernel_size
        stride: Any = self.stride
        is_volume = self.dims == 3
        if is_volume and within_slices:
            kernel, stride = (1, kernel, kernel), (1, stride, stride)
        shape = channels, maps, kernel, stride
        layer: nn.Module
        if self.classical and self.random_features:
            return (RandomFeatures3d if is_volume else RandomFeatures2d)(*shape, groups=channels)
        if self.classical:
            layer = (nn.Conv3d if is_volume else nn.Conv2d)(*shape, groups=channels)
        else:
            quantum = QuantumConv3d if is_volume else QuantumConv2d
            layer = quantum(*shape, groups=channels, circuit=circuit, backend=backend)
        return layer.requires_grad_(self.trainable)

    def dense(self, circuit: FilterCircuit, backend: Estimator) -> nn.Module:
        """The quantum layer on a row of features, or its classical twin with an activation."""
        shape = circuit.num_inputs, self.filters * circuit.num_outputs
        layer: nn.Module
        if self.classical and self.random_features:
            return RandomFeatures(*shape)
        if self.classical:
            layer = nn.Sequential(nn.Linear(*shape), self.twin_activation())
        else:
            layer = QuantumLinear(*shape, circuit=circuit, backend=backend)
        return layer.requires_grad_(self.trainable)

    def twin_activation(self) -> nn.Module:
        """What stands for the filter's own bend in a twin."""
        return nn.Tanh() if self.activation == "tanh" else nn.ReLU()
