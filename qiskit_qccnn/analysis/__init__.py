"""Metrics of circuits, batched on the built-in simulator, and the statistics of experiments."""

from qiskit_qccnn.analysis.closed_forms import closed_form
from qiskit_qccnn.analysis.fisher import (
    effective_dimension,
    fisher_information,
    independent_weights,
    inert_weights,
)
from qiskit_qccnn.analysis.formulas import Formula
from qiskit_qccnn.analysis.fourier import Spectrum, fourier_coefficients, fourier_spectrum
from qiskit_qccnn.analysis.freedom import Freedom, degrees_of_freedom
from qiskit_qccnn.analysis.gradients import gradient_scaling, gradient_variance
from qiskit_qccnn.analysis.profile import Profile, profile
from qiskit_qccnn.analysis.responses import Response, response
from qiskit_qccnn.analysis.sampling import Estimate
from qiskit_qccnn.analysis.stand_in import StandIn, classical_stand_in
from qiskit_qccnn.analysis.states import entangling_capability, expressibility
from qiskit_qccnn.evaluation.statistics import (
    Comparison,
    holm,
    mean_interval,
    rank_correlation,
    welch_test,
)
from qiskit_qccnn.evaluation.verdict import Verdict, judge

__all__ = [
    "Comparison",
    "Estimate",
    "Formula",
    "Freedom",
    "Profile",
    "Response",
    "Spectrum",
    "StandIn",
    "Verdict",
    "classical_stand_in",
    "closed_form",
    "degrees_of_freedom",
    "effective_dimension",
    "entangling_capability",
    "expressibility",
    "fisher_information",
    "fourier_coefficients",
    "fourier_spectrum",
    "gradient_scaling",
    "gradient_variance",
    "holm",
    "independent_weights",
    "inert_weights",
    "judge",
    "mean_interval",
    "profile",
    "rank_correlation",
    "response",
    "welch_test",
]
