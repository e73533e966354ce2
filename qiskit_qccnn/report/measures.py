"""The scores by which a sweep may compare its runs."""

from collections.abc import Callable
from typing import NamedTuple

from qiskit_qccnn.evaluation.scores import Metric
from qiskit_qccnn.experiments import Run
from qiskit_qccnn.experiments.sweep import Sweep, Variant
from qiskit_qccnn.report.series import numeric_settings


class Measure(NamedTuple):
    """A score of a run, which is one ``metric`` on one ``split``."""

    title: str
    split: str
    metric: Metric
    of: Callable[[Run], float | None]

    @property
    def higher_is_better(self) -> bool:
        """False for a loss."""
        return self.metric != "loss"

    @property
    def heading(self) -> str:
        """The title, for the start of a line."""
        return self.title[0].upper() + self.title[1:]

    def scores(self, variant: Variant) -> list[float]:
        """The score of each of a variant's runs that has one."""
        return [score for run in variant.runs if (score := self.of(run)) is not None]


MEASURES = {
    "val_auc": Measure("validation AUC", "val", "auc", lambda run: run.val_auc),
    "val_accuracy": Measure("validation accuracy", "val", "accuracy", lambda run: run.val_accuracy),
    "test_accuracy": Measure("test accuracy", "test", "accuracy", lambda run: run.test_accuracy),
    "test_auc": Measure("test AUC", "test", "auc", lambda run: run.test_auc),
    "test_balanced_accuracy": Measure(
        "balanced test accuracy",
        "test",
        "balanced_accuracy",
        lambda run: run.test.balanced_accuracy,
    ),
    "best_train_accuracy": Measure(
        "best training accuracy",
        "train",
        "accuracy",
        lambda run: max(epoch.train_accuracy for epoch in run.history),
    ),
    "best_val_accuracy": Measure(
        "best validation accuracy",
        "val",
        "accuracy",
        lambda run: max(epoch.val_accuracy for epoch in run.history),
    ),
    "train_loss": Measure(
        "last training loss", "train", "loss", lambda run: run.history[-1].train_loss
    ),
    "val_loss": Measure(
        "last validation loss", "val", "loss", lambda run: run.history[-1].val_loss
    ),
}

SUMMARY = "val_accuracy", "val_auc", "test_accuracy", "test_auc"


def shown_measures(sweep: Sweep) -> list[Measure]:
    """The scores of a sweep's first table, which its figures of scores show too."""
    names = [*SUMMARY, sweep.measure]
    if numeric_settings([variant for variant in sweep.variants if not variant.control]):
        names.insert(0, "best_train_accuracy")  # Monnet et al. plot it against their settings.
    if all(run.val_auc is None for run in sweep.runs):
        names = [name for name in names if name != "val_auc"]
    return [MEASURES[name] for name in dict.fromkeys(names)]


def choosing_measure(sweep: Sweep) -> Measure:
    """The validation score by which a page picks the model that it follows."""
    is_about_auc = MEASURES[sweep.measure].metric == "auc"
    is_known = all(run.val_auc is not None for run in sweep.runs)
    return MEASURES["val_auc" if is_about_auc and is_known else "val_accuracy"]
