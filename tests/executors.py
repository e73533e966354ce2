"""Makes the simulator use one of its executors, whatever that costs."""

import math

from qiskit_qccnn.simulator import simulator
from qiskit_qccnn.simulator.compiled import Compiled
from qiskit_qccnn.simulator.simulator import Executors
from qiskit_qccnn.simulator.translation import Translation

EXECUTORS = ["kernel", "spread kernel", "network kernel", "plain", "network"]


def spread_kernel(self, filters, count, like):
    spread = 32 // like.itemsize
    fits = 2**self._plan.width >= spread and not (self._distribution or self._amplitudes)
    return self._plan_kernel(spread if fits else 1)


def network_kernel(self, *_):
    """By the order from qubit to qubit, if that is short."""
    network = self._network
    program = Translation(self._angles).of_network(network, network.orders[-1], 10**5)
    program = program or Translation(self._angles).of_network(network, network.orders[0], math.inf)
    return Compiled(program, self._bounds, self._kernel_in_torch)


def use_executor(name, monkeypatch):
    """Layers that have already run keep the kernel that they chose."""
    kernels = {
        "kernel": lambda self, *_: self._plan_kernel(1),
        "spread kernel": spread_kernel,
        "network kernel": network_kernel,
    }
    monkeypatch.setattr(Executors, "kernel", kernels.get(name, lambda self, *_: None))
    in_torch = "_network" if "network" in name else "_plain"
    monkeypatch.setattr(Executors, "torch_executor", lambda self, rows: getattr(self, in_torch))
    if "network" in name:  # a network cannot start from a given state
        monkeypatch.setattr(simulator, "after_preparation", lambda *_: None)
