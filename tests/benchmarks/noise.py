"""Noisy simulation: a training step beside the peers, set-up time, and BreastMNIST.

Usage: python tests/benchmarks/noise.py [step] [setup] [epochs] [accuracy]; the default is the first
three. The last two need BreastMNIST.

The peers are given the circuit already routed, with neighbouring gates and channels multiplied
together as our own simulator gets them, and all windows in one call.
"""

import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from cases import HIGHER_ORDER, RX, Workload
from peers import _torch_step, checked
from qiskit.quantum_info import Kraus, SuperOp
from timing import figure, print_header, print_row, print_versions, race

from qiskit_qccnn import get_backend, workflows
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.evaluation import score
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.noise import Device

CALIBRATION = "ibm_brisbane"
SEEDS = range(5)

SETUP = """
import sys, time, torch
from qiskit_qccnn import QuantumConv2d, get_backend, reuploading_circuit
from qiskit_qccnn.noise import Device
start = time.perf_counter()
circuit = reuploading_circuit(4, encoding=sys.argv[2])
backend = get_backend("torch", calibration=sys.argv[1])
QuantumConv2d(1, 4, 2, circuit=circuit, backend=backend)(torch.rand(1, 1, 4, 4))
print(time.perf_counter() - start)
"""


def noisy_gates(work):
    """The measurement, and its gates as (wires, Kraus operators or None, angle's number)."""
    (measurement,) = work.layer.backend.measurements(work.circuit)
    return measurement, [
        (qubits[::-1], Kraus(SuperOp(gate.params[0])).data if angle is None else None, angle)
        for gate, qubits, angle in measurement.gates
    ]


def default_mixed(work, count):
    import pennylane as qml

    measurement, gates = noisy_gates(work)
    device = qml.device("default.mixed", wires=measurement.num_qubits)

    @qml.qnode(device, interface="torch", diff_method="backprop")
    def node(x, w):
        angles = work.circuit.angles(x.T[None], w[None, :, None])[0]
        for wires, kraus, angle in gates:
            if angle is None:
                qml.QubitChannel(kraus, wires=wires)
            else:
                qml.RZ(angles[angle], wires=wires)
        return [qml.expval(qml.Z(qubit)) for qubit in measurement.qubits]

    return _torch_step(work, count, lambda x, w: torch.stack(list(node(x, w)), 1))


def tensorcircuit(work, count):
    """JAX jit + vmap over a density matrix. The angles are made outside the timed step."""
    import jax
    import jax.numpy as jnp
    import tensorcircuit as tc

    tc.set_backend("jax")
    measurement, gates = noisy_gates(work)
    windows, weights, width = (
        work.windows[:, :count].mT,
        work.weights[..., None],
        measurement.num_qubits,
    )
    offsets = work.circuit.angles(windows, 0 * weights)[0].T
    slopes = torch.func.jacrev(lambda w: work.circuit.angles(windows[..., :1], w).flatten())(
        weights
    )
    slopes = jnp.array(slopes.flatten(1).numpy())
    shifts = width - 1 - np.array(measurement.qubits)
    signs = jnp.array(1.0 - 2 * (np.arange(2**width)[:, None] >> shifts & 1))

    def one(angles):
        c = tc.DMCircuit(width)
        for wires, kraus, angle in gates:
            if angle is None:
                c.general_kraus([tc.gates.Gate(jnp.array(k, "complex64")) for k in kraus], *wires)
            else:
                c.rz(*wires, theta=angles[angle])
        return jnp.diagonal(c.densitymatrix()).real @ signs

    def loss(w, offsets, slope):
        values = jax.vmap(one)(offsets + slopes @ w[0])[None]
        return (values * slope).sum(), values

    gradient = jax.jit(jax.grad(loss, has_aux=True))
    arguments = [jnp.array(t.numpy()) for t in (work.weights, offsets, work.flat_slope[:, :count])]
    return lambda: jax.block_until_ready(gradient(*arguments))[::-1]


def step():
    print_header(
        "Circuit", "qiskit_qccnn (ms)", "default.mixed", "Ratio", "TensorCircuit-NG", "Ratio"
    )
    for case in RX, HIGHER_ORDER:
        work = Workload(case, get_backend("torch", calibration=CALIBRATION))
        peers = {peer: checked(work, peer) for peer in (default_mixed, tensorcircuit)}
        ours, *others = race({"ours": (work.step, 1), **peers}).values()
        print_row(case.name, ours, *(c for t in others for c in (t, f"{figure(t / ours)}×")))


def setup():
    print_header("Snapshot", "Encoding", "First output in a new process, after imports (s)")
    for arguments in ("ibm_fez", "rx"), ("ibm_kingston", "higher_order"):
        command = [sys.executable, "-c", SETUP, *arguments]
        seconds = [float(subprocess.check_output(command)) for _ in range(3)]
        print_row(*arguments, f"{figure(min(seconds))} to {figure(max(seconds))}")


def train(folder, **settings):
    return workflows.run("breastmnist", out=tempfile.mkdtemp(dir=folder), **settings).folder


def epochs():
    print_header("Encoding", "Twenty noisy epochs, with set-up (s)")
    with tempfile.TemporaryDirectory() as folder:
        for encoding in "rx", "higher_order":
            start = time.perf_counter()
            train(folder, encoding=encoding, calibration=CALIBRATION)
            print_row(encoding, time.perf_counter() - start)


def accuracy():
    data = load_dataset(DataSettings(dataset="breastmnist"))
    plain, mitigated = Device(CALIBRATION), Device(CALIBRATION, mitigation=True)
    print_header("Encoding", "Trained", "Tested", "Accuracy", "AUC")
    with tempfile.TemporaryDirectory() as folder:
        for encoding in "rx", "higher_order":
            ideal, noisy = (
                [train(folder, encoding=encoding, seed=seed, calibration=c) for seed in SEEDS]
                for c in (None, CALIBRATION)
            )
            for trained, runs, tested, device in [
                ("ideal", ideal, "ideal", None),
                ("ideal", ideal, "noisy", plain),
                ("ideal", ideal, "noisy, mitigated", mitigated),
                ("noisy", noisy, "noisy", plain),
            ]:
                models = [load_model(run, get_backend("torch", calibration=device)) for run in runs]
                scores = [
                    score(m.logits(data.test.images), data.test.labels, data.task) for m in models
                ]
                columns = zip(*((each.accuracy, each.auc) for each in scores), strict=True)
                cells = [f"{statistics.mean(c):.3f} ± {statistics.stdev(c):.3f}" for c in columns]
                print_row(encoding, trained, tested, *cells)


if __name__ == "__main__":
    print_versions("pennylane", "tensorcircuit-ng", "jax")
    parts = {part.__name__: part for part in (step, setup, epochs, accuracy)}
    for name in sys.argv[1:] or ["step", "setup", "epochs"]:
        parts[name]()
