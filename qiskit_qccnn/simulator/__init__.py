"""The ``torch`` back end: a circuit compiled into a batched, differentiable program."""

from qiskit_qccnn.simulator.chunks import chunked
from qiskit_qccnn.simulator.simulator import Simulator

__all__ = ["Simulator", "chunked"]
