"""What finding patients and copies adds to loading: python tests/benchmarks/patients.py.

Times are the process's CPU time on one thread, which other work on the machine disturbs little.
The pictures are small, so that loading is as quick as it gets and the share as large.
"""

import argparse
import csv
import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import PIL.Image
from timing import print_header, print_row, print_versions

from qiskit_qccnn.data import dataset, load_dataset
from qiskit_qccnn.data.pixels import survey

STEPS = [(survey, "sketch")]
STEPS += [(dataset, name) for name in "find_ties find_origins leak_notes patient_notes".split()]


def pictures(count, side):
    """Four images for each patient, which look somewhat alike. One in fifty is a darker copy."""
    rng = np.random.default_rng(0)
    for patient in range(count // 4):
        face = rng.integers(120, size=(8, 8))
        for _ in range(4):
            coarse = (face + rng.integers(120, size=(8, 8))).astype(np.uint8)
            image = PIL.Image.fromarray(coarse).resize((side, side), PIL.Image.BICUBIC)
            if rng.random() > 0.02 or not patient:
                pixels = np.asarray(image) + rng.integers(8, size=(side, side), dtype=np.uint8)
            else:
                pixels = pixels // 2
            yield patient, pixels


def write(root, count, side):
    """The same images in class folders, under a sheet of eight columns, and in an .npz file."""
    rng, rows, images = np.random.default_rng(1), [], []
    labels, ages = rng.integers(2, size=count), rng.integers(20, 90, count)
    for k, (patient, pixels) in enumerate(pictures(count, side)):
        path = root / "folders" / "ab"[labels[patient]] / f"X{patient:06}_cut{k % 4}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels).save(path)
        others = (
            ages[patient],
            "FM"[patient % 2],
            f"MR{patient % 5}",
            k % 4,
            rng.integers(10**6) / 100,
        )
        rows.append([path.stem, labels[patient], f"U{patient}", *others])
        images.append(pixels)
    with open(root / "labels.csv", "w", newline="") as file:
        csv.writer(file).writerows(["file label owner age sex scanner cut dose".split(), *rows])
    owners = np.arange(len(images)) // 4
    np.savez_compressed(root / "set.npz", images=images, labels=labels[owners], owner=owners)


@contextmanager
def timing(module, name, seconds):
    step = getattr(module, name)

    def timed(*arguments, **options):
        start = time.thread_time()  # another thread unpacks the next batch meanwhile
        result = step(*arguments, **options)
        seconds.append(time.thread_time() - start)
        return result

    with mock.patch.object(module, name, timed):
        yield


def measure(path):
    """The seconds of all else, and those of finding patients and copies."""
    finding = []
    with ExitStack() as stack:
        # A set that was found in its store would not be decoded or sketched again.
        os.environ["QCCNN_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        for module, name in STEPS:
            stack.enter_context(timing(module, name, finding))
        start = time.process_time()
        data = load_dataset(path)
        total = time.process_time() - start
    assert data.split_by.startswith("patient"), data.split_by
    assert data.split_by.endswith("copies together"), data.split_by
    return total - sum(finding), sum(finding)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[25_000, 50_000, 100_000])
    parser.add_argument("--side", type=int, default=64)
    options = parser.parse_args()
    print_versions("numpy", "pillow")
    print_header("Images", "Dataset", "All else (s)", "Finding (s)", "Added", "For each image (µs)")
    for count in options.counts:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), count, options.side)
            measure(Path(folder, "set.npz"))  # imports are no part of either time
            for name in "folders", "labels.csv", "set.npz":
                rest, finding = measure(Path(folder, name))
                print_row(
                    f"{count:,}",
                    name,
                    rest,
                    finding,
                    f"{finding / rest:.0%}",
                    1e6 * finding / count,
                )


if __name__ == "__main__":
    main()
