"""A thresholded window is one of few patterns of bits, whose outputs can be looked up."""

from functools import cached_property

import numpy as np
from torch import Tensor

from qiskit_qccnn.circuits.constants import Constant
from qiskit_qccnn.circuits.pixel_maps import Threshold


class Patterns:
    """Serves as a ``Grid`` does, with a node for each pattern."""

    def __init__(self, step: Threshold) -> None:
        self._step, self.size = step, 2**step.num_pixels

    @cached_property
    def nodes(self) -> Constant:
        """Windows ``(1, K, size)``; pixel ``k`` of node ``n`` has bit ``k`` of ``n``."""
        bits = (np.arange(self.size) >> np.arange(self._step.num_pixels)[:, None]) & 1
        return Constant(np.where(bits, np.inf, -np.inf)[None])

    def interpolate(self, windows: Tensor, values: Tensor) -> Tensor:
        """Outputs ``(F, O, W)`` at ``windows (1 or F, K, W)``, from ``values (F, O, size)``."""
        numbers = self._powers.times(self._step(windows))
        found = values.gather(2, numbers.long().expand(*values.shape[:2], -1))
        return found + 0 * numbers  # so that the windows get a gradient of zero

    def footprint(self, num_outputs: int) -> int:
        """About how many numbers a look-up handles for one window and filter."""
        return 4 * (self._step.num_pixels + num_outputs)

    def products(self, num_outputs: int) -> int:
        """How many multiplications in matrix products it takes."""
        return self._step.num_pixels

    @cached_property
    def _powers(self) -> Constant:
        return Constant(2.0 ** np.arange(self._step.num_pixels)[None])
