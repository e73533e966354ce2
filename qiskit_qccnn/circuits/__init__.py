"""Filters as Qiskit circuits, and the forms of them that back ends run."""

from qiskit_qccnn.circuits.filter import FilterCircuit
from qiskit_qccnn.circuits.grid import Grid, find_grid
from qiskit_qccnn.circuits.pixel_maps import Amplitudes, Threshold
from qiskit_qccnn.circuits.pooling import pooling_circuit, pooling_tree, simple_pooling_circuit
from qiskit_qccnn.circuits.qcnn import qcnn_circuit
from qiskit_qccnn.circuits.random_filter import random_circuit
from qiskit_qccnn.circuits.reuploading import reuploading_circuit
from qiskit_qccnn.circuits.unentangled import without_entanglement

__all__ = [
    "Amplitudes",
    "FilterCircuit",
    "Grid",
    "Threshold",
    "find_grid",
    "pooling_circuit",
    "pooling_tree",
    "qcnn_circuit",
    "random_circuit",
    "reuploading_circuit",
    "simple_pooling_circuit",
    "without_entanglement",
]
