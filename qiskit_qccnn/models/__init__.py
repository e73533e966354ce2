"""The papers' networks."""

from qiskit_qccnn.models.architecture import Architecture
from qiskit_qccnn.models.networks import MODELS, Builder, build_network, window_size

__all__ = ["MODELS", "Architecture", "Builder", "build_network", "window_size"]
