"""Each feature from end to end, through the command line, on a small and a ten times larger input.

Usage: python tests/benchmarks/features.py [WORD ...]; words select rows.

A command runs twice: in a new process, as a user starts it, and in this one, which leaves the time
of the Python function behind it.
"""

import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import print_header, print_row, print_versions

from qiskit_qccnn.cli import main as command

TRAIN = "run --dataset {n}.npz --encoding ry --layers 2 --epochs 2"
PREDICT = "predict model {n}.npz"
COMMANDS = {
    "run": TRAIN,
    "run, JPEG files": "run --dataset {n} --size 20 --epochs 2",
    "run, shots": f"{TRAIN} --shots 256",
    "run, noise": f"{TRAIN} --calibration ibm_kingston",
    "run, noise and shots": f"{TRAIN} --calibration ibm_kingston --shots 256",
    "run on Aer": f"{TRAIN} --backend aer_simulator",
    "predict": PREDICT,
    "predict on Aer, shots": f"{PREDICT} --backend aer_simulator --shots 256",
    "predict on Aer, noise": f"{PREDICT} --backend aer_simulator --calibration ibm_kingston",
    "predict, dry run": f"{PREDICT} --backend ibm_kingston --dry-run",
    "predict, rehearsal": f"{PREDICT} --backend fake_kingston",
    "sweep, with its report": f"{TRAIN} --seeds 3 --controls classical,frozen --out {{out}}",
    "analyze (1 and 10 layers)": "analyze --encoding ry --layers {layers} --out {out}",
}
COUNTS = 100, 1000


def make_inputs(count):
    """Blobs of two widths: ``count`` training images of 20×20, and as many JPEGs of 320×320."""
    rng = np.random.default_rng(count)
    labels, radius = np.arange(count) % 2, np.hypot(*np.mgrid[-1:1:20j, -1:1:20j])
    blobs = 200 * np.exp(-radius / (0.4 + 0.2 * labels[:, None, None]))
    images = (blobs + rng.uniform(0, 55, blobs.shape)).astype(np.uint8)
    sizes = {"train": count, "val": count // 5, "test": count // 5}
    arrays = {"images": images, "labels": labels}
    np.savez(
        f"{count}.npz", **{f"{s}_{k}": a[:n] for s, n in sizes.items() for k, a in arrays.items()}
    )
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(str(count), str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((320, 320)).save(f"{count}/{label}/{number}.jpg")


def in_this_process(arguments):
    quiet = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        try:
            command(arguments)
        except SystemExit as stop:
            code = stop.code
    assert not code, arguments


def in_a_new_process(arguments):
    program = Path(sys.executable).with_name("qiskit-qccnn")
    subprocess.run([program, *arguments], check=True, capture_output=True)


def seconds(start, text, count=COUNTS[0]):
    out = Path(tempfile.mkdtemp(dir="."), "out")
    began = time.perf_counter()
    start(shlex.split(text.format(n=count, layers=count // COUNTS[0], out=out)))
    return time.perf_counter() - began


def main():
    print_versions("qiskit-aer")
    for count in COUNTS:
        make_inputs(count)
    seconds(in_this_process, f"{TRAIN} --out model")
    print(f"--help: {seconds(in_a_new_process, '--help'):.2f} s")
    print_header("Seconds", "Command line, small", "Python, small", "Python, ten times larger")
    for name, text in COMMANDS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            own = [seconds(in_this_process, text, count) for count in COUNTS]
            print_row(name, seconds(in_a_new_process, text), *own)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["HOME"] = scratch
        main()
