"""What describes a network, and the one layer in which a model and its twin differ."""

from pydantic import Field, PositiveInt
from qiskit.primitives import BaseEstimatorV2
from torch import nn

from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models.settings import ModelSettings
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d


class Architecture(ModelSettings):
    """A network, apart from its circuit and weights: a job's settings for it, and its data's shape.

    Those settings are ``model`` (``"custom"`` for a network of your own), ``classical``,
    ``trainable``, ``filters``, ``kernel_size``, ``stride``, ``activation`` and ``width``.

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

    def convolution(
        self, channels: int, circuit: FilterCircuit, backend: str | BaseEstimatorV2
    ) -> nn.Module:
        """The quantum convolution, with filters for each channel, or its classical twin.

        The twin has as many feature maps and, like the papers', no activation.
        """
        maps = channels * self.filters * circuit.num_outputs
        shape = channels, maps, self.kernel_size, self.stride
        layer: nn.Module
        if self.classical:
            layer = (nn.Conv3d if self.dims == 3 else nn.Conv2d)(*shape, groups=channels)
        else:
            quantum = QuantumConv3d if self.dims == 3 else QuantumConv2d
            layer = quantum(*shape, groups=channels, circuit=circuit, backend=backend)
        return layer.requires_grad_(self.trainable)
