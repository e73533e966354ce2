"""From the predictions that a sweep stored to its verdict."""

import re
from dataclasses import dataclass, replace
from itertools import compress

import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import counted, some
from qiskit_qccnn.data.patients.origins import Origins
from qiskit_qccnn.evaluation import PatientScore, Verdict, judge, patient_score
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.experiments.sweep import Sweep
from qiskit_qccnn.report.measures import MEASURES

_CLASSICAL = {"classical", "random_features", "bounded", "linear"}
_ON_TEST = {
    "auc": "test AUC",
    "accuracy": "test accuracy",
    "balanced_accuracy": "balanced test accuracy",
    "loss": "test loss",
}
_ROW_OF_AN_ARRAY = re.compile(r"(train|val|test)\[\d+\]")
_ADD_PATIENTS = "Repeat the sweep's command, which adds them."


@dataclass
class _Gaps:
    """What was left out or assumed while the predictions were read.

    Attributes:
        leaked: The most images that were left out of one run.
        damaged: How many runs have predictions that cannot be read.
        no_patients: Whether some runs were stored without their patients.
        in_doubt: Whether such a run may have several images a patient, or leaked ones.
    """

    leaked: int = 0
    damaged: int = 0
    no_patients: bool = False
    in_doubt: bool = False


def tested_split(sweep: Sweep) -> str:
    """The split of the sweep's measure if it played no part in training, and else the test split.

    The best of many epochs flatters a restless model more than a steady one, even on coin flips.
    """
    if sweep.measure not in ("val_accuracy", "val_auc", "val_loss"):
        return "test"
    return (
        "val" if all(_left_validation_unused(run, sweep.measure) for run in sweep.runs) else "test"
    )


def _left_validation_unused(run: Run, measure: str) -> bool:
    """With folds, an image that validates one model trains the others."""
    settings = run.settings
    has_moved_scores = settings.get("fit_threshold") and measure != "val_auc"
    chose = settings["best_by"] != "last" or has_moved_scores
    return bool(run.patients_digest) and not chose and not run.folds


def tested_title(sweep: Sweep) -> str:
    """The name of the score that the verdict tests."""
    measure = MEASURES[sweep.measure]
    if measure.metric == "auc" and any(run.folds for run in sweep.runs):
        return "test AUC within folds"
    return measure.title if tested_split(sweep) == measure.split else _ON_TEST[measure.metric]


def sweep_verdict(sweep: Sweep) -> Verdict:
    """Each model against its controls, over patients and seeds, and what limits the result."""
    controls = {variant.label: variant.controls for variant in sweep.variants if variant.controls}
    contested = {*controls, *(label for own in controls.values() for label in own.values())}
    gaps, split, scores = _Gaps(), tested_split(sweep), {}
    for variant in sweep.variants:
        if variant.label in contested:
            found = [_score(run, sweep.measure, split, gaps) for run in variant.runs]
            scores[variant.label] = [score for score in found if score]
    title, higher_is_better = tested_title(sweep), MEASURES[sweep.measure].higher_is_better
    verdict = judge(scores, controls, measure=title, higher_is_better=higher_is_better)
    if verdict.advantage and gaps.in_doubt:
        reason = (
            "The runs were stored without their patients, so a lead that may rest on a few "
            f"patients or on leaked images cannot be judged. {_ADD_PATIENTS}"
        )
        contests = tuple(replace(contest, won=False) for contest in verdict.contests)
        return Verdict(None, "No verdict.", (reason,), (), contests)
    reasons = *verdict.reasons, *_on_method(sweep, verdict, gaps), *_on_winners(sweep, verdict)
    return replace(verdict, reasons=reasons)


def _score(run: Run, measure: str, split: str, gaps: _Gaps) -> PatientScore | None:
    """A run's score on the images that its model has not met."""
    try:
        predictions, labels, origins = run.predictions(split)
    except InputError, OSError:
        gaps.damaged += 1
        return None
    if origins is None:
        gaps.no_patients = True
        from_array = all(map(_ROW_OF_AN_ARRAY.fullmatch, predictions.names))
        gaps.in_doubt |= not from_array or bool(run.leaks)
        origins = Origins(predictions.names, [False] * len(labels))
    gaps.leaked = max(gaps.leaked, sum(origins.leaked))
    new = ~torch.tensor(origins.leaked)
    logits, patients = predictions.logits[new], list(compress(origins.patients, new.tolist()))
    # The table holds one fold's rows after another's.
    folds = [k for k, fold in enumerate(run.folds) for _ in range(fold.split_sizes[split])]
    folds = list(compress(folds, new.tolist()))
    metric = MEASURES[measure].metric
    return patient_score(metric, logits, labels[new], run.task, patients, folds=folds or None)


def _on_method(sweep: Sweep, verdict: Verdict, gaps: _Gaps) -> list[str]:
    """What the verdict left out, and where it departs from what was asked."""
    sentences, measure, split = [], MEASURES[sweep.measure], tested_split(sweep)
    if not verdict.contests:
        sentences.append('To add some, put controls = ["classical", "frozen"] in the job.')
    elif split != measure.split:
        sentences.append(
            f"It tests the {tested_title(sweep)}, because the {measure.title} comes from images "
            f"that trained the model or chose its epoch."
        )
    if gaps.leaked:
        images = counted(gaps.leaked, "validation image" if split == "val" else "test image")
        sentences.append(f"It leaves out {images} that leaked from an earlier split.")
    if gaps.no_patients:
        sentences.append(
            f"The runs were stored without their patients, so each image counts as one. "
            f"{_ADD_PATIENTS}"
        )
    if absent := sweep.missing + gaps.damaged:
        total = sweep.missing + len(sweep.runs)
        sentences.append(f"{absent} of the {total} runs have no result, and are left out.")
    return sentences


def _on_winners(sweep: Sweep, verdict: Verdict) -> list[str]:
    """What a reader should know before quoting an advantage."""
    if not verdict.advantage:
        return []
    sentences, variants = [], {variant.label: variant for variant in sweep.variants}
    winners = [variants[label] for label in verdict.winners]
    if not any(_CLASSICAL & winner.controls.keys() for winner in winners):
        sentences.append("None of these controls is a classical model.")
    if untested := [own.label for own in winners if "random_features" not in own.controls]:
        subject = "The study" if len(untested) == len(winners) else some(untested, separator="; ")
        sentences.append(
            f"{subject} lacks the random_features control, so this does not show that fixed random "
            f"features of the same windows would do worse. Add it before quoting an advantage."
        )
    beaten = {label for winner in winners for label in winner.controls.values()}
    if dead := sum(run.one_answer for label in beaten for run in variants[label].runs):
        sentences.append(f"In {dead} of their runs the controls gave one answer to every image.")
    trained = "as many images" if any(run.folds for run in sweep.runs) else "these images"
    sentences.append(
        f"This is evidence about other patients from the same source, for models that were trained "
        f"on {trained}."
    )
    return sentences
