"""Forward and backward through the layer on ``torch``, beside the peers.

Usage: python tests/benchmarks/simulator.py [--rival-only] [WORD ...]; words select rows.
"""

import argparse
import importlib.util
from statistics import geometric_mean

import peers
from cases import CORE, FURTHER, MELANOMA, Workload
from timing import figure, print_header, print_row, print_versions, race

OVERHEAD_MS = 1
"""A row in which the fastest peer takes less than this is left out of the mean."""


def peer_steps(work, rival_only):
    # The peers keep every intermediate state, so on the widest circuits they get fewer windows.
    count = 2**19 >> work.circuit.num_qubits if work.case in MELANOMA else None
    steps = {"TensorCircuit-NG": peers.checked(work, peers.tensorcircuit, count)}
    if work.case in MELANOMA:
        steps["the same, contracted"] = peers.checked(work, peers.tensorcircuit, 256, contract=True)
    if not rival_only:
        count = 2**19 >> work.circuit.num_qubits
        steps["default.qubit"] = peers.checked(work, peers.pennylane, count)
        steps["lightning.qubit"] = peers.checked(work, peers.pennylane, 8, device="lightning.qubit")
        if importlib.util.find_spec("deepquantum"):
            steps["DeepQuantum"] = peers.checked(work, peers.deepquantum, count)
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rival-only", action="store_true", help="only TensorCircuit-NG")
    options = parser.parse_args()
    print_versions("jax", "tensorcircuit-ng", "pennylane", "deepquantum")
    for cases in CORE, FURTHER, MELANOMA:
        ratios = []
        chosen = [c for c in cases if any(word in c.name for word in options.words or [""])]
        for case in chosen:
            work = Workload(case)
            times = race({"ours": (work.step, 1), **peer_steps(work, options.rival_only)})
            ours = times.pop("ours")
            if case is chosen[0]:
                print_header("Circuit", "Windows", "qiskit_qccnn (ms)", *times, "Ratio")
            best = min(times.values())
            ratios += [best / ours] * (best >= OVERHEAD_MS)
            windows = f"{work.windows[..., 0].numel():,}"
            print_row(case.name, windows, ours, *times.values(), f"{figure(best / ours)}×")
        if ratios:
            print(f"\nGeometric mean of {len(ratios)} rows: {figure(geometric_mean(ratios))}×")


if __name__ == "__main__":
    main()
