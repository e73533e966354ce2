"""Training steps with shots, beside those of another checkout of this package.

Usage: python tests/benchmarks/shots.py [FOLDER]; the folder holds the other ``qiskit_qccnn``.
"""

import json
import os
import subprocess
import sys

import torch
from timing import figure, median_ms, print_header, print_row, print_versions

from qiskit_qccnn import QuantumConv2d, get_backend, reuploading_circuit

NOISE = "ibm_kingston"
ROWS = [
    ("torch", None, "rx", 1),
    ("torch", None, "higher_order", 1),
    ("torch", None, "ry", 2),
    ("torch", NOISE, "rx", 1),
    ("torch", NOISE, "ry", 2),
    ("aer_simulator", None, "rx", 1),
    ("aer_simulator", NOISE, "rx", 1),
    ("aer_simulator", NOISE, "ry", 2),
    ("aer_simulator", NOISE, "higher_order", 1),
]


def milliseconds(name, calibration, encoding, layers):
    circuit = reuploading_circuit(4, encoding=encoding, layers=layers)
    backend = get_backend(name, calibration=calibration, shots=1024, seed=0)
    layer = QuantumConv2d(1, 4, 2, stride=2, circuit=circuit, backend=backend)
    images = torch.rand(8, 1, 28, 28) * 2 - 1
    return median_ms(lambda: layer(images).sum().backward(), 0.5, 1)


def main(folders):
    print_versions("qiskit-aer")
    columns = [[milliseconds(*row) for row in ROWS]]
    for folder in folders:
        command, path = [sys.executable, __file__, "--json"], {"PYTHONPATH": folder}
        columns.append(json.loads(subprocess.check_output(command, env=os.environ | path)))
    others = ["The other (ms)", "Ratio"] * len(folders)
    print_header("Back end", "Noise", "Encoding", "Layers", "qiskit_qccnn (ms)", *others)
    for (name, noise, encoding, layers), ours, *theirs in zip(ROWS, *columns, strict=True):
        cells = [cell for time in theirs for cell in (time, f"{figure(time / ours)}×")]
        print_row(name, noise or "", encoding, layers, ours, *cells)


if __name__ == "__main__":
    if sys.argv[1:] == ["--json"]:
        print(json.dumps([milliseconds(*row) for row in ROWS]))
    else:
        main(sys.argv[1:])
