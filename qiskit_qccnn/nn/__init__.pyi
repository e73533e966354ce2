from .backends import get_backend
from .base import QuantumLayer
from .conv import QuantumConv1d, QuantumConv2d, QuantumConv3d
from .interface import Backend
from .linear import QuantumLinear
from .qnn import FilterQNN, FilterSamplerQNN

__all__ = [
    "Backend",
    "FilterQNN",
    "FilterSamplerQNN",
    "QuantumConv1d",
    "QuantumConv2d",
    "QuantumConv3d",
    "QuantumLayer",
    "QuantumLinear",
    "get_backend",
]
