"""An estimator that turns many small requests into a few jobs."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.primitives import BaseEstimatorV2, DataBin, PrimitiveResult, PubResult
from qiskit.primitives.containers import EstimatorPubLike
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.noise import Calibration, Device
from qiskit_qccnn.scheduler.aer import AerProgram
from qiskit_qccnn.scheduler.job import FinishedJob
from qiskit_qccnn.scheduler.steps import NOT_FINITE, Program, Usage, estimate_rows

Terms = tuple[tuple[str, float], ...]
"""An observable as its Pauli labels and their coefficients."""

Outputs = list[Terms] | tuple[int, ...]
"""A list of observables, or a tuple of the qubits whose probabilities are wanted."""

_REMEMBERED_CIRCUITS = 64


class _Prepared(NamedTuple):
    outputs: Outputs
    circuit: FilterCircuit
    programs: dict[Measurement, Any]


class PatchScheduler(BaseEstimatorV2):
    """A ``BaseEstimatorV2`` for running one circuit on very many sets of parameters.

    All PUBs of a call that share a circuit are served together: equal rows are merged, observables
    that share a basis are read from the same shots, and the rows go out as one job for each basis.
    Each circuit is prepared once. It need not be transpiled, and idle qubits cost nothing.

    Args:
        shots: Shots for each row, drawn from the joint distribution of the measured qubits, or
            ``None`` for exact values. A PUB's ``precision`` overrides it with ``1 / precision²``
            shots, and a precision of 0 means exact.
        calibration: The device whose noise to simulate, or anything that a ``Device`` is made from.
        seed: Seeds the shots. Successive calls draw different ones. Without it they follow torch's
            generator, as dropout does, and so ``torch.manual_seed``.
        runner: Makes the program that runs a measurement. The default runs it on Aer.

    Attributes:
        device: The device whose noise is simulated, if any.
        runner: Makes the program that runs a measurement.
        usage: The rows, jobs and shots so far.

    Example:
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.rx(Parameter("x"), 0)
        >>> scheduler = PatchScheduler()
        >>> scheduler.run([(circuit, "Z", [[0.0], [1.0], [0.0]])]).result()[0].data.evs.round(2)
        array([1.  , 0.54, 1.  ])
        >>> scheduler.usage
        Usage(windows=0, rows_requested=3, rows=2, jobs=1, shots=0)
    """

    def __init__(
        self,
        *,
        shots: int | None = None,
        calibration: Calibration | NoiseModel | Device | None = None,
        seed: int | np.random.Generator | None = None,
        runner: Callable[[Measurement], Program] = AerProgram,
    ) -> None:
        self.shots = None if shots is None else check_count("shots", shots)
        self.device = calibration if isinstance(calibration, Device | None) else Device(calibration)
        self.usage = Usage()
        self._rng = np.random.default_rng(seed)
        self._following_torch = self._rng if seed is None else None
        self.runner = runner
        self._prepared: deque[_Prepared] = deque(maxlen=_REMEMBERED_CIRCUITS)

    @property
    def rng(self) -> np.random.Generator:
        """The generator for the next shots. Another can be assigned.

        Without a seed, each look at it seeds it anew from torch's generator, which a ``DataLoader``
        sets for each worker and epoch.
        """
        if self._rng is self._following_torch:
            seed = int(torch.randint(2**63 - 1, (), device="cpu"))
            self._rng.bit_generator.state = np.random.PCG64(seed).state
        return self._rng

    @rng.setter
    def rng(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def run(
        self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None
    ) -> FinishedJob:
        """Estimate the expectation values of each PUB."""
        coerced = [EstimatorPub.coerce(pub, precision) for pub in pubs]
        batches: dict[tuple[int, int | None], list[int]] = defaultdict(list)
        for index, pub in enumerate(coerced):
            batches[id(pub.circuit), self._shots_for(pub.precision)].append(index)
        results: dict[int, PubResult] = {}
        for (_, shots), indices in batches.items():
            batch = self._run_batch([coerced[index] for index in indices], shots)
            results.update(zip(indices, batch, strict=True))
        ordered = [results[index] for index in range(len(coerced))]
        return FinishedJob(PrimitiveResult(ordered, metadata={"version": 2}))

    def probabilities(
        self, circuit: QuantumCircuit, qubits: Sequence[int], values: np.ndarray
    ) -> np.ndarray:
        """``(rows, outcomes)``; the outcomes of ``qubits``, as in ``Statevector.probabilities``.

        Each row of ``values`` binds ``circuit.parameters``. The scheduler's shots, noise and
        mitigation apply.
        """
        prepared = self._prepare(circuit, tuple(qubits))
        wanted = np.ones((len(values), prepared.circuit.num_outputs), dtype=bool)
        return self._estimate(prepared, np.asarray(values), wanted, self.shots)[0]

    def measurements(self, circuit: FilterCircuit) -> list[Measurement]:
        """What is run for a filter, with the device's noise if there is one."""
        return [self.device.apply(m) if self.device else m for m in circuit.measurements]

    def _shots_for(self, precision: float | None) -> int | None:
        if precision is None:
            return self.shots
        return math.ceil(precision**-2 - 1e-9) if precision else None

    def _run_batch(self, pubs: list[EstimatorPub], shots: int | None) -> list[PubResult]:
        circuit = pubs[0].circuit
        parameters = list(circuit.parameters)
        numbers: dict[Terms, int] = {}
        blocks, entries, start = [], [], 0
        for pub in pubs:
            values, observables = pub.parameter_values, pub.observables
            blocks.append(values.as_array(parameters).reshape(values.size, len(parameters)))
            rows = np.arange(start, start + values.size).reshape(values.shape)
            terms = [tuple(observable.items()) for observable in np.asarray(observables).flat]
            columns = np.array([numbers.setdefault(t, len(numbers)) for t in terms], dtype=int)
            entries.append((rows, columns.reshape(observables.shape)))
            start += values.size
        wanted = np.zeros((start, len(numbers)), dtype=bool)
        for entry in entries:
            wanted[entry] = True
        prepared = self._prepare(circuit, list(numbers))
        means, variances = self._estimate(prepared, np.concatenate(blocks), wanted, shots)
        return [
            PubResult(
                DataBin(
                    evs=np.asarray(means[entry]),
                    stds=np.asarray(np.sqrt(variances[entry])),
                    shape=pub.shape,
                ),
                {"target_precision": shots**-0.5 if shots else 0.0, "shots": shots},
            )
            for pub, entry in zip(pubs, entries, strict=True)
        ]

    def _prepare(self, circuit: QuantumCircuit, outputs: Outputs) -> _Prepared:
        # Circuits can be changed in place, so a known one is recognised by its contents.
        for known in reversed(self._prepared):
            if known.outputs == outputs and known.circuit.runs(circuit):
                return known
        if isinstance(outputs, tuple):
            lowered = FilterCircuit(circuit, circuit.parameters, [], probabilities=outputs)
        else:
            width = circuit.num_qubits
            operators = [SparsePauliOp.from_list(terms, num_qubits=width) for terms in outputs]
            lowered = FilterCircuit(circuit, circuit.parameters, [], operators)
        self._prepared.append(_Prepared(outputs, lowered, self._programs(lowered)))
        return self._prepared[-1]

    def _estimate(
        self, prepared: _Prepared, values: np.ndarray, wanted: np.ndarray, shots: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and its variance for each row and observable that is ``wanted``."""
        inputs = torch.from_numpy(values).to(torch.float64).T[None]
        angles = prepared.circuit.angles(inputs, inputs[:, :0, :1])[0].T.numpy()
        if not np.isfinite(angles).all():
            raise InputError(NOT_FINITE)
        needed = {m: wanted[:, m.used_outputs].any(1) for m in prepared.programs}
        rows = {m: angles[:, m.angles][own] for m, own in needed.items()}
        shares = self._measure(prepared.programs, rows, shots)
        totals = np.zeros((2, *wanted.shape))
        for own, share in zip(needed.values(), shares, strict=True):
            totals[:, own] += share
        return totals[0], totals[1]

    def _programs(self, circuit: FilterCircuit) -> dict[Measurement, Any]:
        """Each measurement, and whatever ``_measure`` needs to run it."""
        return {m: self.runner(m) for m in self.measurements(circuit)}

    def _measure(
        self,
        programs: dict[Measurement, Any],
        rows: dict[Measurement, np.ndarray],
        shots: int | None,
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each measurement's share of each observable in its rows, and that share's variance."""
        rng = self.rng if shots else self._rng  # exact values take nothing from torch's generator
        return [
            estimate_rows(m, programs[m], own, shots, rng, self.usage) for m, own in rows.items()
        ]
