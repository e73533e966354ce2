"""The ``predict`` command."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import Json, ModelCode, PriceOnly, ShotSeed, numbers, option
from qiskit_qccnn.cli.outputs import reserved
from qiskit_qccnn.data.settings import FileSettings, ImageSettings
from qiskit_qccnn.hardware.settings import DeviceSettings, Spending
from qiskit_qccnn.nn.settings import BackendSettings
from qiskit_qccnn.noise.names import is_device

_READING = {"pixel_range", "channel_axis", *FileSettings.model_fields}
_NOT_CSV = ".xlsx", ".xls", ".ods", ".json", ".tsv"


@with_flags(DeviceSettings, Spending)
@with_flags(BackendSettings, only=BackendSettings.model_fields.keys() - {"gradient"})
@with_flags(ImageSettings, FileSettings, only=_READING)
def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a run folder.")],
    images: Annotated[
        list[Path], typer.Argument(help="Image files, folders, sheets or .npz files.")
    ],
    out: Annotated[Path | None, option("A new CSV file. Default: standard output.")] = None,
    feature_maps: Annotated[Path | None, option("A new picture of the feature maps.")] = None,
    split: Annotated[str | None, option("The split of an .npz file. Default: test.")] = None,
    model_code: ModelCode = None,
    seed: ShotSeed = 0,
    as_json: Json = False,
    dry_run: PriceOnly = False,
    **flags: Any,
) -> None:
    """Classify images with a saved model, one row for each."""
    if out and out.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out is a CSV file, which spreadsheets open too. Do not name it {out}.")
    backend = flags.pop("backend", "torch")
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
    from qiskit_qccnn.workflows.prediction import DevicePredictions

    options = {key: flags.pop(key) for key in _READING & flags.keys()}
    if "qubits" in flags:
        flags["qubits"] = numbers("qubits", flags["qubits"], int)
    chosen = get_backend(backend, seed=seed, **hardware.with_prompt(flags, backend))
    options |= {"backend": chosen, "split": split, "model_code": model_code, "progress": True}
    if dry_run:
        prices = workflows.price_prediction(model, images, **options)
        hardware.print_prices(prices, as_json, flags.get("max_qpu_seconds"))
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
