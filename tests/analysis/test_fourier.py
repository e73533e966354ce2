import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import zz_feature_map
from reference import linear_outputs, random_filter

from qiskit_qccnn import FilterCircuit, pooling_circuit, reuploading_circuit
from qiskit_qccnn.analysis import (
    Freedom,
    degrees_of_freedom,
    fourier_coefficients,
    fourier_spectrum,
    profile,
)


def test_the_papers_procedure_on_the_closed_form(rng):
    weights = rng.uniform(0, 2 * np.pi, (5, 4))
    c = np.cos(np.pi / 4 * np.linspace(-1, 1, 21) + weights.T[..., None])
    outputs = np.stack([c[1] * c[2] * c[3], c[0] * c[1], c[0] * c[1] * c[2], c.prod(0)], 1)
    found = fourier_coefficients(reuploading_circuit(4), samples=5, weights=weights)
    np.testing.assert_allclose(found, np.fft.rfft(outputs) / 21, atol=1e-12)
    assert (abs(found).max((0, 1)) > 1e-3).all()  # eleven "frequencies", of which five exist


@pytest.mark.parametrize(("encoding", "degrees"), [("rx", [4, 6, 8, 9]), ("ry", [4, 8, 12, 16])])
def test_the_true_degrees(encoding, degrees):
    circuits = [reuploading_circuit(4, encoding=encoding, layers=n) for n in (1, 2, 3, 4)]
    assert [fourier_spectrum(circuit).degrees["x"] for circuit in circuits] == degrees


def check_series(circuit, spectrum, pixels, variables):
    """The series gives the circuit's outputs far from any node."""
    series = spectrum.coefficients @ np.exp(1j * spectrum.frequencies @ variables)
    expected = linear_outputs(circuit, pixels[None], spectrum.weights)
    np.testing.assert_allclose(series.ravel(), expected[0], atol=1e-9)


def linear_angle(rng, x, w):
    pixel, other, weight = x[rng.integers(3)], x[rng.integers(3)], w[rng.integers(4)]
    kinds = [pixel, -2 * pixel, 1.3 * pixel, pixel + weight, pixel - other / 2, weight.sin(), 0.3]
    return kinds[rng.integers(len(kinds))]


@pytest.mark.parametrize("trial", range(8))
@pytest.mark.parametrize("multivariate", [False, True])
def test_the_series_of_a_random_circuit_is_exact(trial, multivariate, rng):
    circuit = random_filter(
        rng, 3, 6, names=["rx", "ry", "h", "cx", "rzz", "crx"], angle=linear_angle
    )
    spectrum = fourier_spectrum(circuit, multivariate=multivariate, samples=2)
    pixels = 5 * rng.normal(size=3 if multivariate else 1) * np.ones(3)
    places = [int(name[1:] or 0) for name in spectrum.variables]
    check_series(circuit, spectrum, pixels, pixels[places])
    assert len(np.unique(spectrum.orders, axis=0)) == len(spectrum.orders)


def test_products_of_pixels_are_variables_of_their_own(rng):
    circuit = reuploading_circuit(3, encoding="higher_order", layers=2)
    a, b, c = pixels = rng.normal(size=3)
    spectrum = fourier_spectrum(circuit, samples=2)
    assert spectrum.variables == ("x", "x·x")
    check_series(circuit, spectrum, np.full(3, a), np.array([a, a * a]))
    spectrum = fourier_spectrum(circuit, multivariate=True, samples=2)
    assert spectrum.variables == ("x0", "x1", "x2", "x0·x1", "x0·x2", "x1·x2")
    check_series(circuit, spectrum, pixels, np.array([a, b, c, a * b, a * c, b * c]))

    encoding = zz_feature_map(2, reps=2)
    circuit = FilterCircuit(encoding, encoding.parameters, [])
    spectrum = fourier_spectrum(circuit, multivariate=True, samples=1)
    check_series(circuit, spectrum, pixels[:2], np.array([a, b, (np.pi - a) * (np.pi - b)]))


def test_circuits_without_a_fixed_spectrum_say_why():
    x, w, circuit = Parameter("x"), Parameter("w"), QuantumCircuit(1)
    circuit.rx(x * w, 0)
    for refused, message in [
        (FilterCircuit(circuit, [x], [w]), "weight scales an input"),
        (circuit, "needs inputs"),
        (reuploading_circuit(4, encoding="amplitude"), "no finite Fourier series"),
        (pooling_circuit(16), "limit is"),
    ]:
        with pytest.raises(ValueError, match=message):
            fourier_spectrum(refused, multivariate=True)


def test_equations_12_and_13():
    counts = [Freedom(4, layers, 2) for layers in (1, 2, 3)]
    assert [(c.parameters, c.coefficients) for c in counts] == [(510, 81), (765, 625), (1020, 2401)]
    assert [c.sufficient for c in counts] == [True, True, False]
    pairwise = Freedom(4, 4, 4)
    assert (pairwise.parameters, pairwise.coefficients) == (327_675, 390_625)
    assert (pairwise.most_layers, Freedom(1, 1, 2).most_layers) == (3, None)


@pytest.mark.parametrize(("encoding", "dimension"), [("rx", 2), ("ry", 2), ("higher_order", 4)])
@pytest.mark.parametrize("layers", [1, 3])
def test_uploads_and_local_dimension_are_read_from_the_gates(encoding, dimension, layers):
    circuit = reuploading_circuit(4, encoding=encoding, layers=layers, ansatz_reps=2)
    assert degrees_of_freedom(circuit) == Freedom(4, layers, dimension)


def test_a_pairwise_encoding_spelt_with_cnots_is_recognised():
    circuit, weights = zz_feature_map(3, reps=1), ParameterVector("w", 1)
    inputs = list(circuit.parameters)
    circuit.ry(weights[0], range(3))
    assert degrees_of_freedom(FilterCircuit(circuit, inputs, weights)) == Freedom(3, 1, 4)


def test_a_profile_gives_each_metric_or_the_reason_why_not():
    small = profile(reuploading_circuit(2))
    assert not small.skipped
    assert small.multivariate.degrees == {"x0": 1, "x1": 1}
    wide = profile(pooling_circuit(16), max_seconds=0.2)
    assert wide.expressibility is wide.fisher is wide.effective_dimension(100) is None
    assert "limit is 0.2 s" in wide.skipped["expressibility"]
    assert wide.coefficients.shape == (wide.samples["coefficients"], 1, 11)
    assert "no weights" in profile(reuploading_circuit(2, ansatz_reps=0)).skipped["fisher"]
