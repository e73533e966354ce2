"""How random layouts fare, over many seeds: python tests/benchmarks/layouts.py."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import print_header, print_row

from qiskit_qccnn.data import DataSettings, load_dataset

sys.path.insert(0, str(Path(__file__).parents[1]))
from data.random_layouts import SIDE, parted_patients, random_layout

OUTCOMES = "Loaded, patients apart", "Refused", "A patient in two splits"


def outcome(folder, seed, has_patients):
    layout = random_layout(folder, seed, has_patients)
    try:
        data = load_dataset(DataSettings(dataset=layout.dataset, size=SIDE))
    except ValueError as error:
        print(layout.description, error, sep="\n", file=sys.stderr)
        return OUTCOMES[1]
    finally:
        shutil.rmtree(folder)
    if parted_patients(layout, data):
        print(layout.description, f"LEAKS, split by {data.split_by}", file=sys.stderr)
        return OUTCOMES[2]
    return OUTCOMES[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    print_header("Layouts", *OUTCOMES)
    with tempfile.TemporaryDirectory() as scratch:
        for name, has_patients in ("With hidden patients", True), ("Without patients", False):
            counts = Counter(outcome(Path(scratch, "set"), seed, has_patients) for seed in seeds)
            print_row(name, *(f"{counts[each]:,}" for each in OUTCOMES))


if __name__ == "__main__":
    main()
