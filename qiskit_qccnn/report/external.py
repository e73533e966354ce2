"""The page of an evaluation on a labelled dataset."""

from collections.abc import Callable

from qiskit_qccnn._text import counted, listed
from qiskit_qccnn.evaluation import Answers
from qiskit_qccnn.evaluation.breakdown import Evaluation
from qiskit_qccnn.experiments import Classifier
from qiskit_qccnn.report import diagnostics, methods
from qiskit_qccnn.report.checklist import add_checklist
from qiskit_qccnn.report.diagnostic_figures import Errors
from qiskit_qccnn.report.model_description import describe_counts
from qiskit_qccnn.report.page import Page, without_names

PREDICTIONS = "predictions.csv"


def evaluation_page(
    result: Evaluation, answers: Answers, model: Classifier, errors: Callable[[], Errors]
) -> Page:
    """The page. ``errors`` gives the worst errors, or raises an error that says why it cannot."""
    overall, scores = result.scores.by_image, {"model": result.scores}
    size = f"{counted(overall.count, 'image')} of {counted(overall.patients, 'patient')}"
    page = Page(f"{result.model} on {result.dataset}", size)
    headline = f"AUC {overall.auc}" if overall.auc else f"Accuracy {overall.accuracy}"
    if result.one_answer:
        page.box(result.one_answer, "Its accuracy shows no skill.")
    page.box(headline, result.overlap.statement)
    for note in without_names(result.notes, "evaluation.json"):
        page.text(note)
    marked = page.with_caveat(result.caveat)
    marked.heading("Diagnostic performance")
    diagnostics.add_assessment(marked, scores, answers)
    diagnostics.add_curves(marked, {"model": answers})
    remark = diagnostics.on_probabilities(model.architecture.fit_threshold)
    diagnostics.add_reliability(marked, scores, result.task, remark)
    diagnostics.add_subgroups(marked, scores, answers)
    diagnostics.add_errors(page, errors, "the model", PREDICTIONS)
    _add_methods(page, result, model, size)
    return page


def _add_methods(page: Page, result: Evaluation, model: Classifier, size: str) -> None:
    page.heading("Methods")
    part = "" if result.split == "all" else f" from the dataset's {result.split} split"
    renamed = [f"“{old}” as “{new}”" for old, new in result.class_map.items()]
    page.text(
        f"The model was scored on {size}{part}. An image of no known patient counted as one.",
        f"Classes were taken with {listed(renamed)}." if renamed else "",
        f"Images were {listed(methods.resizing(model.preprocessing))}, and normalised as in "
        f"training.",
        "Each was compared with fingerprints of the training and validation images, which "
        "recognise near-copies but not other images of the same patient."
        if result.overlap.compared
        else "",
        result.overlap.statement,
        lead="Data",
    )
    twin = "the classical twin of " if model.architecture.classical else ""
    page.text(
        f"The network was {twin}“{model.architecture.model}”.",
        describe_counts(model.count_parameters()),
        f"The evaluation changed neither its weights nor its threshold. {result.ran_on}",
        lead="Model",
    )
    page.text(methods.MEASURES, methods.INTERVALS, lead="Statistics")
    page.text(methods.software(result.versions), lead="Software")
    answered = {9, 23, 28, 29, 35}
    add_checklist(page, answered if result.caveat else {*answered, 33})
