"""Zero-noise extrapolation."""

import math
from collections.abc import Sequence


def extrapolation_weights(factors: Sequence[int]) -> dict[int, float]:
    """The weight of each noise factor's value in the polynomial through all of them, at zero.

    The result is linear in the measured values, so it can be fitted and interpolated as they can.

    Example:
        >>> extrapolation_weights([1, 3])
        {1: 1.5, 3: -0.5}
    """
    return {
        factor: math.prod(other / (other - factor) for other in factors if other != factor)
        for factor in factors
    }
