"""Noisy values the slow way, by giving Aer the transpiled circuit, and small made-up devices."""

import numpy as np
import torch
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from reference import through_layer

from qiskit_qccnn import get_backend
from qiskit_qccnn.noise import Snapshot

QUBIT = {
    "t1": 60e-6,
    "t2": 50e-6,
    "sx_error": 2e-3,
    "x_error": 3e-3,
    "gate_length": 40e-9,
    "prob_meas0_prep1": 0.06,
    "prob_meas1_prep0": 0.02,
    "readout_length": 1e-6,
}


def line(size, qubits=None, errors=None):
    """A line of equal qubits, apart from the changes given by qubit and by each pair's first."""
    return Snapshot(
        device="line",
        date=None,
        source="made up",
        qubits=[QUBIT | (qubits or {}).get(number, {}) for number in range(size)],
        couplings=[
            {"gate": "cz", "qubits": pair, "error": (errors or {}).get(k, 0.02), "length": 1e-7}
            for k in range(size - 1)
            for pair in [(k, k + 1), (k + 1, k)]
        ],
    )


def outputs(circuit, x, w, name="torch", **options):
    """The layer's outputs for windows ``x (B, K)`` and one filter's weights ``w (P,)``."""
    function = through_layer(circuit, get_backend(name, **options), filters=1)
    x, w = (torch.tensor(np.array(each, float)) for each in (x, w))
    return function(x, w[None]).numpy()


def bound_natives(device, circuit, x, w):
    """Each measurement, and its native circuit for one window."""
    angles = circuit.angles(torch.tensor(x)[None, :, None], torch.tensor(w)[None, :, None])
    values = angles.flatten().tolist()
    for measurement, native in zip(circuit.measurements, device.transpile(circuit), strict=True):
        yield measurement, native.assign_parameters({p: values[p.index] for p in native.parameters})


def aer_exact(device, circuit, x, w, model, flips, schedule_on=None):
    """Aer's density matrix, then ``flips(qubit) = P(1|0), P(0|1)``. A target adds delays."""
    total = 0
    for measurement, native in bound_natives(device, circuit, x, w):
        read = {i.clbits[0]: i.qubits[0] for i in native.data if i.name == "measure"}
        qubits = [native.find_bit(read[bit]).index for bit in native.clbits]
        if schedule_on:
            passes = [ALAPScheduleAnalysis(target=schedule_on), PadDelay(target=schedule_on)]
            native = PassManager(passes).run(native)
        plain = native.copy_empty_like()
        for instruction in native.data:
            if instruction.name == "measure":
                break
            plain.append(instruction)
        plain.save_probabilities(qubits)
        simulator = AerSimulator(method="density_matrix", noise_model=model)
        probabilities = simulator.run(plain, shots=1).result().data()["probabilities"]
        confusion = np.eye(1)
        for up, down in map(flips, qubits):
            confusion = np.kron([[1 - up, down], [up, 1 - down]], confusion)
        total += measurement.table @ confusion @ probabilities
    return total


def aer_sampled(device, circuit, x, w, model, shots):
    """The mean of real shots under ``model``, and its standard error."""
    mean = variance = 0
    for measurement, native in bound_natives(device, circuit, x, w):
        simulator = AerSimulator(method="density_matrix", noise_model=model, seed_simulator=7)
        counts = simulator.run(native, shots=shots).result().get_counts().int_outcomes()
        values, shares = measurement.table[:, list(counts)], np.array([*counts.values()]) / shots
        mean += values @ shares
        variance += (values**2 @ shares - (values @ shares) ** 2) / shots
    return mean, np.sqrt(np.abs(variance))
