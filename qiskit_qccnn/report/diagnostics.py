"""The section on diagnostic performance, which a study's page and an evaluation's share."""

from collections.abc import Callable, Mapping
from functools import partial

from qiskit_qccnn._text import counted
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Answers
from qiskit_qccnn.evaluation.breakdown import Breakdown
from qiskit_qccnn.report import curves
from qiskit_qccnn.report import diagnostic_figures as figures
from qiskit_qccnn.report import diagnostic_tables as tables
from qiskit_qccnn.report.page import Page

_MOST_DRAWN_CLASSES = 15


def add_assessment(page: Page, scores: Mapping[str, Breakdown], answers: Answers) -> None:
    """The scores with their intervals, and the confusion matrix of the first model.

    ``answers`` are that model's.
    """
    (label, first), task = next(iter(scores.items())), answers.task
    intervals, classes = _intervals(answers), tables.about_classes(task)
    patients = tables.about_patients(task) if first.by_patient else ""
    if len(scores) == 1:
        caption = f"Scores {intervals}. {classes} {patients}"
        page.table("diagnostic", tables.scores_table(tables.images_and_patients(first), caption))
    else:
        caption = f"Scores of the {counted(first.by_image.count, 'image')}, {intervals}. {classes}"
        by_image = {name: own.by_image for name, own in scores.items()}
        page.table("diagnostic", tables.scores_table(by_image, caption))
        if first.by_patient:
            caption = f"The same for the {counted(first.by_patient.count, 'patient')}. {patients}"
            by_patient = {name: own.by_patient for name, own in scores.items() if own.by_patient}
            page.table("patients", tables.scores_table(by_patient, caption))
    whose = f" for “{label}”" if len(scores) > 1 else ""
    if first.by_class:
        caption = f"Each class against the rest{whose}, {intervals}."
        page.table("classes", tables.classes_table(first, caption))
    counts = "Mean counts of images over seeds" if len(answers.logits) > 1 else "Counts of images"
    caption = f"{counts}{whose}, by true class and prediction."
    page.table("confusion", tables.confusion_table(first.by_image, task, caption))
    if not task.multilabel and len(task.classes) <= _MOST_DRAWN_CLASSES:
        draw = partial(figures.confusion, first.by_image, task.classes)
        page.figure("confusion", draw, caption, "Each is shaded by its share of its row.")


def add_curves(page: Page, models: Mapping[str, Answers]) -> None:
    """ROC and precision-recall curves."""
    label, first = next(iter(models.items()))
    for kind in curves.ROC, curves.PRECISION_RECALL:
        with page.or_else(f"No {kind.title}."):
            classes = min(map(curves.drawn_classes, models.values()), key=len)
            what = f"each class against the rest. Left: their mean. Right: each class of “{label}”"
            if len(classes) == 1:
                what = f"the class “{first.task.classes[classes[0]]}”"
            page.figure(
                kind.name,
                partial(curves.draw, kind, models),
                f"The {kind.title} for {what}. The dotted line is a guess's.",
                "Heights are averaged over seeds." if len(first.logits) > 1 else "",
            )


def add_reliability(page: Page, scores: Mapping[str, Breakdown], task: Task, remark: str) -> None:
    """The reliability plot and its points. ``remark`` says what has moved the probabilities."""
    if task.binary:
        what = f"the class “{task.classes[1 if task.positive is None else task.positive]}”"
    else:
        what = "every label" if task.multilabel else "the predicted class"
    page.figure(
        "reliability",
        partial(figures.reliability, scores),
        f"Reliability of the probability of {what}, in bins of about equal size, with 95% "
        f"intervals over patients. Probabilities that can be taken at their word lie on the "
        f"diagonal.",
        remark,
    )
    page.table("reliability", tables.reliability_table(scores))


def add_subgroups(page: Page, scores: Mapping[str, Breakdown], answers: Answers) -> None:
    """A table and a figure for each column that was asked for."""
    columns = next(iter(scores.values())).by_column
    if columns:
        page.heading("Subgroups")
    for number, column in enumerate(columns, 1):
        caption = (
            f"Scores of the images by “{column}”, {_intervals(answers)}. The intervals are not "
            f"corrected for the number of groups."
        )
        name = f"groups-{number}"
        page.table(name, tables.groups_table(scores, column, answers.task, caption))
        page.figure(name, partial(figures.groups, scores, column, answers.task), caption)


def add_errors(page: Page, find: Callable[[], figures.Errors], whose: str, file: str) -> None:
    """Grad-CAM for the worst errors, or why there is none. ``file`` holds the predictions."""
    page.heading("Worst errors")
    with page.or_else("No Grad-CAM."):
        found = find()
        page.figure(
            "errors",
            partial(figures.errors, found),
            f"The most confident errors of {whose}, at most one a patient. Each is headed by its "
            f"row in {file}, not counting the header, and by the probability of the wrong answer. "
            f"Colour is Grad-CAM: where the last feature maps favour that answer over the right "
            f"one, with filters simulated exactly. Each has a scale of its own, and none has "
            f"colour where no place favours it.",
            "" if found.are_own else "The maps are coarsened, and no single image is shown.",
            "Volumes show the slice with the most colour." if found.heat.ndim == 4 else "",
        )


def on_probabilities(fit_threshold: bool | None, class_weights: bool | None = None) -> str:
    """Why a model's probabilities do not follow how common the classes are, if they do not."""
    if not (fit_threshold or class_weights):
        return ""
    cause = "The fitted threshold shifts the logits" if fit_threshold else "Classes weighed alike"
    return (
        f"{cause}, so the probabilities are those for equally common classes. That bears on the "
        f"Brier score too."
    )


def _intervals(answers: Answers) -> str:
    if len(answers.logits) == 1:
        return "with 95% intervals over patients"
    return f"as means over {len(answers.logits)} seeds, with 95% intervals over patients and seeds"
