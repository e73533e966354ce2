"""How often the verdict claims an advantage, where there is none and where there is one.

Usage: python tests/benchmarks/verdict.py [simulated] [trained]; the default is both.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import print_header, print_row

from qiskit_qccnn import workflows
from qiskit_qccnn.evaluation import judge
from qiskit_qccnn.report.findings import findings

sys.path.insert(0, str(Path(__file__).parents[1]))
from studies import simulate

STUDIES, SWEEPS, LEAD = 2000, 100, 0.6
CONTROLS = {"model": {"classical": "twin"}}


def simulated():
    print_header(
        "Images a patient", "Seeds", "No difference", "Planted", "Seeds alone, no difference"
    )
    for several in False, True:
        for seeds in 3, 10, 30:
            rng = np.random.default_rng([several, seeds])
            false = found = by_seeds = 0
            for _ in range(STUDIES):
                verdict, by_seeds_alone = verdicts(simulate(rng, seeds, several=several))
                false, by_seeds = false + verdict, by_seeds + by_seeds_alone
                found += simulate(rng, seeds, several=several, lead=LEAD).verdict().advantage
            rates = (f"{count / STUDIES:.1%}" for count in (false, found, by_seeds))
            print_row("4 on average" if several else "1", str(seeds), *rates)


def verdicts(study):
    """Whether an advantage is claimed over patients and seeds, and over seeds alone."""
    scores = study.scores()
    plain = {name: [score.value for score in own] for name, own in scores.items()}
    return judge(scores, CONTROLS).advantage, judge(plain, CONTROLS).advantage


def coin_flips(folder, rng, several):
    """A sheet of 300 images. A patient's label is a coin flip, and their images look alike."""
    each, rows = 4 if several else 1, [["file", "label", "patient"]]
    for patient in range(300 // each):
        look, label = rng.uniform(40, 215, (8, 8)), rng.integers(2)
        for number in range(each):
            pixels = (look + rng.normal(0, 20, (8, 8))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{patient}-{number}.png")
            rows.append([f"{patient}-{number}.png", label, patient])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


def trained():
    print_header("Images a patient", "Sweeps", "Claims", "Claims by seeds alone")
    settings = {"size": 8, "epochs": 10, "batch_size": 32, "learning_rate": 0.02, "seeds": 5}
    for several in False, True:
        rng, claims, by_seeds = np.random.default_rng([several]), 0, 0
        for _ in range(SWEEPS):
            with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as out:
                sheet = coin_flips(Path(images), rng, several)
                study = workflows.sweep(
                    dataset=sheet, controls=["classical"], out=out, workers=1, **settings
                )
                claims += findings(study).advantage is True
            model, twin = ([run.test_auc for run in variant.runs] for variant in study.variants)
            by_seeds += judge({"model": model, "twin": twin}, CONTROLS).advantage is True
        print_row("4" if several else "1", *map(str, (SWEEPS, claims, by_seeds)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or ["simulated", "trained"]:
        {"simulated": simulated, "trained": trained}[name]()
