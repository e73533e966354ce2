"""``python -m qiskit_qccnn.run``: the same command as ``qiskit-qccnn run``."""

from qiskit_qccnn.cli import run_alone

if __name__ == "__main__":
    run_alone()
