"""The ``predict`` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from qiskit_qccnn.cli.options import (
    BackendName,
    CalibrationName,
    Grid,
    Json,
    Mitigation,
    Qubits,
    Seed,
    Shots,
    numbers,
    option,
    refuse_to_overwrite,
)


def predict(
    model: Annotated[Path, typer.Argument(help="A model file or a run folder.")],
    images: Annotated[list[Path], typer.Argument(help="Image files, folders or .npz files.")],
    out: Annotated[Path | None, option("A new CSV file. Default: standard output.")] = None,
    feature_maps: Annotated[Path | None, option("A new picture of the feature maps.")] = None,
    split: Annotated[str, option("The split of an .npz file. Default: test.")] = "test",
    as_json: Json = False,
    backend: BackendName = None,
    shots: Shots = None,
    calibration: CalibrationName = None,
    qubits: Qubits = None,
    mitigation: Mitigation = None,
    seed: Seed = None,
    grid: Grid = None,
) -> None:
    """Classify images with a saved model, one row for each."""
    refuse_to_overwrite(out, feature_maps)
    from qiskit_qccnn import get_backend, workflows

    chosen = get_backend(
        backend or "torch",
        shots=shots,
        calibration=calibration,
        seed=seed or 0,
        grid=grid,
        qubits=numbers("qubits", qubits, int),
        mitigation=bool(mitigation),
    )
    result = workflows.predict(
        model, images, backend=chosen, split=split, feature_maps=feature_maps, progress=True
    )
    if out or not as_json:
        result.write_csv(out or sys.stdout)
    if as_json:
        fields = {
            "classes": result.task.classes,
            "images": result.names,
            "predictions": result.classes,
        }
        figures = {"probabilities": result.probabilities.tolist(), "logits": result.logits.tolist()}
        print(json.dumps(fields | figures))
