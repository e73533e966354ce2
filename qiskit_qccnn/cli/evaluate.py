"""The ``evaluate`` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.flags import as_flags, with_flags
from qiskit_qccnn.cli.options import Json, ModelCode, PriceOnly, ShotSeed, numbers, option
from qiskit_qccnn.cli.report import By, Images
from qiskit_qccnn.data.settings import FileSettings, ImageSettings, LabelSettings, SplitSettings
from qiskit_qccnn.evaluation.settings import DATASET_KEYS
from qiskit_qccnn.hardware.settings import DeviceSettings, Spending
from qiskit_qccnn.nn.settings import BackendSettings

if TYPE_CHECKING:
    from qiskit_qccnn.evaluation import Evaluation


@with_flags(DeviceSettings, Spending)
@with_flags(BackendSettings, only=BackendSettings.model_fields.keys() - {"gradient"})
@with_flags(ImageSettings, FileSettings, LabelSettings, SplitSettings, only=DATASET_KEYS)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file or a run folder.")],
    dataset: Annotated[str, typer.Argument(help="Anything that run takes as its dataset.")],
    out: Annotated[Path | None, option("A new folder. Default: one in evaluations/.")] = None,
    by: By = None,
    split: Annotated[
        str | None, option("A given split, or all. Default: test if there is one, else all.")
    ] = None,
    class_map: Annotated[
        list[str] | None,
        option("The model's name for a class. Repeat it for each.", metavar="THEIRS=MODELS"),
    ] = None,
    keep_seen: Annotated[
        bool, option("Score images met in training too, and mark the scores.", None, "--keep-seen")
    ] = False,
    images: Images = False,
    model_code: ModelCode = None,
    seed: ShotSeed = 0,
    as_json: Json = False,
    dry_run: PriceOnly = False,
    **flags: Any,
) -> None:
    """Score a saved model on a labelled dataset, and write a page of the results."""
    options = {key: flags.pop(key) for key in DATASET_KEYS if key in flags}
    options |= {"by": by or (), "split": split, "class_map": _pairs(class_map or [])}
    options |= {"keep_seen": keep_seen, "model_code": model_code, "progress": True}
    from qiskit_qccnn import get_backend

    backend = flags.pop("backend", "torch")
    if "qubits" in flags:
        flags["qubits"] = numbers("qubits", flags["qubits"], int)
    options["backend"] = get_backend(backend, seed=seed, **hardware.with_prompt(flags, backend))
    if dry_run:
        prices = workflows.price_evaluation(model, dataset, **options)
        hardware.print_prices(prices, as_json, flags.get("max_qpu_seconds"))
        return
    with hardware.following_jobs(as_json):
        result = workflows.evaluate(model, dataset, out=out, images=images, **options)
    if as_json:
        fields = result.model_dump(mode="json", exclude={"hardware": {"sample"}})
        print(json.dumps(fields | {"page": str(result.page)}))
    else:
        print(_summary(result))


def _pairs(texts: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        old, equals, new = text.partition("=")
        if "=" in new and "," in new:
            raise InputError(f"Repeat --class-map for each class, in place of {text!r}.")
        if not equals or pairs.setdefault(old, new) != new:
            raise InputError(f"--class-map takes each class once, as in 1=malignant; got {text!r}.")
    return pairs


def _summary(result: Evaluation) -> str:
    from qiskit_qccnn.report import diagnostic_tables as tables

    scores, task = result.scores, result.task
    overall = tables.scores_table(tables.images_and_patients(scores), "")
    paragraphs = [
        "\n".join(filter(None, [result.one_answer, result.overlap.statement])),
        overall.text(),
        f"In brackets are 95% intervals over patients. {tables.about_classes(task)}",
        tables.confusion_table(scores.by_image, task, "").text(),
    ]
    for column in scores.by_column:
        paragraphs.append(tables.groups_table({"model": scores}, column, task, "").text())
    lines = [f"Note: {as_flags(note)}" for note in result.notes]
    if result.hardware:
        described = hardware.describe_report(result.hardware)
        lines += [f"{name:21}{text}" for name, text in described.items()]
    return "\n\n".join([*paragraphs, "\n".join([*lines, f"Report: {result.page}"])])
