"""Tells how torch is running a step, which decides what may be used for it."""

import uuid
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import Parameter


class _Probe(torch.autograd.Function):
    """``torch.func`` refuses a function without ``setup_context``, and so shows itself."""

    @staticmethod
    def forward(ctx: Any) -> None:
        pass


def needs_plain_torch(first: Tensor, second: Tensor) -> bool:
    """Whether the step is being exported or transformed, so that only torch's operators will do."""
    if torch.compiler.is_exporting():
        return True
    try:
        _Probe.apply()
    except RuntimeError:
        return True
    return unpack_dual(first).tangent is not None or unpack_dual(second).tangent is not None


def is_ordinary(tensor: Tensor) -> bool:
    """Whether it is of no subclass, such as those that stand in for tensors in a compiler."""
    return type(tensor) is Tensor or type(tensor) is Parameter


class Named:
    """An object that an operator can be given by its ``name``, as operators take no objects."""

    everything: ClassVar[WeakValueDictionary[str, Any]] = WeakValueDictionary()

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self.everything[self.name] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Named.__init__(self)  # a copy has a name of its own
