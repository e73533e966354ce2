"""Torch layers made from filters, and the back ends that they run on."""

from qiskit_qccnn.nn.backends import get_backend
from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.conv import QuantumConv2d, QuantumConv3d
from qiskit_qccnn.nn.interface import Backend
from qiskit_qccnn.nn.linear import QuantumLinear
from qiskit_qccnn.nn.qnn import FilterQNN

__all__ = [
    "Backend",
    "FilterQNN",
    "QuantumConv2d",
    "QuantumConv3d",
    "QuantumLayer",
    "QuantumLinear",
    "get_backend",
]
