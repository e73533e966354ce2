"""Runs rows of gate angles on the built-in simulator."""

import numpy as np
import torch

from qiskit_qccnn.circuits.angles import AngleMap
from qiskit_qccnn.circuits.expressions import Term
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.simulator import Simulator


class TorchProgram:
    """One measurement on the torch simulator, for the scheduler to draw shots from.

    With ``outputs``, it gives the observables instead of the distribution.
    """

    def __init__(self, measurement: Measurement, *, outputs: bool = False) -> None:
        column = {angle: Term("input", place) for place, angle in enumerate(measurement.angles)}
        count = max(column, default=-1) + 1
        angles = [{column[angle]: 1.0} if angle in column else {} for angle in range(count)]
        angle_map = AngleMap(angles, len(column), 0)  # type: ignore[arg-type]
        self._simulator = Simulator([measurement], angle_map, distribution=not outputs)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The probability of each outcome for each row."""
        inputs = torch.from_numpy(rows).T[None]
        return self._simulator(inputs, inputs[:, :0, :1])[0].T.numpy()
