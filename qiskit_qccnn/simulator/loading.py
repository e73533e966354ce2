"""Finds gates that only prepare a window's amplitudes, which a simulator can load instead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit.circuit import ParameterVector

from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.encodings import amplitude_encoding
from qiskit_qccnn.circuits.lowering import Gate, lower
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.circuits.pixel_maps import Amplitudes


def after_preparation(measurement: Measurement, angles: AngleMap) -> Measurement | None:
    """The rest of a measurement that starts by preparing ``Amplitudes.state``.

    It is ``None`` if the measurement starts otherwise, has noise, or uses the window again.
    """
    step, affine = angles.pixel_map, angles.affine
    # A subclass may give angles that prepare another state.
    if type(step) is not Amplitudes or step.num_qubits != measurement.num_qubits:
        return None
    expected, _ = lower(amplitude_encoding(ParameterVector("x", step.num_values), 1))
    first, rest = measurement.gates[: len(expected)], measurement.gates[len(expected) :]
    if measurement.noisy or _outline(first) != _outline(expected):
        return None
    turned = [gate.angle for gate in first if gate.angle is not None]
    rows = affine.matrix[turned]
    if not np.array_equal(rows, np.eye(*rows.shape)):
        return None
    uploads_again = any(gate.angle in affine.moving_rows for gate in rest)
    return None if uploads_again else replace(measurement, gates=rest)


def _outline(gates: Sequence[Gate]) -> list[tuple]:
    return [(gate.operation.name, gate.qubits, gate.angle is None) for gate in gates]
