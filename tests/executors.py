"""Makes the simulator use one of its executors, whatever that costs."""

from qiskit_qccnn.simulator import simulator
from qiskit_qccnn.simulator.simulator import Executors

EXECUTORS = ["kernel", "network kernel", "plain", "network"]


def use_executor(name, monkeypatch):
    """Layers that have already run keep the kernel that they chose."""
    kernels = {
        "kernel": lambda self, rows: self._plan_kernel,
        "network kernel": lambda self, rows: self._translate_network(),
    }
    monkeypatch.setattr(Executors, "fastest_kernel", kernels.get(name, lambda self, rows: None))
    in_torch = "_network" if "network" in name else "_plain"
    monkeypatch.setattr(Executors, "_torch_executor", lambda self, rows: getattr(self, in_torch))
    if "network" in name:  # a network cannot start from a given state
        monkeypatch.setattr(simulator, "after_preparation", lambda *_: None)
