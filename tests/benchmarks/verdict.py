"""How often the verdict claims an advantage, where there is none and where there is one.

Usage: python tests/benchmarks/verdict.py [simulated] [trained] [folds]; the default is all.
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
from qiskit_qccnn.evaluation.influence import WIDENING_FOR_FOLDS
from qiskit_qccnn.report.findings import findings

sys.path.insert(0, str(Path(__file__).parents[1]))
from studies import cross_validate, simulate

STUDIES, SWEEPS, LEAD = 2000, 100, 0.6
FOLDED_STUDIES = 1000
FOLDED = [
    (("linear", "linear"), 1, 100, 10, False, 0),
    (("linear", "linear"), 1, 40, 5, False, 0),
    (("linear", "linear"), 16, 100, 5, False, 0),
    (("linear", "linear"), 16, 40, 2, True, 0),
    (("linear", "linear"), 16, 100, 5, True, 1.5),
    (("neighbours", "neighbours"), 8, 100, 5, False, 0),
    (("neighbours", "neighbours"), 8, 40, 5, True, 1.5),
    (("neighbours", "linear"), 2, 60, 10, False, 0),
    (("neighbours", "weak"), 8, 60, 10, True, 0),
]
"""The learners, their features, the patients, the folds, several images or one, and the skill."""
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


def folds():
    """Learners that are equally good, or that have nothing to learn, on overlapping folds."""
    titles = "Learners", "Features", "Patients", "Folds", "Images a patient", "AUCs"
    print_header(*titles, "Claims", "Not widened", "Ranked across folds")
    for number, (learners, features, patients, count, several, skill) in enumerate(FOLDED):
        rng = np.random.default_rng([2, number])
        design = {"features": features, "patients": patients, "several": several, "skill": skill}
        claims, aucs = [], []
        for _ in range(FOLDED_STUDIES):
            study = cross_validate(rng, learners=learners, folds=count, **design)
            scores = study.scores()
            unwidened = widened(scores, 1 / WIDENING_FOR_FOLDS)
            across = widened(study._replace(folds=None).scores(), WIDENING_FOR_FOLDS)
            found = [judge(each, CONTROLS) for each in (scores, unwidened, across)]
            claims.append([verdict.advantage is True for verdict in found])
            aucs.append(found[0].contests[0].comparison.means)
        names, images = " and ".join(dict.fromkeys(learners)), 4 if several else 1
        means = ", ".join(f"{mean:.2f}" for mean in np.mean(aucs, 0))
        rates = (f"{rate:.1%}" for rate in np.mean(claims, 0))
        print_row(names, *map(str, (features, patients, count, images)), means, *rates)


def widened(scores, factor):
    return {name: [score.widened(factor) for score in own] for name, own in scores.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (simulated, trained, folds)}
    for name in sys.argv[1:] or parts:
        parts[name]()
