"""Every metric of one circuit, within a limit on time."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._threads import one_thread
from qiskit_qccnn.analysis.fisher import (
    dimension_from,
    fisher_eigenvalues,
    fisher_information,
    weight_effects,
)
from qiskit_qccnn.analysis.fourier import Spectrum, fourier_coefficients, fourier_spectrum
from qiskit_qccnn.analysis.freedom import Freedom, degrees_of_freedom
from qiskit_qccnn.analysis.sampling import (
    PIXELS,
    Circuit,
    Estimate,
    TooSlowError,
    as_filter,
    draw,
    generator,
)
from qiskit_qccnn.analysis.states import entangling_capability, expressibility
from qiskit_qccnn.circuits import FilterCircuit

_ONE_THREAD_QUBITS = 6
"""The steps of a circuit up to this wide are too short to share on a busy machine."""


@dataclass(frozen=True)
class Profile:
    """A circuit's metrics. One that could not be computed is ``None``.

    Attributes:
        circuit: The circuit.
        inputs: The range from which its inputs were drawn.
        expressibility: See the function of this name.
        entangling_capability: Likewise.
        fisher: Its ``fisher_information``.
        inert_weights: The places of the weights that change no output.
        independent_weights: In how many directions the weights can change the outputs.
        coefficients: Its ``fourier_coefficients``, by the procedure of Monnet et al.
        spectrum: Its exact spectrum, with all pixels equal.
        multivariate: Its exact spectrum, with each pixel a variable.
        freedom: Its ``degrees_of_freedom``.
        samples: How many draws each sampled metric had.
        skipped: Why each missing metric is missing.
    """

    circuit: FilterCircuit
    inputs: tuple[float, float]
    expressibility: Estimate | None
    entangling_capability: Estimate | None
    fisher: np.ndarray | None
    inert_weights: list[int] | None
    independent_weights: int | None
    coefficients: np.ndarray | None
    spectrum: Spectrum | None
    multivariate: Spectrum | None
    freedom: Freedom | None
    samples: dict[str, int]
    skipped: dict[str, str]

    @cached_property
    def eigenvalues(self) -> np.ndarray | None:
        """Those of each Fisher matrix, in increasing order."""
        return None if self.fisher is None else fisher_eigenvalues(self.fisher)

    def effective_dimension(self, n: int) -> Estimate | None:
        """The normalised effective dimension for ``n`` training examples."""
        return None if self.eigenvalues is None else dimension_from(self.eigenvalues, n)


def profile(
    circuit: Circuit,
    *,
    inputs: tuple[float, float] = PIXELS,
    multivariate: bool = True,
    seed: int = 0,
    max_seconds: float | None = 10,
) -> Profile:
    """Compute all the metrics that apply to a circuit.

    A metric that would take more than ``max_seconds`` gets fewer draws if that only widens its
    error bar, and is otherwise skipped. The time is an estimate from the circuit alone, so the
    result is the same on every machine.

    Args:
        circuit: A filter, or a plain circuit, all of whose parameters then count as weights.
        inputs: The range of the pixels.
        multivariate: Whether to find the multivariate spectrum too.
        seed: Seeds every metric.
        max_seconds: The limit for each metric, or ``None``.
    """
    circuit = as_filter(circuit)
    draw("inputs", inputs, 1, circuit.num_inputs, generator(seed))  # refuses bad ones
    if max_seconds is not None and not max_seconds > 0:
        raise InputError(f"`max_seconds` must be above 0, got {max_seconds}.")
    samples: dict[str, int] = {}
    skipped: dict[str, str] = {}

    def attempt(name: str, metric: Callable, *counts: int, **options: Any) -> Any:
        """A metric with the first of ``counts`` draws that there is time for, or else ``None``."""
        draws = {"samples": counts[0]} if counts else {}
        try:
            result = metric(circuit, **draws, **options)
        except InputError as error:
            if isinstance(error, TooSlowError) and len(counts) > 1:
                return attempt(name, metric, *counts[1:], **options)
            skipped[name] = str(error)
            return None
        if counts:
            samples[name] = counts[0]
        return result

    timed = partial(attempt, seed=seed, max_seconds=max_seconds)
    if not circuit.num_weights:
        skipped["fisher"] = "The circuit has no weights."
    with one_thread() if circuit.num_qubits <= _ONE_THREAD_QUBITS else nullcontext():
        inert, independent = timed("weights", weight_effects, inputs=inputs) or (None, None)
        return Profile(
            circuit=circuit,
            inputs=inputs,
            expressibility=timed("expressibility", expressibility, 5000, inputs=inputs),
            entangling_capability=timed(
                "entangling_capability", entangling_capability, 5000, 500, 50, inputs=inputs
            ),
            fisher=(
                timed("fisher", fisher_information, 100, inputs=inputs)
                if circuit.num_weights
                else None
            ),
            inert_weights=inert,
            independent_weights=independent,
            coefficients=timed("coefficients", fourier_coefficients, 100, 20, interval=inputs),
            spectrum=timed("spectrum", fourier_spectrum, 100, 10),
            multivariate=(
                timed("multivariate", fourier_spectrum, 10, multivariate=True)
                if multivariate
                else None
            ),
            freedom=attempt("freedom", degrees_of_freedom),
            samples=samples,
            skipped=skipped,
        )
