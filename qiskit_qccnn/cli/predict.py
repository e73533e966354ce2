"""The ``predict`` command."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli import data_options, hardware
from qiskit_qccnn.cli.options import (
    AccountName,
    BackendName,
    CalibrationName,
    DryRun,
    Grid,
    JobSeconds,
    JournalPath,
    Json,
    MaxGateError,
    MaxQpuSeconds,
    MaxReadoutError,
    Mitigation,
    Qubits,
    Resubmit,
    Seed,
    Shots,
    Wait,
    given,
    numbers,
    option,
)
from qiskit_qccnn.cli.outputs import reserved
from qiskit_qccnn.noise.names import is_device

_IMAGES = "Reading the images"


def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a run folder.")],
    images: Annotated[
        list[Path], typer.Argument(help="Image files, folders, sheets or .npz files.")
    ],
    out: Annotated[Path | None, option("A new CSV file. Default: standard output.")] = None,
    feature_maps: Annotated[Path | None, option("A new picture of the feature maps.")] = None,
    split: Annotated[str, option("The split of an .npz file. Default: test.", _IMAGES)] = "test",
    pixel_range: Annotated[
        str | None,
        option(
            "The values of black and white, as 0,4095, if the scale is not the model's.",
            _IMAGES,
            metavar="LOW,HIGH",
        ),
    ] = None,
    channel_axis: Annotated[
        str | None,
        option("Where an array's channels are: first, last or none. Default: by shape.", _IMAGES),
    ] = None,
    image_folder: data_options.ImageFolder = None,
    include: data_options.Include = None,
    exclude: data_options.Exclude = None,
    series: data_options.Series = None,
    file_column: data_options.FileColumn = None,
    missing_files: data_options.MissingFiles = None,
    model_code: Annotated[
        str | None, option("For a network of your own, its code.", metavar="FILE.py")
    ] = None,
    as_json: Json = False,
    backend: BackendName = None,
    shots: Shots = None,
    calibration: CalibrationName = None,
    qubits: Qubits = None,
    mitigation: Mitigation = None,
    seed: Seed = None,
    grid: Grid = None,
    dry_run: DryRun = False,
    max_qpu_seconds: MaxQpuSeconds = None,
    wait: Wait = None,
    resubmit: Resubmit = None,
    journal: JournalPath = None,
    account: AccountName = None,
    job_seconds: JobSeconds = None,
    max_gate_error: MaxGateError = None,
    max_readout_error: MaxReadoutError = None,
) -> None:
    """Classify images with a saved model, one row for each."""
    record = out.with_suffix(".hardware.json") if out and is_device(backend) else None
    outputs = [out, feature_maps, record, record and record.with_suffix(".png")]
    targets = [path.resolve() for path in outputs if path]
    if len(set(targets)) < len(targets):
        twice = max(targets, key=targets.count)
        raise InputError(
            f"--out, --feature-maps and a device's record must be different files, got {twice} "
            f"for two of them."
        )
    if not dry_run:
        context.with_resource(reserved(*outputs))
    from qiskit_qccnn import get_backend
    from qiskit_qccnn.workflows.prediction import READING_KEYS, DevicePredictions

    chosen = get_backend(
        backend or "torch",
        shots=shots,
        calibration=calibration,
        seed=seed or 0,
        grid=grid,
        qubits=numbers("qubits", qubits, int),
        mitigation=mitigation,
        **hardware.spending(context.params, backend or "torch"),
        **given(max_gate_error=max_gate_error, max_readout_error=max_readout_error),
    )
    options: dict[str, Any] = {"backend": chosen, "split": split, "progress": True}
    options["model_code"] = model_code
    options |= given(**{key: context.params[key] for key in READING_KEYS})
    if dry_run:
        prices = workflows.price_prediction(model, images, **options)
        hardware.print_prices(prices, as_json, max_qpu_seconds)
        return
    with hardware.following_jobs(as_json):
        result = workflows.predict(model, images, feature_maps=feature_maps, **options)
    if out or not as_json:
        result.write_csv(out or sys.stdout)
    if saved := [str(path) for path in (out, feature_maps) if path]:
        print(f"Saved in {' and '.join(saved)}", file=sys.stderr)
    fields: dict[str, Any] = {
        "classes": result.task.classes,
        "images": result.names,
        "predictions": result.classes,
        "probabilities": result.probabilities.tolist(),
        "logits": result.logits.tolist(),
    }
    if isinstance(result, DevicePredictions):
        fields["hardware"] = hardware.as_fields(result.hardware)
        if record:
            from qiskit_qccnn.report.hardware import save_device_report

            save_device_report(result.hardware, record)
        for name, text in hardware.describe_report(result.hardware).items():
            print(f"{name:21}{text}", file=sys.stderr)
    if as_json:
        print(json.dumps(fields))
