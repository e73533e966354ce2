"""Filters as Qiskit circuits, and the forms of them that back ends run."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
