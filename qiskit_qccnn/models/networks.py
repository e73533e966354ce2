"""The networks that jobs can name, and what builds one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.models import hybrid, papers
from qiskit_qccnn.models.architecture import Architecture, Estimator
from qiskit_qccnn.models.settings import ModelSettings
from qiskit_qccnn.models.threshold import Threshold
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.backends import as_estimator
from qiskit_qccnn.nn.placement import quantum_layers

Builder = Callable[[Architecture, FilterCircuit, Estimator], nn.Module]

MODEL_KEYS = set(ModelSettings.model_fields) - {"model", "fit_threshold"}
"""The keys that only some models read."""

BACKBONE_KEYS = {"backbone", "fine_tune"}

_CONVOLUTION = {"classical", "trainable", "filters", "kernel_size", "stride"}


def _kernel_pixels(architecture: Architecture) -> int:
    return architecture.kernel_size**architecture.dims


@dataclass(frozen=True)
class Model:
    """A network that jobs can name, with all that they need to know of it. Calling it builds it.

    Attributes:
        build: The function that does so.
        reads: The keys of ``ModelSettings`` that it reads.
        twin_reads: Those that its classical twin reads, if they differ. A twin that has the
            filter's shape also reads ``random_features``.
        presets: The defaults that it brings to a job.
        steps: Unless ``epochs`` is given, it trains for enough epochs to take this many steps.
        window_size: How many values it gives its filter at a time.
        has_filter: Whether it has a quantum layer at all.
        filter_is_first: Whether nothing is learnt before that layer.
        twin_has_filter_shape: Whether its twin takes its numbers of inputs and outputs from it.
    """

    build: Builder
    reads: set[str]
    twin_reads: set[str] | None = None
    presets: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 0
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
        keys = self.twin_reads or self.reads
        return keys | {"random_features"} if self.twin_has_filter_shape else keys


MODELS = {
    "hybrid": Model(
        hybrid.hybrid,
        reads=_CONVOLUTION | BACKBONE_KEYS | {"width"},
        twin_reads=_CONVOLUTION | BACKBONE_KEYS | {"width", "activation"},
        presets={"encoding": "ry", "layers": 2, "filters": 4, "batch_size": 16}
        | {"optimiser": "adamw", "learning_rate": 0.005, "weight_decay": 0.3}
        | {"schedule": "one_cycle", "best_by": "last", "augment": True, "class_weights": True}
        | {"fit_threshold": True},
        steps=3000,
        window_size=hybrid.window_size,
        filter_is_first=True,
    ),
    "qccnn": Model(papers.qccnn, _CONVOLUTION, filter_is_first=True),
    "matic3d": Model(
        papers.matic3d,
        _CONVOLUTION,
        presets={"ansatz": "strongly", "scale": 1, "normalisation": "standard"},
    ),
    "kulkarni": Model(
        papers.kulkarni,
        reads={"classical", "trainable", "filters", "width"},
        twin_reads={"classical", "trainable", "filters", "width", "activation"},
        presets={"ansatz_reps": 3, "scale": 1, "normalisation": "unit", "optimiser": "sgd"}
        | {"learning_rate": 0.01, "batch_size": 32, "best_by": "last"},
        window_size=lambda _: 2,
    ),
    "melanoma": Model(
        papers.melanoma,
        _CONVOLUTION | {"width"},
        presets={"circuit": "pooling", "kernel_size": 3, "stride": 1, "size": 64}
        | {"normalisation": "unit", "batch_size": 32},
        filter_is_first=True,
    ),
    "qcnn": Model(
        papers.qcnn,
        reads={"classical", "trainable"},
        twin_reads={"classical"},
        presets={"circuit": "qcnn", "encoding": "amplitude", "size": 8}
        | {"learning_rate": 0.02, "batch_size": 32},
        window_size=lambda architecture: math.prod(architecture.input_shape),
        twin_has_filter_shape=False,
    ),
    "linear": Model(papers.linear, set(), has_filter=False),
}


def find_model(name: object) -> Model:
    """What is known of a network. A user's own may read any key, and is watched when built."""
    return MODELS.get(
        str(name), Model(papers.qccnn, MODEL_KEYS - BACKBONE_KEYS - {"random_features"})
    )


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
    if type(network) is not nn.Sequential:
        network = nn.Sequential(network)
    if architecture.fit_threshold:
        network.add_module("threshold", Threshold(architecture.outputs))
    return network
