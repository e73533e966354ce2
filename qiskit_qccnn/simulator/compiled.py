"""The compiled executor: a program as a convolution, with its passes made ready as needed."""

from typing import Any

import numpy as np
from torch import Tensor

from qiskit_qccnn.simulator.chunks import Function
from qiskit_qccnn.simulator.code import FORWARD, TO_PIXELS, TO_WEIGHTS, Code, assemble
from qiskit_qccnn.simulator.launch import Launch
from qiskit_qccnn.simulator.modes import Named
from qiskit_qccnn.simulator.program import Program
from qiskit_qccnn.simulator.windows import Sliding

_REMEMBERED_SHAPES = 64


class Compiled(Named):
    """A program, as a convolution of images on the CPU.

    Args:
        program: The program.
        bounds: ``(2, outputs)``; rounding must not take an output past these.
        plain: The same function of windows and weights, in ordinary torch, if it has gradients.

    Attributes:
        scales: For each output, the factor on its register and its two bounds.
    """

    def __init__(
        self, program: Program, bounds: np.ndarray | None = None, plain: Function | None = None
    ) -> None:
        super().__init__()
        self.program, self.plain = program, plain
        self.scales = np.empty((len(program.outputs), 3))
        self.scales[:, 0] = program.outputs["factor"]
        self.scales[:, 1:] = [-np.inf, np.inf] if bounds is None else bounds.T
        self._codes: dict[int, Code] = {}
        self._launches: dict[tuple, tuple[tuple[int, ...], Launch]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_launches": {}}  # machine code belongs to its process

    def code(self, which_pass: int) -> Code:
        """The code of a pass, which is assembled when it is first needed."""
        if which_pass not in self._codes:
            self._codes[which_pass] = assemble(self.program, which_pass)
        return self._codes[which_pass]

    def maps_shape(self, images: Tensor, weights: Tensor, sliding: Sliding) -> tuple[int, ...]:
        """``(N, filters × outputs, positions…)``, for weights ``(filters, P)``."""
        channels = weights.shape[0] * len(self.scales)
        return images.shape[0], channels, *sliding.positions(images.shape[2:])

    def forward(self, images: Tensor, weights: Tensor, sliding: Sliding) -> Tensor:
        """The maps."""
        shape, launch = self._launch(FORWARD, images, weights, sliding)
        maps = images.new_empty(shape)
        launch(images.contiguous(), weights.contiguous(), maps, 0, 0)
        return maps

    def backward(
        self, images: Tensor, weights: Tensor, slope: Tensor, sliding: Sliding, to_images: bool
    ) -> tuple[Tensor | None, Tensor]:
        """The slopes of the images, if asked for, and of the weights, from that of the maps."""
        _, launch = self._launch(TO_PIXELS if to_images else TO_WEIGHTS, images, weights, sliding)
        of_images = images.new_zeros(images.shape) if to_images else None
        # Each piece has a sum of its own, so that the result does not depend on the threads.
        is_whole = launch.pieces == 1
        sums = weights.new_zeros(weights.shape if is_whole else (launch.pieces, *weights.shape))
        tensors = images.contiguous(), weights.contiguous(), slope.contiguous()
        launch(*tensors, 0 if of_images is None else of_images.data_ptr(), sums.data_ptr())
        return of_images, sums if is_whole else sums.sum(0)

    def _launch(
        self, which_pass: int, images: Tensor, weights: Tensor, sliding: Sliding
    ) -> tuple[tuple[int, ...], Launch]:
        """The shape of the maps, and the function that runs a pass on tensors like these."""
        key = which_pass, images.shape, weights.shape, images.dtype, sliding
        if found := self._launches.get(key):
            return found
        code = self.code(which_pass)
        launch = Launch(code, self.scales, which_pass, images, len(weights), sliding)
        if len(self._launches) == _REMEMBERED_SHAPES:
            self._launches.clear()
        return self._launches.setdefault(key, (self.maps_shape(images, weights, sliding), launch))
