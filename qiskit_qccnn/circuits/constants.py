"""Arrays that are planned once in NumPy and then used wherever torch runs, in either precision."""

import numpy as np
import torch
from torch import Tensor


class Constant:
    """A NumPy array that keeps a torch copy for each torch device and precision it meets."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = np.array(array, order="C")
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}
        self._stacks: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        """The array where ``other`` is and, unless it holds indices, in its precision."""
        key = other.device, other.dtype
        if key not in self._copies:
            real = other.dtype.to_real()
            dtype = {"f": real, "c": real.to_complex(), "i": torch.int64}[self.array.dtype.kind]
            # A copy made in inference mode could never take part in a later backward pass.
            with torch.inference_mode(False):
                self._copies[key] = torch.tensor(self.array, dtype=dtype, device=other.device)
        return self._copies[key]

    def times(self, batch: Tensor) -> Tensor:
        """Multiply each matrix of ``batch`` by this matrix from the left."""
        if batch.shape[0] > 1 and batch.shape[2] == 1:
            # One product is much faster than a batch of products with a single column each.
            return (batch.squeeze(2) @ self.like(batch).T).unsqueeze(2)
        key = batch.device, batch.dtype
        matrices = self._stacks.get(key)
        if matrices is None or matrices.shape[0] != batch.shape[0]:
            with torch.inference_mode(False):
                matrices = self._stacks[key] = self.like(batch).expand(batch.shape[0], -1, -1)
        return torch.bmm(matrices, batch)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Constant, (self.array,)
