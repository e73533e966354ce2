"""Forward and backward on ``aer_simulator``, beside the stock ``EstimatorQNN``."""

import peers
from cases import HIGHER_ORDER, RX, Workload
from timing import figure, median_ms, print_header, print_row, print_versions

from qiskit_qccnn import get_backend

SETTINGS = {
    "default": {},
    "shift rule": {"gradient": "shift"},
    "shift rule, no grid": {"gradient": "shift", "grid": False},
    "1,024 shots": {"shots": 1024},
}


def main():
    print_versions("qiskit-aer", "qiskit-machine-learning")
    print_header("Circuit", "Setting", "Rows run", "qiskit_qccnn (ms)", "Stock (ms)", "Ratio")
    for case in RX, HIGHER_ORDER:
        step, scale = peers.checked(Workload(case, "aer_simulator"), peers.stock_estimator_qnn, 24)
        stock = scale * median_ms(step)
        for name, options in SETTINGS.items():
            work = Workload(case, get_backend("aer_simulator", **options))
            before = work.layer.backend.usage.rows
            work.step()
            rows = work.layer.backend.usage.rows - before
            ours = median_ms(work.step, 2)
            print_row(case.name, name, f"{rows:,}", ours, stock, f"{figure(stock / ours)}×")


if __name__ == "__main__":
    main()
