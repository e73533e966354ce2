"""Forward and backward on a GPU, beside TensorCircuit-NG on the same card."""

import os
from dataclasses import replace

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave the card's memory to be shared

import jax
import peers
import torch
from cases import CORE, MELANOMA, Workload
from timing import figure, print_header, print_row, print_versions, race

MILLION = [replace(case, images=(5120, 1, 28, 28)) for case in CORE[:4]]
MILLION.append(replace(CORE[5], images=(10240, 1, 28, 28)))


def waiting(work):
    def step():
        work.step()
        torch.cuda.synchronize()

    return step, 1


def main():
    print_versions("jax", "tensorcircuit-ng")
    print(torch.cuda.get_device_name(), jax.devices())
    print_header(
        "Circuit",
        "Windows",
        "qiskit_qccnn (ms)",
        "TensorCircuit-NG",
        "Ratio",
    )
    for case in [*MILLION, CORE[0], CORE[3], CORE[6], MELANOMA[1]]:
        work = Workload(case, device="cuda")
        peer = peers.checked(work, peers.tensorcircuit, contract=case in MELANOMA)
        times = race({"ours": waiting(work), "peer": peer}, rounds=3)
        windows = f"{work.windows.shape[1]:,}"
        print_row(case.name, windows, *times.values(), f"{figure(times['peer'] / times['ours'])}×")


if __name__ == "__main__":
    main()
