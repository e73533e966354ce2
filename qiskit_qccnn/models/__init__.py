"""The papers' networks."""

from qiskit_qccnn.models.networks import Architecture, ModelName, build_network

__all__ = ["Architecture", "ModelName", "build_network"]
