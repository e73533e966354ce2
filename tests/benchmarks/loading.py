"""Loading 5,000 large JPEGs, beside a plain Pillow loop: python tests/benchmarks/loading.py."""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import PIL.Image
from timing import print_header, print_row, print_versions

from qiskit_qccnn.data import DataSettings, load_dataset


def write_jpegs(root, count, shape):
    """Colour pictures with broad shapes and fine grain, in two class folders."""
    rng, contents = np.random.default_rng(0), []
    for k in range(min(count, 100)):
        coarse = PIL.Image.fromarray(rng.integers(30, 220, (12, 16, 3), dtype=np.uint8))
        grain = rng.integers(12, size=(*shape[::-1], 1), dtype=np.uint8)
        contents.append(root / "ab"[k % 2] / f"{k}.jpg")
        contents[-1].parent.mkdir(exist_ok=True)
        pixels = np.asarray(coarse.resize(shape, PIL.Image.BICUBIC)) + grain
        PIL.Image.fromarray(pixels).save(contents[-1], quality=90)
    for k in range(len(contents), count):  # links spare the disk; each is decoded anew
        (root / "ab"[k % 2] / f"{k}.jpg").hardlink_to(contents[k % len(contents)])


def pillow_loop(root, side, colour):
    images = []
    for path in sorted(root.glob("*/*.jpg")):
        with PIL.Image.open(path) as file:
            small = file.convert("RGB" if colour else "L").resize((side, side), PIL.Image.BILINEAR)
            images.append(np.asarray(small))
    return np.stack(images)


def ours(root, side, colour):
    return load_dataset(DataSettings(dataset=str(root), size=side, colour=colour), progress=True)


def measure(load, *arguments):
    """The seconds taken, and the MiB by which memory rose at its peak (on Linux)."""
    before, start = memory("VmRSS"), time.perf_counter()
    load(*arguments)
    return time.perf_counter() - start, memory("VmHWM") - before


def memory(kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--shape", type=int, nargs=2, default=(1280, 960))
    options = parser.parse_args()
    print_versions("pillow")
    print_header("Resized to", "Pillow loop (s)", "Ours (s)", "Ratio", "Result (MiB)", "Peak (MiB)")
    with tempfile.TemporaryDirectory() as folder:
        write_jpegs(Path(folder), options.count, tuple(options.shape))
        for side, colour in (28, False), (128, True):
            arguments = Path(folder), side, colour
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, peak = fresh.submit(measure, ours, *arguments).result()
            plain, _ = measure(pillow_loop, *arguments)
            result = options.count * side**2 * (3 if colour else 1) * 4 / 2**20
            name = f"{side}×{side}, {'colour' if colour else 'grey'}"
            print_row(name, plain, seconds, plain / seconds, result, peak)


if __name__ == "__main__":
    main()
