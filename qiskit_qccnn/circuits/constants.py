"""Arrays that are planned once in NumPy and then used wherever torch runs, in either precision."""

import numpy as np
import torch
from torch import Tensor


class Constant:
    """A NumPy array that keeps a torch copy for each torch device and precision it meets."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = np.array(array, order="C")
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        """The array where ``other`` is and, unless it holds indices, in its precision."""
        key = other.device, other.dtype
        dtype = torch.int64 if self.array.dtype.kind == "i" else other.dtype
        if type(other) not in (Tensor, torch.nn.Parameter):
            # A compiler or an exporter is tracing the step, and what it makes is of no use later.
            return torch.tensor(self.array, dtype=dtype, device=other.device)
        if key not in self._copies:
            # A copy made in inference mode could never take part in a later backward pass, and one
            # made under torch.func is wrapped for that call alone.
            with torch.inference_mode(False):
                copy = torch.tensor(self.array, dtype=dtype, device=other.device)
            self._copies[key] = torch.func.debug_unwrap(copy)
        return self._copies[key]

    def times(self, batch: Tensor) -> Tensor:
        """Multiply each matrix of ``batch`` by this matrix from the left."""
        if batch.shape[0] > 1 and isinstance(batch.shape[2], int) and batch.shape[2] == 1:
            # One product is much faster than a batch of products with a single column each.
            return (batch.squeeze(2) @ self.like(batch).T).unsqueeze(2)
        return torch.bmm(self.like(batch).expand(batch.shape[0], -1, -1), batch)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Constant, (self.array,)
