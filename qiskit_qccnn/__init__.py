"""Quantum-classical convolutional networks, native to Qiskit.

Importing torch and Qiskit takes seconds. So a package with an ``__init__.pyi`` lists its public
names there, and imports each on first use.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
