from .encodings import Encoding
from .filter import FilterCircuit
from .grid import Grid, find_grid
from .pixel_maps import Amplitudes, PixelMap, Threshold
from .pooling import pooling_circuit, pooling_tree, simple_pooling_circuit
from .qcnn import qcnn_circuit
from .qnode import from_pennylane
from .random_filter import random_circuit
from .reuploading import reuploading_circuit
from .stock_qnn import from_qnn
from .unentangled import without_entanglement

__all__ = [
    "Amplitudes",
    "Encoding",
    "FilterCircuit",
    "Grid",
    "PixelMap",
    "Threshold",
    "find_grid",
    "from_pennylane",
    "from_qnn",
    "pooling_circuit",
    "pooling_tree",
    "qcnn_circuit",
    "random_circuit",
    "reuploading_circuit",
    "simple_pooling_circuit",
    "without_entanglement",
]
