"""Prepared images that stay on disk, behind the interface of a tensor."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.formats.arrays import MAX_WHOLE_BYTES
from qiskit_qccnn.data.store.pixel_file import PixelFile

_ABOUT_THE_SHAPE = {"__get__", "__len__", "dim", "element_size", "numel", "size"}
"""The operations that may need no pixels. ``__get__`` is that of every property."""

_IN_PLACE = re.compile(r".*[^_]_|__(set|setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow))__")
"""The names of the operations that change their first argument, as ``mul_`` and ``/=`` do."""


class StoredImages(Tensor):
    """Normalised images ``(N, channels, …)`` that are read from a store when they are indexed.

    ``images[rows]`` is an ordinary tensor, and reads only those rows. The shape, iteration and
    ``split`` need no more memory either. Any other operation reads all the images first, and one
    that would change them in place is refused.
    """

    _pixels: PixelFile
    _rows: Tensor
    _normalise: Callable[[np.ndarray], Tensor]

    @classmethod
    def of(
        cls, pixels: PixelFile, rows: Tensor, normalise: Callable[[np.ndarray], Tensor]
    ) -> StoredImages:
        """These rows of a store, as ``normalise`` gives them."""
        # The tensor itself is one number, which can never be mistaken for a pixel.
        blank = torch.full((), math.nan, dtype=torch.float32, device="cpu")
        images = blank.expand(len(rows), *pixels.shape[1:]).as_subclass(cls)
        images._pixels, images._rows, images._normalise = pixels, rows, normalise
        return images

    def __getitem__(self, index: Any) -> Tensor:
        first, *others = index if isinstance(index, tuple) and index else [index]
        if not _chooses_rows(first) or not all(isinstance(each, int | slice) for each in others):
            return self[:][index]
        rows = self._rows[first]
        size = 4 * rows.numel() * math.prod(self.shape[1:])
        if size > MAX_WHOLE_BYTES:
            raise InputError(
                f"{rows.numel():,} of these images take {size / 2**30:.1f} GiB, which is too much "
                f"for memory. Index them a batch at a time."
            )
        images = self._normalise(self._pixels[rows.reshape(-1).numpy()])
        return images[slice(None) if rows.ndim else 0, *others]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def split(self, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
        """As ``Tensor.split``. Parts along the first axis stay on disk too."""
        if dim != 0:
            return self[:].split(split_size, dim)
        parts = self._rows.split(split_size)
        return tuple(self.of(self._pixels, rows, self._normalise) for rows in parts)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"StoredImages(shape={tuple(self.shape)})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._pixels.path is None:  # no other process could open the file
            return self[:].__reduce_ex__(protocol)
        return self.of, (self._pixels, self._rows, self._normalise)

    def __deepcopy__(self, memo: dict) -> StoredImages:
        return self  # it cannot change

    @classmethod
    def __torch_function__(
        cls, func: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _ABOUT_THE_SHAPE:
            answer = super().__torch_function__(func, types, args, kwargs)
            if not isinstance(answer, Tensor):
                return answer
        target = args[0] if _IN_PLACE.fullmatch(name) and args else kwargs.get("out")
        if isinstance(target, cls):
            # Torch would swallow a TypeError from an operator, and go on with a copy.
            raise InputError("Images on disk cannot be changed. Take a copy, as in images[rows].")
        return func(*_in_memory(args), **{key: _in_memory(own) for key, own in kwargs.items()})


def _chooses_rows(index: object) -> bool:
    if isinstance(index, Tensor | np.ndarray | list):
        return np.ndim(index) <= 1
    return isinstance(index, int | np.integer | slice) and not isinstance(index, bool)


def _in_memory(argument: Any) -> Any:
    if isinstance(argument, StoredImages):
        return argument[:]
    if type(argument) in (list, tuple):
        return type(argument)(map(_in_memory, argument))
    return argument
