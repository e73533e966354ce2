import json
import math
from importlib import import_module
from pathlib import Path

import pytest
from qiskit import QuantumCircuit, qasm3, qpy
from qiskit.circuit import Parameter, ParameterVector

from qiskit_qccnn import pooling_circuit, reuploading_circuit, workflows
from qiskit_qccnn.analysis import expressibility
from qiskit_qccnn.analysis.depth import depth
from qiskit_qccnn.noise import Device


def test_a_built_in_circuit_gets_one_whole_page(command, read_page):
    code, out, _ = command("analyze", "--ansatz", "strongly", "--json")
    found = json.loads(out)
    page = read_page(Path(found["page"]))
    page.check_whole()
    assert code == 0
    assert page.names("figures") == {"circuit", "capacity", "gradients", "fourier", "spectrum"}
    assert page.names("tables") == {"summary", "gradients", "multivariate", "freedom", "cost"}
    expected = expressibility(reuploading_circuit(4, ansatz="strongly"))
    assert found["expressibility"] == {"value": expected, "error": expected.error}
    assert str(expected) in page.text
    assert "change no output: w[2], w[5], w[8], w[11]." in page.text
    assert (found["degrees"], found["skipped"]) == ({"x": 4}, {})


def test_the_price_follows_ibms_rule(undrawn):
    prices = workflows.analyze(shots=2000).prices
    one, many, trained, grid = prices.values()
    assert (one.rows, many.rows, trained.rows, grid.rows) == (196, 19_600, 196 * (1 + 2 * 4), 81)
    executions = 2000 * math.ceil(196 / one.tiles)  # Each is a delay of 250 µs and a short circuit.
    assert 2 + 260e-6 * executions <= one.qpu_seconds <= math.ceil(2 + 280e-6 * executions)


def test_routing_adds_depth_to_a_ring_but_not_to_a_line():
    device, line = Device("ibm_brisbane"), depth(reuploading_circuit(2), Device("ibm_brisbane"))
    assert line == (3, 1, 1, 1)
    ring = depth(reuploading_circuit(4, layers=2), device)
    assert 8 == ring.connected < ring.routed <= ring.gates
    assert depth(pooling_circuit(4), Device("ibm_brisbane", qubits=[0, 1])).routed is None


@pytest.mark.parametrize(
    "broken", ["analysis.profile.fourier_spectrum", "workflows.analysis._prices"]
)
def test_a_bug_is_not_reported_as_a_skipped_metric(broken, monkeypatch):
    module, name = f"qiskit_qccnn.{broken}".rsplit(".", 1)
    monkeypatch.setattr(import_module(module), name, lambda *_, **__: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        workflows.analyze()


def test_a_users_file_gives_the_same_in_each_format(command, undrawn, unpriced):
    x, w, circuit = ParameterVector("x", 2), Parameter("w"), QuantumCircuit(2)
    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    circuit.crx(w, 0, 1)
    Path("mine.qasm").write_text(qasm3.dumps(circuit))
    with open("mine.qpy", "wb") as file:
        qpy.dump(circuit, file)
    first, second = (
        json.loads(command("analyze", f"mine.{kind}", "--json")[1]) for kind in ("qasm", "qpy")
    )
    for key in "expressibility", "entangling_capability":
        assert first[key] == pytest.approx(second[key], abs=1e-3)
    assert first["multivariate_degrees"] == second["multivariate_degrees"] == {"x0": 1, "x1": 1}
    assert "Entangling capability" in command("analyze", "mine.qpy")[1]


def test_a_plain_circuit_says_what_it_lacks(read_page, undrawn):
    circuit = QuantumCircuit(2, name="../<b>mine</b>", global_phase=1)
    circuit.rx(Parameter("$a_{$"), 0)
    result = workflows.analyze(circuit)
    assert result.page.parent.parent == Path("analysis")
    page = read_page(result.page)
    for words in "<b>mine</b>", "needs inputs", "No price.", "not drawn":
        assert words in page.text
    assert result.profile.entangling_capability == 0


def test_the_command_says_what_it_skipped(command, undrawn, unpriced):
    code, out, _ = command("analyze", "--encoding", "amplitude")
    assert code == 0
    assert "Skipped spectrum: " in out
    assert "too many gates" in out.partition("Skipped qpu_seconds: ")[2]


def test_a_trained_models_filter(undrawn, unpriced):
    run = workflows.sweep(train_size=20, epochs=1, encoding="amplitude", seeds=1, workers=1)
    result = workflows.analyze(run.variants[0].runs[0].folder)
    assert result.profile.circuit.num_qubits == 2
    assert "amplitude" in result.profile.skipped["spectrum"]
    assert "too many gates" in result.prices


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["poling"], "Did you mean 'pooling'?"),
        (["higher_order"], "is an encoding, not a circuit"),
        (["missing.qpy"], "does not exist"),
        (["pooling", "--layers", 2], "--layers is not a setting of pooling"),
        (["--encoding", "higher"], "Unknown encoding"),
        (["--kernel-size", 1000], "the limit is 256"),
        (["--agreement", 0.9], "only to a trained model"),
        (["--dims", 4], "dims"),
        (["--inputs", "1"], "range (low, high)"),
        (["--max-seconds", 0], "must be above 0"),
        (["--calibration", "ibm_brisban"], "Did you mean 'ibm_brisbane'?"),
        (["--out", "."], "nothing was overwritten"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, message, command):
    code, _, errors = command("analyze", *arguments)
    assert (code, errors.count("\n")) == (1, 1)
    assert message in errors
    assert not Path("analysis").exists()
