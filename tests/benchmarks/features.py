"""Each feature from end to end, on a small and a ten times larger input.

Usage: python tests/benchmarks/features.py [WORD ...]; words select rows.

A command is timed in a new process, as a user starts it. Its Python function is timed in a fork of
this process, which has imported the package and done nothing else.
"""

import compileall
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
from safetensors.torch import save_file
from timing import print_header, print_row, print_versions

import qiskit_qccnn
from qiskit_qccnn import _jit, analysis, cli, reuploading_circuit

sys.path.append(str(Path(__file__).parents[1]))
from data.lidc.test_lidc import mark, scan
from data.samples import dicom

COUNTS = 100, 1000
"""The training images of the small input and of the large one. Each has a fifth as many to test."""

SIDE = 20

# In a row's command, {n} is one of COUNTS and names the folder of inputs of that size.
ARRAYS = "run --dataset {n}/arrays.npz --epochs 2"
TRAIN = f"{ARRAYS} --encoding ry --layers 2"
BACKBONE = "--backbone resnet18 --backbone-weights resnet18.safetensors --size 32"
PREDICT = "predict 100/model {n}/arrays.npz"
NOISE, SHOTS, AER = "--calibration ibm_kingston", "--shots 256", "--backend aer_simulator"
REHEARSAL = "--backend fake_kingston"
COMMANDS = {
    "`run`": TRAIN,
    "`run`, JPEG files of 320×320 in a sheet": "run --dataset {n}/jpeg --size 20 --epochs 2",
    "`run`, DICOM files of 128×128": "run --dataset {n}/dicom --size 20 --epochs 2",
    "`run`, 20 and 200 NIfTI volumes": "run --dataset {n}/nifti --size 12 --epochs 2",
    "`run --model hybrid`": f"{ARRAYS} --model hybrid",
    "`run`, frozen ResNet-18": f"{ARRAYS} --model hybrid {BACKBONE}",
    "`run --folds 5`": f"{TRAIN} --folds 5",
    "`run`, noise": f"{TRAIN} {NOISE}",
    "`run`, noise and shots": f"{TRAIN} {NOISE} {SHOTS}",
    "`run` on Aer": f"{TRAIN} {AER}",
    "`run` on Aer, noise and shots, 1 epoch of 5 and 50 images": (
        f"{TRAIN} {AER} {NOISE} {SHOTS} --epochs 1 --train-size {{twentieth}}"
    ),
    "`run --dry-run`, preview of DICOM files": "run --dataset {n}/dicom --dry-run",
    "`run --dry-run`, prices": f"{TRAIN} --backend ibm_kingston --dry-run",
    "`run`, rehearsal with a device epoch": f"{TRAIN} {REHEARSAL} --plan grid --device-epochs 1",
    "Sweep of 6 runs, with report and verdict": (
        f"{TRAIN} --seeds 3 --controls classical --out {{out}}"
    ),
    "`predict`": PREDICT,
    "`predict` on Aer, noise and shots": f"{PREDICT} {AER} {NOISE} {SHOTS}",
    "`predict`, rehearsal": f"{PREDICT} {REHEARSAL}",
    "`predict`, rehearsal of the fitted plan": f"{PREDICT} {REHEARSAL} --plan fitted",
    "`predict`, rehearsal with twirling and ZNE": (
        f"{PREDICT} {REHEARSAL} --twirling all --decoupling XY4 --zne 1,3"
    ),
    "`evaluate` on external DICOM files": "evaluate 100/model {n}/dicom --out {out}",
    "`evaluate`, 2,000 and 20,000 images for a model of as many": (
        "evaluate {n}/many {n}/others.npz --split all --out {out}"
    ),
    "`robustness`": f"robustness {{n}}/model {NOISE}",
    "`report` of one run": "report {n}/model --out {out}",
    "`analyze`, 1 and 10 layers": "analyze --encoding ry --layers {few} --out {out}",
    "`analyze`, a trained model": "analyze {n}/model --out {out}",
    "`export`, 1 and 10 layers": "export {n}/layers --out {out}.onnx",
    "`prepare`, 1 and 10 scans": "prepare {n}/LIDC-IDRI --out {out}",
}
UNSIZED = {
    "`--help`": "--help",
    "`jobs`": "jobs",
    "`calibrate fake_fez`": "calibrate fake_fez --out {out}.json",
}
METRICS = (
    "expressibility entangling_capability effective_dimension inert_weights gradient_variance "
    "fourier_coefficients fourier_spectrum"
).split()


