"""Each feature from end to end, on a small and a ten times larger input.

Usage: python tests/benchmarks/features.py [WORD ...]; words select rows.

A command is timed in a new process, as a user starts it. Its Python function is timed in a fork of
this process, which has done the imports and nothing else.
"""

import contextlib
import importlib
import io
import multiprocessing
import os
import pkgutil
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from timing import print_header, print_row, print_versions

import qiskit_qccnn
from qiskit_qccnn import analysis, cli, reuploading_circuit

sys.path.append(str(Path(__file__).parents[1]))
from data.test_lidc import mark, scan

FILTER = "--encoding ry --layers 2"
TRAIN = f"run --dataset {{n}}/arrays.npz {FILTER} --epochs 2"
PREDICT = "predict 100/model {n}/arrays.npz"
NOISE, SHOTS, AER = "--calibration ibm_kingston", "--shots 256", "--backend aer_simulator"
SWEEP = "--seeds 3 --controls classical,frozen"
COMMANDS = {
    "run": TRAIN,
    "run, JPEG files in a label sheet": "run --dataset {n}/jpeg --size 20 --epochs 2",
    "run, NIfTI volumes (20 and 200)": "run --dataset {n}/nifti --size 12 --epochs 2",
    "run, shots": f"{TRAIN} {SHOTS}",
    "run, noise": f"{TRAIN} {NOISE}",
    "run, noise and shots": f"{TRAIN} {NOISE} {SHOTS}",
    "run on Aer": f"{TRAIN} {AER}",
    "run on Aer, noise": f"{TRAIN} {AER} {NOISE}",
    "run on Aer, shots*": f"{TRAIN} {AER} {SHOTS} --train-size {{tenth}}",
    "run on Aer, noise and shots*": f"{TRAIN} {AER} {NOISE} {SHOTS} --train-size {{tenth}}",
    "run, dry run": f"{TRAIN} --backend ibm_kingston --dry-run",
    "run, rehearsal": f"{TRAIN} --backend fake_kingston",
    "predict": PREDICT,
    "predict, noise and shots": f"{PREDICT} {NOISE} {SHOTS}",
    "predict on Aer, noise and shots": f"{PREDICT} {AER} {NOISE} {SHOTS}",
    "predict, dry run": f"{PREDICT} --backend ibm_kingston --dry-run",
    "predict, rehearsal": f"{PREDICT} --backend fake_kingston",
    "robustness": f"robustness {{n}}/model {NOISE}",
    "sweep of 9 runs, with its report": f"{TRAIN} {SWEEP} --out {{out}}",
    "report of one run": "report {n}/model --out {out}",
    "analyze (1 and 10 layers)": "analyze --encoding ry --layers {few} --out {out}",
    "prepare (1 and 10 scans)": "prepare {n}/LIDC-IDRI --out {out}",
}
UNSIZED = "--help", "jobs", "calibrate --list", "calibrate fake_fez --out {out}.json"
METRICS = (
    "expressibility entangling_capability effective_dimension inert_weights fourier_coefficients "
    "fourier_spectrum"
).split()
COUNTS = 100, 1000


def make_inputs(count):
    """Blobs of two widths in each format, and a model, in a folder named after ``count``."""
    rng = np.random.default_rng(count)
    labels, radius = np.arange(count) % 2, np.hypot(*np.mgrid[-1:1:20j, -1:1:20j])
    blobs = 200 * np.exp(-radius / (0.4 + 0.2 * labels[:, None, None]))
    images = (blobs + rng.uniform(0, 55, blobs.shape)).astype(np.uint8)
    for folder in "jpeg", "nifti/0", "nifti/1":
        Path(str(count), folder).mkdir(parents=True)
    with contextlib.chdir(str(count)):
        sizes = {"train": count, "val": count // 5, "test": count // 5}
        arrays = {"images": images, "labels": labels}
        np.savez(
            "arrays", **{f"{s}_{k}": a[:n] for s, n in sizes.items() for k, a in arrays.items()}
        )
        for number, image in enumerate(images):
            Image.fromarray(image).resize((320, 320)).save(f"jpeg/{number}.jpg")
        rows = "".join(f"{number}.jpg,{label}\n" for number, label in enumerate(labels))
        Path("jpeg/labels.csv").write_text(f"file,label\n{rows}")
        for number, image in enumerate(images[: count // 5]):
            volume = nibabel.Nifti1Image(
                np.kron(image[..., None], np.ones((4, 4, 40), "i2")), np.eye(4)
            )
            volume.to_filename(f"nifti/{labels[number]}/{number}.nii.gz")
        for number in range(count // COUNTS[0]):
            scan([mark(4)], number)
    in_python(shlex.split(f"{TRAIN} --out {{n}}/model".format(n=count)))


def in_python(arguments):
    quiet = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        code = cli.app(arguments, standalone_mode=False)
    assert not code, arguments


def as_a_command(arguments):
    program = Path(sys.executable).with_name("qiskit-qccnn")
    subprocess.run([program, *arguments], check=True, capture_output=True)


def measure(name, layers):
    getattr(analysis, name)(reuploading_circuit(5, encoding="ry", layers=layers))


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(seconds, function, *arguments).result()


def filled(text, count=COUNTS[0]):
    out = Path(tempfile.mkdtemp(dir="."), "out")
    return shlex.split(text.format(n=count, tenth=count // 10, few=count // COUNTS[0], out=out))


def chosen(names):
    return [name for name in names if any(word in name for word in sys.argv[1:] or [""])]


def main():
    print_versions("qiskit-aer")
    for module in pkgutil.walk_packages(qiskit_qccnn.__path__, "qiskit_qccnn."):
        importlib.import_module(module.name)
    for count in COUNTS:
        forked(make_inputs, count)
    for text in chosen(UNSIZED):
        print(f"{text.partition(' --out')[0]}: {seconds(as_a_command, filled(text)):.2f} s")
    if any("report" in name for name in chosen(COMMANDS)):
        print(
            f"A first report: {seconds(as_a_command, filled(COMMANDS['report of one run'])):.1f} s"
        )
    print_header("Seconds", "Command, small", "Command, large", "Python, small", "Python, large")
    for name in chosen(COMMANDS):
        commands = [seconds(as_a_command, filled(COMMANDS[name], count)) for count in COUNTS]
        functions = [forked(in_python, filled(COMMANDS[name], count)) for count in COUNTS]
        print_row(name, *commands, *functions)
    print_header("Seconds in Python, 5 qubits", "1 layer", "10 layers")
    for name in chosen(METRICS):
        print_row(f"`{name}`", *(forked(measure, name, layers) for layers in (1, 10)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = scratch
        main()
