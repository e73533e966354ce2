"""The settings that say which filter a job uses."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from qiskit_qccnn import circuits
from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Flag, setting


class NamedCircuit(NamedTuple):
    """A circuit that jobs can name.

    Attributes:
        function: The function of ``qiskit_qccnn.circuits`` that builds it.
        reads: The settings that the function is given.
        presets: The defaults that it brings to a job.
    """

    function: str
    reads: set[str]
    presets: Mapping[str, Any] = {}

    def build(self, num_inputs: int, **arguments: Any) -> circuits.FilterCircuit:
        """The filter, for windows of this many pixels."""
        return getattr(circuits, self.function)(num_inputs, **arguments)


CIRCUITS = {
    "reuploading": NamedCircuit(
        "reuploading_circuit", {"encoding", "scale", "ansatz", "layers", "ansatz_reps"}
    ),
    "simple_pooling": NamedCircuit(
        "simple_pooling_circuit", {"scale"}, {"scale": math.pi, "normalisation": "unit"}
    ),
    "pooling": NamedCircuit("pooling_circuit", {"scale"}),
    "random": NamedCircuit(
        "random_circuit",
        {"encoding", "scale", "seed"},
        {"encoding": "threshold", "trainable": False},
    ),
    "qcnn": NamedCircuit("qcnn_circuit", {"encoding", "scale", "classes"}),
}
"""The built-in circuits. ``classes`` is not a setting, but the number that the data have."""


class CircuitSettings(Schema, title="Circuit"):
    """A filter."""

    circuit: str = setting(
        "reuploading",
        f"One of {', '.join(f'`{name}`' for name in CIRCUITS)}, or a .py, .qpy or .qasm file.",
    )
    encoding: str = setting(
        "rx", "One of `rx`, `ry`, `higher_order`, `amplitude`, `threshold`, or a .py file."
    )
    ansatz: str = setting("basic", "One of `basic`, `strongly`, or a .py file.")
    layers: int = setting(1, "Uploads of the data.", ge=1, le=100)
    ansatz_reps: int = setting(1, "Ansatz layers after each upload.", ge=0, le=100)
    scale: float = setting(math.pi / 4, "Radians for a pixel of 1.")
    entangled: bool = setting(
        True,
        "Keep the gates on several qubits, or remove all but swaps, in the encoding too.",
        Flag("--entangled/--unentangled"),
    )
