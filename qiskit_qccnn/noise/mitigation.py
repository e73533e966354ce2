"""Corrects for known readout errors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise.names import Twirling

MAX_MITIGATED_QUBITS = 16
"""Mitigating a Pauli term on this many qubits turns it into 65,536 terms."""


def confusion(up: float, down: float, twirling: Twirling = "off") -> np.ndarray:
    """``[true, read]`` for a qubit that misreads 0 and 1 this often. Twirling evens the two out."""
    if twirling in ("readout", "all"):
        up = down = (up + down) / 2
    return np.array([[1 - up, up], [down, 1 - down]])


def mitigate_readout(measurement: Measurement, matrices: Sequence[np.ndarray]) -> Measurement:
    """Change what is made of the bits, so that known readout errors cancel on average.

    A misread Z has the mean ``a ⟨Z⟩ + b``, so each Z in a term is replaced by ``(Z - b) / a``. This
    needs no extra circuits, and multiplies the shot noise by ``1 / a`` for each qubit.
    Probabilities are multiplied by each qubit's inverse matrix, which comes to the same.

    Args:
        measurement: The measurement, simulated or real.
        matrices: ``[true, read]`` for each measured qubit.
    """
    up, down = np.array(matrices)[:, 0, 1], np.array(matrices)[:, 1, 0]
    a, b = 1 - up - down, down - up
    if np.abs(a).min() < 1e-9 or measurement.strings.sum(1).max() > MAX_MITIGATED_QUBITS:
        raise InputError(
            f"Readout mitigation needs readouts that are better than chance, and terms on no more "
            f"than {MAX_MITIGATED_QUBITS} qubits."
        )
    if measurement.bit_maps is not None:
        return measurement.with_bit_maps(np.linalg.inv(matrices).swapaxes(1, 2))
    terms: dict[tuple[bool, ...], np.ndarray] = {}
    for string, column in zip(measurement.strings, measurement.coefficients.T, strict=True):
        for kept in product(*([False, True] if used else [False] for used in string)):
            factor = np.prod((np.where(kept, 1, -b) / a)[string])
            terms[kept] = terms.get(kept, 0) + factor * column
    return replace(
        measurement, strings=np.array(list(terms)), coefficients=np.array(list(terms.values())).T
    )
