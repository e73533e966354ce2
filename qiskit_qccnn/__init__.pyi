from ._checks import InputError
from .circuits import FilterCircuit, pooling_circuit, reuploading_circuit, simple_pooling_circuit
from .nn import (
    FilterQNN,
    FilterSamplerQNN,
    QuantumConv1d,
    QuantumConv2d,
    QuantumConv3d,
    QuantumLinear,
    export_onnx,
    get_backend,
)
from .scheduler import PatchScheduler

__version__: str

__all__ = [
    "FilterCircuit",
    "FilterQNN",
    "FilterSamplerQNN",
    "InputError",
    "PatchScheduler",
    "QuantumConv1d",
    "QuantumConv2d",
    "QuantumConv3d",
    "QuantumLinear",
    "export_onnx",
    "get_backend",
    "pooling_circuit",
    "reuploading_circuit",
    "simple_pooling_circuit",
]
