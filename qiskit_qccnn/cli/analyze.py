"""The ``analyze`` command."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn.circuits.settings import CircuitSettings
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import Json, ModelCode, given, numbers, option

_BUILT_IN, _METRICS, _DEVICE, _TRAINED = "Circuit", "Metrics", "Depth and price", "Trained model"


@with_flags(CircuitSettings, only=CircuitSettings.model_fields.keys() - {"circuit", "entangled"})
def analyze(
    circuit: Annotated[
        str,
        typer.Argument(
            help="reuploading, simple_pooling, pooling, random or qcnn; a .py, .qpy or .qasm "
            "file; or a model file or run folder."
        ),
    ] = "reuploading",
    out: Annotated[Path | None, option("The page's folder. Default: one in analysis/.")] = None,
    as_json: Json = False,
    kernel_size: Annotated[int | None, option("A window's side. Default: 2.", _BUILT_IN)] = None,
    dims: Annotated[int | None, option("Its dimensions: 1, 2 (default) or 3.", _BUILT_IN)] = None,
    inputs: Annotated[
        str | None, option("The pixels' range, as 0,1. Default: -1,1, or the circuit's.", _METRICS)
    ] = None,
    seed: Annotated[int | None, option("Seeds the draws. Default: 0.", _METRICS)] = None,
    max_seconds: Annotated[
        float | None, option("The estimated time allowed for each. Default: 10.", _METRICS)
    ] = None,
    calibration: Annotated[
        str | None, option("The device. Default: ibm_brisbane.", _DEVICE, metavar="NAME_OR_PATH")
    ] = None,
    shots: Annotated[int | None, option("Shots for each window. Default: 1024.", _DEVICE)] = None,
    model_code: ModelCode = None,
    images: Annotated[
        bool, option("Show single windows of your own data. Default: means.", _TRAINED, "--images")
    ] = False,
    agreement: Annotated[
        float | None,
        option("The share of predictions that a stand-in must keep. Default: 0.99.", _TRAINED),
    ] = None,
    **flags: Any,
) -> None:
    """Put a circuit's metrics and QPU cost on one HTML page, with what a trained one learned."""
    options = given(
        out=out,
        kernel_size=kernel_size,
        dims=dims,
        inputs=numbers("inputs", inputs, float),
        seed=seed,
        max_seconds=max_seconds,
        calibration=calibration,
        shots=shots,
        model_code=model_code,
        images=images,
        agreement=agreement,
    )
    result = workflows.analyze(circuit, progress=True, **options, **flags)
    if as_json:
        print(json.dumps(result.as_dict() | {"page": str(result.page)}))
        return
    table = result.summary()
    prices = {} if isinstance(result.prices, str) else result.prices
    costs = [[f"QPU seconds: {work.lower()}", price.qpu_seconds] for work, price in prices.items()]
    print(replace(table, header=[result.name, ""], cells=[*table.cells, *costs]).text())
    if result.learned:
        print("", *result.learned.lines(), sep="\n")
    for name, reason in result.skipped.items():
        print(f"Skipped {name}: {reason}")
    print(f"\nPage: {result.page}")
