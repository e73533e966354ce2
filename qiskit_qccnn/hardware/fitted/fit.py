"""A filter's outputs for any window, from the values that a device gave at its nodes."""

import math

import numpy as np
import scipy

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.hardware.fitted.design import Design, Goal
from qiskit_qccnn.hardware.fitted.windows import circuit_inputs, find_distinct
from qiskit_qccnn.hardware.record import FitRecord

_WINDOWS_AT_A_TIME = 2**14

_SAME_WINDOW = 1e-3
"""Windows that are nearer to each other differ only by rounding."""

_STANDARD_ERRORS = 2
"""A fit fails if its error passes the limit by more than this many of the check's own."""


class Fit:
    """One filter, fitted by least squares.

    Args:
        circuit: The filter.
        design: What was measured.
        means: ``(nodes + checks, outputs)``; the measured values.
        variances: Their variances.
    """

    def __init__(
        self, circuit: FilterCircuit, design: Design, means: np.ndarray, variances: np.ndarray
    ) -> None:
        self.circuit, self.design, self.means, self.variances = circuit, design, means, variances

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """``(windows, outputs)``."""
        return self.from_nodes(windows, self.means[: len(self.design.nodes)])

    def from_nodes(self, windows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The windows' values, if the nodes have ``values (nodes, any)``."""
        basis = self.design.basis
        if basis is None:
            distances, places = self._nearest_nodes(windows)
            if distances.max(initial=0) > _SAME_WINDOW:
                raise InputError(
                    "The fitted plan saw a sample of these windows, which missed a rare one. Use "
                    "`plan='packed'`, which is cheap where so few windows differ."
                )
            return values[places]
        first, places = find_distinct(self.circuit, windows)
        coefficients = self.design.solver @ values
        parts = np.array_split(windows[first], 1 + len(first) // _WINDOWS_AT_A_TIME)
        return np.vstack([basis(part) @ coefficients for part in parts])[places]

    def anchors(self, windows: np.ndarray) -> np.ndarray:
        """The windows whose values these get: themselves or, without a basis, the nearest nodes."""
        return windows if self.design.basis else self.design.nodes[self._nearest_nodes(windows)[1]]

    def check(self, goal: Goal, shots: int) -> FitRecord:
        """Hold the fit against the windows that were measured and that it has not seen."""
        design, nodes = self.design, len(self.design.nodes)
        allowed = goal.error or math.sqrt(self.variances.mean() * shots / goal.shots)
        misfit = noise = error = None
        passed = True
        if len(design.checks):
            misfit = math.sqrt(np.square(self(design.checks) - self.means[nodes:]).mean())
            noise = math.sqrt(self.variances[nodes:].mean())
            error = math.sqrt(max(misfit**2 - noise**2, 0))
            doubt = (noise**2 + allowed**2) * math.sqrt(2 / self.means[nodes:].size)
            passed = error**2 <= allowed**2 + _STANDARD_ERRORS * doubt + 1e-12
        return FitRecord(
            windows=design.distinct,
            rank=design.rank,
            nodes=nodes,
            checks=len(design.checks),
            shots=shots,
            misfit=misfit,
            shot_noise=noise,
            error=error,
            allowed_error=allowed,
            passed=passed,
        )

    def _nearest_nodes(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each window is from a node, and from which."""
        if not self.circuit.num_inputs:
            return np.zeros(len(windows)), np.zeros(len(windows), dtype=int)
        tree = scipy.spatial.KDTree(circuit_inputs(self.circuit, self.design.nodes))
        return tree.query(circuit_inputs(self.circuit, windows))
