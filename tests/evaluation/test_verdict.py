"""What the verdict concludes, where the truth is known."""

import pytest
import torch
from studies import cross_validate, simulate

from qiskit_qccnn.evaluation import judge

STUDIES, BY_CHANCE = 200, 17
"""At a true rate of 5%, more than 17 claims in 200 studies come about once in 80 tries."""


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("seeds", [3, 20])
def test_equal_models_seldom_show_an_advantage(seeds, several, rng):
    studies = [simulate(rng, seeds, several=several, patients=60) for _ in range(STUDIES)]
    assert sum(study.verdict().advantage for study in studies) <= BY_CHANCE


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "loss"])
def test_nor_do_they_by_another_score_or_with_lucky_seeds(metric, rng):
    studies = [simulate(rng, 3, several=True, luck=0.6) for _ in range(STUDIES)]
    assert sum(study.verdict(metric).advantage for study in studies) <= BY_CHANCE


def test_nor_do_models_that_were_trained_on_overlapping_folds(rng):
    design = {"features": 16, "patients": 100, "folds": 3, "seeds": 2}
    studies = [cross_validate(rng, learners=["linear"] * 2, **design) for _ in range(STUDIES)]
    assert sum(study.verdict().advantage for study in studies) <= BY_CHANCE


def test_a_control_whose_folds_are_on_different_scales_is_not_thereby_beaten(rng):
    study = simulate(rng, 3, several=True)
    folds = [patient % 5 for patient in study.patients]
    study.logits["twin"] = study.logits["model"].clone()
    study.logits["twin"][..., 1] += 2 * torch.tensor(folds)
    assert study.verdict().advantage
    (contest,) = study._replace(folds=folds).verdict().contests
    assert (contest.won, contest.comparison.difference) == (False, pytest.approx(0))


def test_counting_images_or_seeds_alone_would_claim_too_much(rng):
    by_image = by_seed = 0
    for _ in range(STUDIES):
        study = simulate(rng, 10, several=True, patients=60)
        by_image += study.verdict(patients=range(len(study.labels))).advantage
        right = {
            k: (own.argmax(2) == study.labels).double().mean(1) for k, own in study.logits.items()
        }
        by_seed += judge(right, {"model": {"classical": "twin"}}).advantage
    assert min(by_image, by_seed) > BY_CHANCE


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("metric", ["auc", "accuracy", "balanced_accuracy", "loss"])
def test_a_planted_difference_is_found(metric, several, rng):
    studies = [simulate(rng, 3, several=several, lead=1.0) for _ in range(20)]
    assert sum(study.verdict(metric).advantage for study in studies) >= 16


def test_a_class_of_one_patient_gives_no_verdict(rng):
    study = simulate(rng, 3, several=False, lead=5)
    patients = [0 if ill else number for number, ill in enumerate(study.labels)]
    verdict = study.verdict(patients=patients)
    assert verdict.advantage is None
    assert "too few patients" in str(verdict)