def examples(count, rng):
    """Blobs of two widths, each on a background of its own, so that no two images are alike."""
    labels = np.arange(count) % 2
    radius = np.hypot(*np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j])
    blobs = 135 * np.exp(-radius / (0.4 + 0.4 * labels[:, None, None]))
    patches = np.kron(rng.uniform(0, 80, (count, 5, 5)), np.ones((SIDE // 5, SIDE // 5)))
    return (blobs + patches + rng.uniform(0, 40, blobs.shape)).astype(np.uint8), labels


def write_arrays(name, count, rng):
    arrays = {}
    for split, size in {"train": count, "val": count // 5, "test": count // 5}.items():
        arrays[f"{split}_images"], arrays[f"{split}_labels"] = examples(size, rng)
    np.savez(name, **arrays)


def write_files(count, rng):
    """The same images as JPEG, DICOM and NIfTI files."""
    images, labels = examples(count, rng)
    for folder in "jpeg", "nifti/0", "nifti/1":
        Path(folder).mkdir(parents=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        picture = Image.fromarray(image)
        picture.resize((320, 320)).save(f"jpeg/{number}.jpg")
        pixels = 16 * np.asarray(picture.resize((128, 128)), np.uint16)
        dicom(f"dicom/{label}/{number}.dcm", pixels, bits=12, Modality="DX", PatientID=f"p{number}")
        if number < count // 5:
            voxels = np.kron(image[..., None], np.ones((4, 4, 40), np.int16))
            nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(f"nifti/{label}/{number}.nii.gz")
    rows = "".join(f"{number}.jpg,{label}\n" for number, label in enumerate(labels))
    Path("jpeg/labels.csv").write_text(f"file,label\n{rows}")


def make_inputs():
    """For each of ``COUNTS``, a folder with a dataset in each format and some trained models."""
    import timm

    save_file(timm.create_model("resnet18").state_dict(), "resnet18.safetensors")
    for count in COUNTS:
        Path(str(count)).mkdir()
        with contextlib.chdir(str(count)):
            rng = np.random.default_rng(count)
            write_arrays("arrays", count, rng)
            write_arrays("many", 20 * count, rng)
            images, labels = examples(20 * count, rng)
            np.savez("others", images=images, labels=labels)
            write_files(count, rng)
            for number in range(count // COUNTS[0]):
                scan([mark(4)], number)
        in_python(filled(f"{TRAIN} --out {{n}}/model", count))
        in_python(filled("run --dataset {n}/many.npz --epochs 1 --out {n}/many", count))
        in_python(filled(f"{ARRAYS} --layers {{few}} --train-size 16 --out {{n}}/layers", count))


def compile_kernels():
    """Do what an installation does only once, so that no row pays for it."""
    in_python(filled(f"{PREDICT} {NOISE} {SHOTS}"))
    measure("inert_weights", layers=1)  # This one is in double precision.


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


def allow_threads():
    """Kernels take one thread in a fork, for fear of the parent's. This parent never starts any."""
    assert os.getppid() == _jit._FIRST_PROCESS
    _jit._FIRST_PROCESS = os.getpid()


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), allow_threads) as pool:
        return pool.submit(seconds, function, *arguments).result()


def filled(text, count=COUNTS[0]):
    """A row's arguments for one size, with a new place for its output."""
    out = Path(tempfile.mkdtemp(dir="."), "out")
    return shlex.split(text.format(n=count, twentieth=count // 20, few=count // COUNTS[0], out=out))


def chosen(names):
    return [name for name in names if any(word in name for word in sys.argv[1:] or [""])]


def main():
    print_versions("qiskit-aer")
    compileall.compile_dir(qiskit_qccnn.__path__[0], quiet=1)  # An installation does this too.
    for module in pkgutil.walk_packages(qiskit_qccnn.__path__, "qiskit_qccnn."):
        importlib.import_module(module.name)
    forked(make_inputs)
    forked(compile_kernels)
    print_header("Seconds", "Command, small", "Command, large", "Python, small", "Python, large")
    for name in chosen(UNSIZED):
        print_row(name, seconds(as_a_command, filled(UNSIZED[name])), "", "", "")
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
