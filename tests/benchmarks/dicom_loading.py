"""Loading DICOM and 16-bit pictures: python tests/benchmarks/dicom_loading.py.

It uses only ``load_dataset``, so it also runs against an earlier release.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import print_header, print_row, print_versions

from qiskit_qccnn.data import load_dataset

sys.path.append(str(Path(__file__).parents[1]))
from data.samples import dicom, picture, series


def noise(number, shape):
    """Broad shapes under grain, so that no two images are alike."""
    rng = np.random.default_rng(number)
    shapes = np.kron(rng.integers(3900, size=(8, 8)), np.ones((shape[-2] // 8, shape[-1] // 8)))
    return (shapes + rng.integers(196, size=shape)).astype(np.uint16)


def x_ray(path, number, side):
    window = {"WindowCenter": 2000, "WindowWidth": 3000}
    dicom(f"{path}.dcm", noise(number, (side, side)), bits=12, Modality="DX", **window)


SETS = {
    "60 X-rays of 2048×2048": (60, lambda path, k: x_ray(path, k, 2048)),
    "2,000 X-rays of 64×64": (2000, lambda path, k: x_ray(path, k, 64)),
    "16 CT series of 40×512×512": (16, lambda path, k: series(path, noise(k, (40, 512, 512)))),
    "300 16-bit PNGs of 512×512": (
        300,
        lambda path, k: picture(f"{path}.png", noise(k, (512, 512))),
    ),
}


def main():
    print_versions("pydicom")
    print_header("Set", "Best of three (s)")
    for name, (count, write) in SETS.items():
        with tempfile.TemporaryDirectory() as folder:
            for k in range(count):
                write(Path(folder, "ab"[k % 2], str(k)), k)
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                load_dataset(folder)
                seconds.append(time.perf_counter() - start)
            print_row(name, min(seconds))


if __name__ == "__main__":
    main()
