"""The ``export`` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import Json, ModelCode, numbers, option
from qiskit_qccnn.cli.outputs import reserved
from qiskit_qccnn.hardware.settings import DeviceSettings, Spending
from qiskit_qccnn.nn.settings import BackendSettings


@with_flags(DeviceSettings, Spending)
@with_flags(BackendSettings, only=BackendSettings.model_fields.keys() - {"gradient"})
def export(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a run folder.")],
    out: Annotated[Path, option("A new file. Default: model.onnx.")] = Path("model.onnx"),
    model_code: ModelCode = None,
    seed: Annotated[int, option("Seeds the shots. Default: 0.")] = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Write a saved model as an ONNX file, which runs without Qiskit or torch."""
    context.with_resource(reserved(out))
    from qiskit_qccnn import get_backend

    backend = None
    if flags:
        name = flags.pop("backend", "torch")
        if "qubits" in flags:
            flags["qubits"] = numbers("qubits", flags["qubits"], int)
        backend = get_backend(name, seed=seed, **hardware.with_prompt(flags, name))
    with hardware.following_jobs(as_json):
        result = workflows.export(model, out, backend=backend, model_code=model_code, progress=True)
    if as_json:
        print(json.dumps({"path": str(result.path), "description": result.description}))
    else:
        print(f"{result.description}\n\nSaved in {result.path}")
