"""Any ``BackendV2`` but a device of IBM's, which runs jobs at once, with no journal and no cap."""

import numpy as np
from qiskit import transpile
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2

from qiskit_qccnn.hardware.outcomes import Outcome, count_shots
from qiskit_qccnn.hardware.packing import Load
from qiskit_qccnn.hardware.rehearsal import Rehearsal
from qiskit_qccnn.hardware.tiles import Chip


class Provider(Rehearsal):
    """Makes a rehearsal's jobs, and gives them to ``backend`` instead of simulating them."""

    def __init__(self, backend: BackendV2, chip: Chip, job_seconds: float) -> None:
        super().__init__(chip, job_seconds)
        self._backend = backend

    def _run(self, load: Load, rng: np.random.Generator | None) -> Outcome:
        circuit, values = load.pub()
        # The tiles have their places, so only the gates are translated.
        layout = list(range(circuit.num_qubits))
        native = transpile(circuit, self._backend, initial_layout=layout, optimization_level=0)
        options = {}
        if rng and hasattr(self._backend.options, "seed_simulator"):
            options["seed_simulator"] = int(rng.integers(2**31))
        sampler = BackendSamplerV2(backend=self._backend, options=options)
        (result,) = sampler.run([(native, values, load.shots)]).result()
        return Outcome.of(load, count_shots(result.data))
