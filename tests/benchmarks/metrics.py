"""Each circuit metric beside the same computation in Qiskit Machine Learning and PennyLane.

    python tests/benchmarks/metrics.py [WORD ...]

Words choose among the rows. Everyone gets the same draws, and each result is checked against ours.
Building and planning a circuit is left out for all. Qiskit Machine Learning and PennyLane's one
call a sample are timed on a few samples and scaled. "Broadcast" is PennyLane with all samples in
one call, and the metric written around it in NumPy or torch.
"""

import sys

import numpy as np
import pennylane as qml
import torch
from peers import translate
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import Statevector, partial_trace, purity
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EffectiveDimension, EstimatorQNN
from timing import print_header, print_row, print_versions, race

from qiskit_qccnn import analysis, reuploading_circuit

CIRCUITS = {
    "RX, 4 qubits, 1 layer": reuploading_circuit(4),
    "higher-order, 4 qubits, 5 layers": reuploading_circuit(4, encoding="higher_order", layers=5),
    "RY, 8 qubits, 2 layers": reuploading_circuit(8, encoding="ry", layers=2),
}
GATES = {"h": qml.H, "cx": qml.CNOT, "rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "rzz": qml.IsingZZ}
PAIRS, DRAWS, WINDOWS, POINTS, EXAMPLES = 5000, 100, 100, 21, 10_000


class Peers:
    """One circuit in both peers. PennyLane's take a row for each parameter."""

    def __init__(self, circuit):
        self.circuit, self.width = circuit, circuit.num_qubits
        self._gates, self._rng = translate(circuit, "numpy"), np.random.default_rng(0)
        self.qnn = EstimatorQNN(
            circuit=circuit.circuit,
            observables=circuit.observables,
            input_params=circuit.input_params,
            weight_params=circuit.weight_params,
            estimator=StatevectorEstimator(),
            default_precision=0,
        )
        self.state = self.qnode(qml.state)
        self.outputs = self.qnode(lambda: [qml.expval(qml.Z(q)) for q in range(self.width)])

    def qnode(self, measure):
        def run(x, w):
            for name, qubits, angle in self._gates:
                GATES[name](*([angle(x, w)] if angle else []), wires=qubits)
            return measure()

        return qml.QNode(run, qml.device("default.qubit", wires=self.width))

    def draws(self, windows, weights):
        return (
            self._rng.uniform(-1, 1, (windows, self.circuit.num_inputs)),
            self._rng.uniform(0, 2 * np.pi, (weights, self.circuit.num_weights)),
        )

    def in_name_order(self, x, w):
        own = self.circuit.input_params + self.circuit.weight_params
        return np.hstack([x, w])[:, [own.index(p) for p in self.circuit.circuit.parameters]]


def expressibility(peers):
    x, w = peers.draws(2 * PAIRS, 2 * PAIRS)
    kernel = FidelityStatevectorKernel(feature_map=peers.circuit.circuit, enforce_psd=False)
    rows = peers.in_name_order(x, w)

    def divergence(fidelities):
        counts, edges = np.histogram(fidelities, 75, (0, 1))
        haar = -np.diff((1 - edges.astype(np.longdouble)) ** (2**peers.width - 1))
        shares = counts[counts > 0] / counts.sum()
        return float(shares @ np.log(shares / haar[counts > 0]))

    def ours(count):
        draws = {"inputs": x[: 2 * count], "weights": w[: 2 * count]}
        return analysis.expressibility(peers.circuit, samples=count, **draws)

    def qiskit(count):
        return divergence([kernel.evaluate(*rows[2 * k : 2 * k + 2]) for k in range(count)])

    def singly(count):
        states = np.array([peers.state(x[k], w[k]) for k in range(2 * count)])
        return divergence(qml.math.fidelity_statevector(states[::2], states[1::2]))

    def broadcast(count):
        states = peers.state(x[: 2 * count].T, w[: 2 * count].T)
        return divergence(qml.math.fidelity_statevector(states[::2], states[1::2]))

    return PAIRS, 10, ours, qiskit, singly, broadcast


def entangling_capability(peers):
    x, w = peers.draws(PAIRS, PAIRS)
    rows, qubits = peers.in_name_order(x, w), range(peers.width)
    purities = peers.qnode(lambda: [qml.purity(qubit) for qubit in qubits])

    def ours(count):
        draws = {"inputs": x[:count], "weights": w[:count]}
        return analysis.entangling_capability(peers.circuit, samples=count, **draws)

    def qiskit(count):
        states = [Statevector(peers.circuit.circuit.assign_parameters(row)) for row in rows[:count]]
        others = [[k for k in qubits if k != qubit] for qubit in qubits]
        return 2 - 2 * np.mean([purity(partial_trace(s, o)).real for s in states for o in others])

    def singly(count):
        return 2 - 2 * np.mean([purities(x[k], w[k]) for k in range(count)])

    def broadcast(count):
        states = peers.state(x[:count].T, w[:count].T)
        reduced = [qml.math.reduce_statevector(states, [qubit]) for qubit in qubits]
        return 2 - 2 * np.mean(np.square(np.abs(reduced)).sum((-1, -2)))

    return PAIRS, 10, ours, qiskit, singly, broadcast


def effective_dimension(peers):
    x, w = peers.draws(WINDOWS, DRAWS)

    def draws(count):
        return x[: min(count, WINDOWS)], w[: -(-count // WINDOWS)]

    def dimension(values, slopes, count):
        scores = (slopes / np.sqrt(1 - values**2)[..., None]).reshape(count, -1, slopes.shape[-1])
        return analysis.effective_dimension(scores.mT @ scores, EXAMPLES)

    def ours(count):
        inputs, weights = draws(count)
        sizes = {"samples": len(weights), "windows": len(inputs)}
        return analysis.effective_dimension(peers.circuit, inputs=inputs, weights=weights, **sizes)

    def qiskit(count):
        inputs, weights = draws(count)
        found = EffectiveDimension(peers.qnn, weights, inputs).get_effective_dimension(EXAMPLES)
        return found / weights.shape[1]

    def backprop(inputs, weights):
        leaf = torch.tensor(weights.T, requires_grad=True)
        values = peers.outputs(torch.tensor(inputs.T), leaf)
        slopes = [
            torch.autograd.grad(v.sum(), leaf, retain_graph=True)[0].numpy().T for v in values
        ]
        return torch.stack(values, -1).detach().numpy(), np.stack(slopes, -2)

    def singly(count):
        inputs, weights = draws(count)
        found = [backprop(window, own) for own in weights for window in inputs]
        return dimension(*map(np.array, zip(*found, strict=True)), len(weights))

    def broadcast(count):
        inputs, weights = draws(count)
        found = [
            backprop(np.tile(inputs, (len(part), 1)), part.repeat(len(inputs), 0))
            for part in np.array_split(weights, -(-len(weights) // (50 if peers.width < 8 else 10)))
        ]
        return dimension(*map(np.concatenate, zip(*found, strict=True)), len(weights))

    return WINDOWS * DRAWS, 2, ours, qiskit, singly, broadcast


def _fourier(peers, line, ours):
    """All pixels equal, at the points of ``line``; then an FFT."""
    w, windows = peers.draws(0, DRAWS)[1], np.tile(line[:, None], peers.circuit.num_inputs)

    def transform(values):
        return np.fft.rfft(np.array(values), axis=1, norm="forward").transpose(0, 2, 1)

    def qiskit(count):
        return transform([peers.qnn.forward(windows, own) for own in w[:count]])

    def singly(count):
        return transform([np.transpose(peers.outputs(windows.T, own)) for own in w[:count]])

    def broadcast(count):
        values = peers.outputs(np.tile(windows, (count, 1)).T, w[:count].repeat(len(line), 0).T)
        return transform(np.transpose(values).reshape(count, len(line), -1))

    return DRAWS, 1, lambda count: ours(samples=count, weights=w[:count]), qiskit, singly, broadcast


def fourier_coefficients(peers):
    def ours(**draws):
        return analysis.fourier_coefficients(peers.circuit, **draws)

    return _fourier(peers, np.linspace(-1, 1, POINTS), ours)


def exact_spectrum(peers):
    if not peers.circuit.angles.is_linear:
        return None  # PennyLane's spectra are for angles that are linear in the inputs
    degree = len(peers.circuit.angles.depending_on(inputs=True, weights=False))

    def ours(**draws):
        spectrum = analysis.fourier_spectrum(peers.circuit, **draws)
        full = np.zeros((*spectrum.coefficients.shape[:2], 2 * degree + 1), complex)
        full[..., spectrum.orders[:, 0].astype(int)] = spectrum.coefficients
        return full[..., : degree + 1]

    return _fourier(peers, 8 * np.arange(2 * degree + 1) / (2 * degree + 1), ours)


def inert_weights(peers):
    count, circuit = 3 * (16 + 2 * peers.circuit.num_weights), peers.circuit
    x, w = peers.draws(count, count)

    def idle(slopes):
        return np.flatnonzero(np.abs(slopes).reshape(-1, w.shape[1]).max(0) < 1e-11)

    def slopes(inputs, weights):
        leaf = torch.tensor(weights.T, requires_grad=True)
        values = peers.outputs(torch.tensor(inputs.T), leaf)
        return [torch.autograd.grad(v.sum(), leaf, retain_graph=True)[0].numpy().T for v in values]

    return (
        count,
        2,
        lambda _: analysis.inert_weights(circuit),
        lambda n: idle([peers.qnn.backward(x[k], w[k])[1] for k in range(n)]),
        lambda n: idle([slopes(x[k], w[k]) for k in range(n)]),
        lambda n: idle(slopes(x[:n], w[:n])),
    )


METRICS = (
    expressibility,
    entangling_capability,
    effective_dimension,
    inert_weights,
    fourier_coefficients,
    exact_spectrum,
)


def main(words):
    print_versions("qiskit-machine-learning", "pennylane")
    peers_names = "Qiskit ML", "PennyLane", "PennyLane, broadcast"
    print_header("Metric", "Circuit", "Ours, ms", *(f"{name}, ×" for name in peers_names))
    for metric in METRICS:
        for name, circuit in CIRCUITS.items():
            title = metric.__name__.replace("_", " ")
            if not all(word in f"{title} {name}" for word in words):
                continue
            if not (found := metric(Peers(circuit))):
                continue
            whole, few, ours, *others = found
            for other in others:
                np.testing.assert_allclose(other(few), ours(few), atol=1e-5)
            # Broadcasting takes wide circuits' slopes 1,000 rows a call, so one call is scaled.
            is_long = metric is effective_dimension and circuit.num_qubits >= 8
            counts = whole, few, few, 1000 if is_long else whole
            steps = {
                place: (lambda step=step, count=count: step(count), whole / count)
                for place, (step, count) in enumerate(zip([ours, *others], counts, strict=True))
            }
            own, *times = race(steps, rounds=2).values()
            print_row(title, name, own, *(time / own for time in times))


if __name__ == "__main__":
    main(sys.argv[1:])
