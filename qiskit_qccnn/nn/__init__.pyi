from .backends import get_backend
from .base import QuantumLayer
from .conv import QuantumConv1d, QuantumConv2d, QuantumConv3d
from .export import export_onnx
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
    "export_onnx",
    "get_backend",
]
