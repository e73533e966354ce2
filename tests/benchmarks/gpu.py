"""Forward and backward on a GPU, beside TensorCircuit-NG on the same card.

Usage: python tests/benchmarks/gpu.py [WORD ...]; words select rows.
"""

import os
import sys
from dataclasses import replace

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave the card's memory to be shared

import jax
import peers
import torch
from cases import CORE, Workload
from timing import figure, print_header, print_row, print_versions, race

MILLION = [replace(case, images=(5120, 1, 28, 28)) for case in CORE[:4]]
WIDER = [replace(CORE[5], images=(1024, 1, 28, 28)), replace(CORE[6], images=(128, 1, 28, 28))]


def main(words):
    print_versions("jax", "tensorcircuit-ng")
    print(torch.cuda.get_device_name(), jax.devices())
    print_header("Circuit", "Windows", "qiskit_qccnn (ms)", "TensorCircuit-NG", "Ratio")
    for case in [*MILLION, *WIDER, CORE[0], CORE[3]]:
        if not any(word in case.name for word in words or [""]):
            continue
        work = Workload(case, device="cuda")

        def step(work=work):
            work.step()
            torch.cuda.synchronize()

        times = race({"ours": (step, 1), "peer": peers.checked(work, peers.tensorcircuit)}, 2)
        ratio = f"{figure(times['peer'] / times['ours'])}×"
        print_row(case.name, f"{work.windows.shape[1]:,}", *times.values(), ratio)


if __name__ == "__main__":
    main(sys.argv[1:])
