"""BreastMNIST's test set on a device: the dry run's prices and errors, and rehearsals of them.

python tests/benchmarks/devices.py [errors] [times]
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from timing import print_header, print_row, print_versions

from qiskit_qccnn import get_backend, workflows
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import load_model
from qiskit_qccnn.hardware.tiles import get_chip

DEVICES = "brisbane", "kingston"


def rehearsed_errors(model, images, device, plan, draws):
    """The RMS of the logits about their own mean, and about the ideal ones, over fresh seeds."""
    backend = get_backend(f"fake_{device}", shots=plan.shots, grid=plan.name != "packed", seed=1)
    classifier = load_model(model, backend)
    logits = torch.stack([classifier.logits(images) for _ in range(draws)])
    ideal = load_model(model).logits(images)
    return logits.var(0).mean().sqrt().item(), (logits - ideal).square().mean().sqrt().item()


def errors(models, raw):
    images = load_dataset(DataSettings(dataset="breastmnist")).test.images
    titles = "Snapshot", "Seed", "Plan", "Shots", "Rows", "Tiles", "Jobs", "QPU seconds"
    print_header(*titles, "Shot error", "Rehearsed", "Total error", "Rehearsed")
    for device in DEVICES:
        for seed, model in enumerate(models):
            for plan in workflows.price_prediction(model, raw, backend=f"ibm_{device}").plans:
                if plan.name in ("grid", "fitted"):  # fitted.py rehearses the latter
                    continue
                draws = 6 if plan.name == "packed" else 400
                noise, total = rehearsed_errors(model, images, device, plan, draws)
                counts = plan.shots, plan.rows, plan.tiles, plan.jobs, plan.qpu_seconds
                figures = plan.shot_error, noise, plan.total_error, total
                print_row(device, str(seed), plan.name, *(f"{n:,}" for n in counts), *figures)


def times(models, raw):
    print_header("Dry run", "Planning, s", "Whole command in a new process, s")
    program = [sys.executable, "-c", "from qiskit_qccnn.cli import main; main()"]
    cases = [
        ("run", workflows.price_run, ["breastmnist"]),
        ("predict", workflows.price_prediction, [models[0], raw]),
    ]
    for device, (name, function, arguments) in itertools.product(DEVICES, cases):
        get_chip.cache_clear()
        start = time.perf_counter()
        function(*arguments, backend=f"ibm_{device}")
        middle, flags = time.perf_counter(), ["--backend", f"ibm_{device}", "--dry-run"]
        subprocess.run([*program, name, *arguments, *flags], check=True, capture_output=True)
        print_row(f"{name}, {device}", middle - start, time.perf_counter() - middle)


def main(parts, folder):
    print_versions("qiskit-ibm-runtime")
    seeds = range(3 if "errors" in parts else 1)
    models = [workflows.run("breastmnist", seed=s, out=Path(folder, str(s))).folder for s in seeds]
    raw = Path(os.environ.get("QCCNN_DATA_DIR", Path.home() / ".medmnist"), "breastmnist.npz")
    for part in parts:
        {"errors": errors, "times": times}[part](models, raw)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["errors", "times"], scratch)
