"""100,000 images of 224×224 under a cap on memory: python tests/benchmarks/large.py.

Each step runs in a new process that may allocate 4 GB, as under ``ulimit -d``, and its time counts
from that process's start. It needs Linux, and up to 11 GB in the temporary folder.
"""

import argparse
import multiprocessing
import os
import re
import resource
import shutil
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
from timing import print_header, print_row, print_versions

CAP_BYTES, SIDE = 4 * 10**9, 224
SMALL_MODEL = {"size": SIDE, "stride": 8, "batch_size": 64, "epochs": 1}


def pictures(count):
    """Four for each patient, with broad shapes under fine grain. Odd patients are brighter."""
    rng = np.random.default_rng(0)
    grains = rng.integers(8, size=(97, SIDE, SIDE), dtype=np.uint8)
    for k in range(count):
        if k % 4 == 0:
            face = rng.integers(110, size=(12, 12)) + 20 * (k // 4 % 2)
        coarse = PIL.Image.fromarray((face + rng.integers(110, size=(12, 12))).astype(np.uint8))
        yield np.asarray(coarse.resize((SIDE, SIDE), PIL.Image.BILINEAR)) + grains[k % 97]


def write_files(root, count, suffix):
    for name in "ab":
        (root / "set" / name).mkdir(parents=True)
    for k, pixels in enumerate(pictures(count)):
        path = root / "set" / "ab"[k // 4 % 2] / f"patient{k // 4}_{k % 4}.{suffix}"
        PIL.Image.fromarray(pixels).save(path, compress_level=1, quality=90)
    return root / "set"


def write_npz(root, count):
    with zipfile.ZipFile(root / "set.npz", "w") as archive:
        with archive.open("images.npy", "w", force_zip64=True) as member:
            header = {"descr": "|u1", "fortran_order": False, "shape": (count, SIDE, SIDE)}
            np.lib.format.write_array_header_1_0(member, header)
            for pixels in pictures(count):
                member.write(pixels.tobytes())
        patients = np.arange(count) // 4
        for key, values in ("labels", patients % 2), ("patient", patients):
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, values)
    return root / "set.npz"


def start_training(dataset, root):
    from qiskit_qccnn import workflows
    from qiskit_qccnn.experiments import Trainer

    with mock.patch.object(Trainer, "run_epoch", side_effect=KeyboardInterrupt):
        try:
            workflows.run(dataset=dataset, train_size=1000, out=root / "begun", **SMALL_MODEL)
        except KeyboardInterrupt:
            shutil.rmtree(root / "begun", ignore_errors=True)


def train(dataset, root):
    from qiskit_qccnn import workflows

    workflows.run(dataset=dataset, out=root / "run", **SMALL_MODEL)


def sweep(dataset, root):
    from qiskit_qccnn import workflows

    sizes = {"dataset": dataset, "train_size": 2000}
    workflows.sweep(out=root / "sweep", seeds=2, workers=2, controls=[], **sizes, **SMALL_MODEL)


def predict(dataset, root):
    from qiskit_qccnn import workflows

    workflows.predict(root / "run", dataset)


def capped(step, *arguments):
    """The step's CPU seconds, with those of its workers, and its peak of resident GB."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    step(*arguments)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return sum(os.times()[:4]), peak * 1024 / 10**9


def measure(kind, title, step, dataset, root):
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        cpu, peak = fresh.submit(capped, step, str(dataset), root).result()
        seconds = time.perf_counter() - start
    print_row(kind, title, seconds, cpu, peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--kinds", nargs="+", default=["png", "npz"], choices=["png", "jpg", "npz"])
    parser.add_argument("--start-only", action="store_true", help="Only time the start.")
    options = parser.parse_args()
    print_versions("numpy", "pillow")
    print_header("Dataset", "Step", "Seconds", "CPU seconds", "Peak memory (GB)")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            root, count = Path(folder), options.count
            os.environ["QCCNN_CACHE_DIR"] = str(root / "cache")
            dataset = write_npz(root, count) if kind == "npz" else write_files(root, count, kind)
            measure(kind, "Until training on 1,000 starts", start_training, dataset, root)
            measure(kind, "The same, once decoded", start_training, dataset, root)
            if not options.start_only:
                measure(kind, "A run of one epoch", train, dataset, root)
                measure(kind, "A sweep on two workers", sweep, dataset, root)
                shutil.rmtree(root / "cache", ignore_errors=True)
                measure(kind, "Predictions for all", predict, dataset, root)


if __name__ == "__main__":
    main()
