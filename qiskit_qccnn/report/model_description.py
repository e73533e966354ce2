"""A model in words, and its layers as a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qiskit_qccnn._text import counted, listed
from qiskit_qccnn.experiments import Classifier, Run
from qiskit_qccnn.experiments.classifier import ParameterCounts
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.report.tables import Table


def describe_model(run: Run, model: Classifier | None) -> list[str]:
    """Sentences on a run's network, its filter and its first weights."""
    settings, counts = run.settings, run.parameters or (model and model.count_parameters())
    network = f"“{Path(settings['model']).name}”"
    if settings.get("classical"):
        network = f"the classical twin of {network}"
    if settings.get("random_features"):
        network += ", whose layer gives fixed random Fourier features"
    sentences = [f"The network was {network}.", describe_counts(counts) if counts else ""]
    if run.quantum and settings.get("circuit"):
        sentences.append(_filter(settings, model))
    if backbone := settings.get("backbone"):
        source = "weights from a file" if settings.get("backbone_weights") else "published weights"
        fate = "was fine-tuned" if settings.get("fine_tune") else "stayed frozen"
        sentences.append(
            f"Its backbone, timm's {backbone}, started from {source} and {fate}. All other weights "
            f"started at random."
        )
    elif model:  # A network of the user's own may start from anything.
        sentences.append("All weights started at random, without pretraining.")
    return sentences


def describe_counts(counts: ParameterCounts) -> str:
    """A sentence on the numbers of parameters."""
    parts = []
    if counts.trainable < counts.total:
        parts.append(f"{counts.trainable:,} were trained")
    if counts.quantum:
        parts.append(f"{counts.quantum:,} were in quantum circuits")
    detail = f", of which {listed(parts)}" if parts else ""
    return f"It had {counted(counts.total, 'parameter')}{detail}."


def layers_table(model: Classifier) -> Table:
    """The layers in order. One that holds others, as a backbone does, takes one row."""
    rows = []
    for layer in model.network:
        settings = layer.extra_repr()
        if isinstance(layer, QuantumLayer):  # Its back end is that of the report, not of the run.
            settings = settings.partition(", circuit")[0].partition(", backend")[0]
        inner = ", ".join(dict.fromkeys(type(each).__name__ for each in layer.children()))
        weights = sum(each.numel() for each in layer.parameters())
        rows.append([type(layer).__name__, settings or inner, weights])
    shape = "×".join(map(str, model.architecture.input_shape))
    return Table(
        f"The layers in PyTorch's terms, from an input of {shape} to "
        f"{counted(model.architecture.outputs, 'logit')}.",
        ["Layer", "Settings", "Parameters"],
        rows,
    )


def _filter(settings: Mapping[str, Any], model: Classifier | None) -> str:
    parts = []
    if encoding := settings.get("encoding"):
        parts.append(f"the encoding “{Path(encoding).name}”")
    if settings.get("scale") and encoding not in ("amplitude", "threshold"):
        parts.append(f"{settings['scale']:.4g} radians for an input of 1")
    if uploads := settings.get("layers"):
        parts.append(f"{counted(uploads, 'upload')} of the data")
    if ansatz := settings.get("ansatz"):
        layers = counted(settings["ansatz_reps"], "layer")
        parts.append(f"{layers} of the ansatz “{Path(ansatz).name}” after each")
    if settings.get("entangled") is False:
        parts.append("its entangling gates removed")
    width = f" on {counted(model.circuit.num_qubits, 'qubit')}" if model else ""
    detail = f", with {listed(parts)}" if parts else ""
    return f"Its filter was the circuit “{Path(settings['circuit']).name}”{width}{detail}."
