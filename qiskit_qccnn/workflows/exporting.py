"""What ``qiskit-qccnn export`` does."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import working
from qiskit_qccnn.evaluation.scores import decisions
from qiskit_qccnn.experiments import Classifier, load_model
from qiskit_qccnn.experiments.stored_grid import GRID_FILE, as_measured
from qiskit_qccnn.experiments.usage_notes import INPUT, OUTPUT, usage_notes
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.backends import answering_for, as_estimator
from qiskit_qccnn.nn.export import check_exportable, export_onnx, require_onnx
from qiskit_qccnn.nn.measured import is_on_grid, measure_nodes, with_values
from qiskit_qccnn.nn.placement import placed, quantum_layers


@dataclass(frozen=True)
class Exported:
    """An ONNX file's ``path``, and the ``description`` in it of how to use it."""

    path: Path
    description: str


def export(
    model: str | Path,
    out: str | Path,
    *,
    backend: str | BaseEstimatorV2 | None = None,
    model_code: str | Path | None = None,
    progress: bool = False,
) -> Exported:
    """Write a saved model as an ONNX file, from prepared images to logits.

    The file describes the preprocessing, the classes and the decision rule.

    Args:
        model: A model file or a run folder.
        out: A new file.
        backend: Where the filter's values come from: ``torch``, with or without a calibration, or
            a device's grid, which is then measured. By default, a run that was tested on a device's
            grid is exported as it was measured, and any other without noise.
        model_code: For a network or a pixel map of your own, its code.
        progress: Show a clock on standard error.
    """
    require_onnx()
    if (out := Path(out)).exists():
        raise FileExistsError(f"{out} exists, and nothing was overwritten. Choose another name.")
    estimator = as_estimator(backend or "torch")
    chosen, local = answering_for(estimator)
    classifier = load_model(model, local, model_code=model_code)
    network: nn.Module = classifier.network
    blank = torch.zeros(1, *classifier.architecture.input_shape)
    if backend is not None and not chosen.is_default and not quantum_layers(network):
        raise InputError("A classical model takes no `backend` or `calibration`.")
    grid_file = _grid_file(Path(model)) if backend is None else None
    if grid_file:
        network, stored = as_measured(network, grid_file)
        source = _measured(stored.backend, stored.shots)
    elif local is estimator:  # a simulator
        source = _source(network)
    else:
        network = _measure_on(chosen, classifier, blank)
        source = _measured(chosen.name, chosen.shots)
    description, metadata = usage_notes(classifier, source)
    with working("Exporting", progress):
        export_onnx(
            network, blank, out, names=(INPUT, OUTPUT), description=description, metadata=metadata
        )
    return Exported(out, description)


def _measure_on(device: Backend, model: Classifier, blank: Tensor) -> nn.Module:
    """The network with the values that a device measures. It pays as for classifying one image."""
    networks = {}

    def logits(on: Backend | None) -> Tensor:
        with placed(model.network, on):
            networks[on] = with_values(model.network, measure_nodes(model.network))
        return networks[on](blank).detach()

    with placed(model.network, device):
        check_exportable(model.network)
    device.classify(logits, partial(decisions, task=model.task))
    return networks[device]


def _grid_file(model: Path) -> Path | None:
    """The values that were measured in the run of a run folder, or of the model file in one."""
    path = (model.parent if model.name == "model.safetensors" else model) / GRID_FILE
    return path if path.is_file() else None


def _source(network: nn.Module) -> str:
    """Where the values of the network's filter come from, as a sentence."""
    if not (layers := quantum_layers(network)):
        return "The model has no quantum layer."
    backend = layers[0].backend
    if is_on_grid(layers[0]):
        return _measured(backend.name, backend.shots)
    if not isinstance(backend, Backend) or not backend.device:
        return "The quantum filter is simulated exactly, without noise."
    snapshot = backend.device.snapshot
    noise = f"the noise of {snapshot.name}" if snapshot else "a noise model"
    return f"The quantum filter is simulated with {noise}, without shots."


def _measured(backend: str, shots: int | None) -> str:
    with_shots = f", with {shots:,} shots each" if shots else ""
    return f"The quantum filter is interpolated from nodes measured on {backend}{with_shots}."
