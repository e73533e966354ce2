"""The tables of scores with intervals. Each takes the scores of one model or a few, by label."""

from collections.abc import Mapping
from dataclasses import replace

from qiskit_qccnn._text import counted
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation import Assessment, ClassScores
from qiskit_qccnn.evaluation.breakdown import Breakdown
from qiskit_qccnn.evaluation.subgroups import FEWEST_PATIENTS, OTHERS
from qiskit_qccnn.report.style import class_title
from qiskit_qccnn.report.tables import MeanCount, Table

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "brier": "Brier score",
}

OUTCOMES = "True negatives", "False positives", "False negatives", "True positives"


def about_classes(task: Task) -> str:
    """Which class the scores that need one are about."""
    if task.positive is not None:
        return f"The positive class is “{task.classes[task.positive]}”."
    if task.binary:
        return "Neither class is known to be the positive one."
    return "Scores that concern one class are means over the classes."


def about_patients(task: Task) -> str:
    """How a patient's images give one answer and one label."""
    answer = "A patient's answer is the mean of their images' probabilities"
    if task.multilabel or task.positive is not None:
        return f"{answer}, and they have a finding if any of their images has it."
    return f"{answer}. A patient whose images have different classes is left out."


def scores_table(columns: Mapping[str, Assessment], caption: str) -> Table:
    """A row for each score that some column has."""
    rows = [
        [title, *(getattr(own, name) for own in columns.values())] for name, title in TITLES.items()
    ]
    return Table(caption, ["Score", *columns], [row for row in rows if any(row[1:])])


def images_and_patients(scores: Breakdown) -> dict[str, Assessment]:
    """One model's two columns, headed by their counts."""
    columns = {counted(scores.by_image.count, "image"): scores.by_image}
    if scores.by_patient:
        columns[counted(scores.by_patient.count, "patient")] = scores.by_patient
    return columns


def classes_table(scores: Breakdown, caption: str) -> Table:
    """Each class against the rest."""
    names = [name for name in ClassScores.model_fields if name not in ("average_precision", "npv")]
    rows = [
        [class_title(title), *(getattr(own, name) for name in names)]
        for title, own in scores.by_class.items()
    ]
    return Table(caption, ["Class", *(TITLES[name] for name in names)], rows)


def confusion_table(scores: Assessment, task: Task, caption: str) -> Table:
    """The confusion matrix or, with several labels, the four outcomes of each."""
    names = list(map(class_title, task.classes))
    header = ["True class", *(f"Predicted {name}" if task.binary else name for name in names)]
    if task.multilabel:
        header = ["Label", *OUTCOMES]
    are_whole = all(count.is_integer() for row in scores.confusion for count in row)
    rows = [
        [name, *(map(int, row) if are_whole else map(MeanCount, row))]
        for name, row in zip(names, scores.confusion, strict=True)
    ]
    return Table(caption, header, rows)


def reliability_table(models: Mapping[str, Breakdown]) -> Table:
    """The points of the reliability plot."""
    rows = [
        [label, round(each.answers), each.predicted, each.observed]
        for label, scores in models.items()
        for each in scores.reliability
    ]
    header = ["Model", "Answers", "Mean probability", "Share that came true"]
    table = Table("The bins of the reliability plot.", header, rows, is_detail=True)
    return _without_only_model(table, models)


def group_scores(task: Task) -> list[str]:
    """The scores that are shown for subgroups."""
    if task.positive is None:
        return ["auc", "accuracy", "balanced_accuracy"]
    return ["auc", "sensitivity", "specificity"]


def groups_table(models: Mapping[str, Breakdown], column: str, task: Task, caption: str) -> Table:
    """The scores of each group of a column."""
    names = group_scores(task)
    rows = [
        [label, title, own.count, own.patients, *(getattr(own, name) for name in names)]
        for label, scores in models.items()
        for title, own in scores.by_column[column].items()
    ]
    if any(row[1] == OTHERS for row in rows):
        caption += f" A value of fewer than {FEWEST_PATIENTS} patients is among the other values."
    header = ["Model", column, "Images", "Patients", *(TITLES[name] for name in names)]
    return _without_only_model(Table(caption, header, rows), models)


def _without_only_model(table: Table, models: Mapping[str, Breakdown]) -> Table:
    if len(models) > 1:
        return table
    return replace(table, header=table.header[1:], cells=[row[1:] for row in table.cells])
