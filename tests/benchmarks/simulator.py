"""Forward and backward through the layer on ``torch``, beside the peers.

Usage: python tests/benchmarks/simulator.py [--all-peers] [WORD ...]; words select rows.
"""

import argparse
import importlib.util
from statistics import geometric_mean

import peers
from cases import CORE, FURTHER, MELANOMA, PROBABILITIES, WIDE, Workload
from timing import figure, print_header, print_row, print_versions, race


def peer_steps(work, all_peers):
    """The peer that is fastest on this kind of row and, if asked for, the others."""
    if work.case in WIDE:
        return {"lightning.qubit": peers.checked(work, peers.pennylane, device="lightning.qubit")}
    # The peers keep every intermediate state, so on the widest circuits they get fewer windows.
    few = 2**19 >> work.circuit.num_qubits
    count = few if work.case in MELANOMA else None
    steps = {"TensorCircuit-NG": peers.checked(work, peers.tensorcircuit, count)}
    if not all_peers:
        return steps
    if work.case in MELANOMA:
        steps["the same, contracted"] = peers.checked(work, peers.tensorcircuit, 256, contract=True)
    steps["default.qubit"] = peers.checked(work, peers.pennylane, few)
    if work.case not in PROBABILITIES:
        steps["lightning.qubit"] = peers.checked(work, peers.pennylane, 8, device="lightning.qubit")
        if importlib.util.find_spec("deepquantum"):
            steps["DeepQuantum"] = peers.checked(work, peers.deepquantum, few)
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--all-peers", action="store_true", help="also the slower peers")
    options = parser.parse_args()
    print_versions("numba", "jax", "tensorcircuit-ng", "pennylane", "deepquantum")
    # The widest melanoma filter's fastest peer is the contracted one, which compiles for minutes.
    for cases in CORE, FURTHER, PROBABILITIES, WIDE, MELANOMA if options.all_peers else []:
        ratios = []
        chosen = [c for c in cases if any(word in c.name for word in options.words or [""])]
        for case in chosen:
            work = Workload(case)
            times = race({"ours": (work.step, 1), **peer_steps(work, options.all_peers)}, rounds=3)
            ours = times.pop("ours")
            if case is chosen[0]:
                print_header("Circuit", "Windows", "qiskit_qccnn (ms)", *times, "Ratio")
            ratios.append(min(times.values()) / ours)
            windows = f"{work.windows[..., 0].numel():,}"
            print_row(case.name, windows, ours, *times.values(), f"{figure(ratios[-1])}×")
        if ratios:
            print(f"\nGeometric mean of {len(ratios)} rows: {figure(geometric_mean(ratios))}×")


if __name__ == "__main__":
    main()
