import numpy as np
import pytest
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from reference import statevector_outputs

from qiskit_qccnn import FilterCircuit, InputError, QuantumLinear, reuploading_circuit
from qiskit_qccnn.analysis import closed_form
from qiskit_qccnn.circuits import qcnn_circuit, random_circuit


def awkward():
    """Two unrelated scales, functions of pixels, a reset, a constant and an unused pixel."""
    x, w, circuit = ParameterVector("x", 4), ParameterVector("w", 2), QuantumCircuit(2)
    circuit.ry(x[0] + w[0] * w[1], 0)
    circuit.rx(-(2**0.5) * x[0] + x[1].arctan(), 1)
    circuit.cry(x[2] / (2 + x[1] ** 2), 0, 1)
    circuit.reset(0)
    circuit.crx(w[1], 1, 0)
    return FilterCircuit(circuit, x, w, ["IZ", "YI", "II"])


def zz():
    features, ansatz = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    whole = features.compose(ansatz)
    return FilterCircuit(whole, features.parameters, ansatz.parameters, probabilities=[0, 1])


CIRCUITS = {
    "rx": lambda: reuploading_circuit(4),
    "ry twice": lambda: reuploading_circuit(3, encoding="ry", ansatz="strongly", layers=2),
    "higher order": lambda: reuploading_circuit(3, encoding="higher_order"),
    "amplitude": lambda: reuploading_circuit(3, encoding="amplitude", ansatz="strongly"),
    "qcnn": lambda: qcnn_circuit(8, encoding="amplitude", classes=2),
    "threshold": lambda: random_circuit(4, encoding="threshold", seed=1),
    "awkward": awkward,
    "zz": zz,
}


def printed_values(text, windows):
    """What Python itself makes of a formula."""
    return eval(text, vars(np) | {f"x{k}": column for k, column in enumerate(windows.T)})


@pytest.mark.parametrize("name", CIRCUITS)
def test_the_printed_formula_reproduces_the_layer(name, rng):
    circuit = CIRCUITS[name]()
    sizes = circuit.num_inputs, 2 * circuit.num_outputs
    layer = QuantumLinear(*sizes, circuit=circuit, bias=True, dtype=torch.float64)
    windows = rng.uniform(-2, 2, (20, circuit.num_inputs))
    windows[0, 1] = 0  # on the threshold
    with_zeros = np.vstack([windows, 0 * windows[0]])
    expected = layer(torch.tensor(with_zeros)).detach().numpy().T
    for formula, own in zip(closed_form(layer), expected, strict=True):
        np.testing.assert_allclose(printed_values(str(formula), windows), own[:-1], atol=1e-6)
        np.testing.assert_allclose(formula(with_zeros), own, atol=1e-6)


def test_one_upload_is_one_product_and_agrees_with_statevector(rng):
    layer, window = QuantumLinear(4, 4, dtype=torch.float64), rng.uniform(-1, 1, 4)
    formulas = closed_form(layer)
    assert [len(formula) for formula in formulas] == [1] * 4
    expected = statevector_outputs(layer.circuit, window, layer.weight[0].detach().numpy())
    np.testing.assert_allclose([f(window[None])[0] for f in formulas], expected, atol=1e-7)


def test_each_share_is_the_variance_that_the_printed_terms_explain(rng):
    layer = QuantumLinear(3, 3, circuit=CIRCUITS["ry twice"](), dtype=torch.float64)
    windows = rng.uniform(-1, 1, (200, 3))
    exact = layer(torch.tensor(windows)).detach().numpy()[:, 1]
    formula = closed_form(layer)[1]
    for count in 1, 5:
        few, shares = formula.largest(windows, count)
        errors = exact - printed_values(str(few), windows)
        assert 0 < len(few) == len(shares) <= count
        assert shares[-1] == pytest.approx(1 - (errors**2).mean() / exact.var(), abs=1e-6)
    singles = [formula.only([place])(windows) for place in range(len(formula))]
    assert shares[0] == pytest.approx(max(1 - (exact - s).var() / exact.var() for s in singles))


def scaled():
    x, w, circuit = ParameterVector("x", 1), ParameterVector("w", 1), QuantumCircuit(1)
    circuit.ry(w[0] * x[0], 0)
    return FilterCircuit(circuit, x, w)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (scaled, "A weight scales an input"),
        (lambda: reuploading_circuit(4, encoding="amplitude", layers=2), "a window once"),
        (lambda: reuploading_circuit(4, encoding="higher_order", layers=3), "limit"),
    ],
)
def test_a_filter_without_a_formula_is_refused(make, message):
    circuit = make()
    with pytest.raises(InputError, match=message):
        closed_form(QuantumLinear(circuit.num_inputs, circuit.num_outputs, circuit=circuit))
