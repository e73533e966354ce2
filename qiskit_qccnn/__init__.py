"""Quantum-classical convolutional networks, native to Qiskit."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiskit_qccnn.circuits import (
        FilterCircuit,
        pooling_circuit,
        reuploading_circuit,
        simple_pooling_circuit,
    )
    from qiskit_qccnn.nn import FilterQNN, QuantumConv2d, QuantumConv3d, QuantumLinear, get_backend
    from qiskit_qccnn.scheduler import PatchScheduler

__version__ = "0.1.0"

__all__ = [
    "FilterCircuit",
    "FilterQNN",
    "PatchScheduler",
    "QuantumConv2d",
    "QuantumConv3d",
    "QuantumLinear",
    "get_backend",
    "pooling_circuit",
    "reuploading_circuit",
    "simple_pooling_circuit",
]


def __getattr__(name: str) -> Any:
    # Importing torch and Qiskit takes seconds, which `--help` should not wait for.
    if name in __all__:
        for package in "circuits", "nn", "scheduler":
            module = importlib.import_module(f"{__name__}.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
