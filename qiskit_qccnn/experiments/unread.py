"""Finds the keys of a job that make no difference to its run, so that they can be refused."""

from collections.abc import Iterable, Mapping
from typing import Any

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import listed
from qiskit_qccnn.circuits.settings import CIRCUITS, CircuitSettings
from qiskit_qccnn.experiments.sources import load_encoding
from qiskit_qccnn.hardware.settings import DeviceSettings, unread_values
from qiskit_qccnn.models.networks import MODEL_KEYS, Model, find_model
from qiskit_qccnn.nn.settings import BackendSettings
from qiskit_qccnn.noise.names import is_device, is_live

FILTER_KEYS = set(CircuitSettings.model_fields)
BACKEND_KEYS = {*BackendSettings.model_fields, *DeviceSettings.model_fields, "device_epochs"}

_NETWORK_KEYS = MODEL_KEYS | FILTER_KEYS | BACKEND_KEYS

CONDITIONAL_KEYS = _NETWORK_KEYS | {"backbone_weights", "flips", "patience"}
"""The keys that only some runs read."""


def unread_keys(settings: Mapping[str, Any]) -> dict[str, str]:
    """The keys that make no difference to a run with these settings, each with what ignores it.

    ``settings`` holds every key of a job.
    """
    unread = _unread_by_network(settings)
    if "backbone" in unread or not settings["backbone"]:
        unread |= dict.fromkeys(["fine_tune", "backbone_weights"], "a model without a backbone")
    else:
        unread |= dict.fromkeys(["kernel_size", "stride", "width"], "a model with a backbone")
    if not settings["augment"]:
        unread["flips"] = "a run without augment"
    if settings["best_by"] == "last":
        unread["patience"] = "a run that keeps its last epoch"
    return unread


def _unread_by_network(settings: Mapping[str, Any]) -> dict[str, str]:
    model, reader = find_model(settings["model"]), f"the model {settings['model']!r}"
    if not model.has_filter:
        return dict.fromkeys(_NETWORK_KEYS, reader)
    unread = _unread_by_circuit(settings)
    if settings["classical"]:
        unread |= dict.fromkeys(MODEL_KEYS - model.twin_keys, reader)
        if settings["random_features"] and "random_features" not in unread:
            unread |= dict.fromkeys(["trainable", "activation"], "random features")
        return unread | dict.fromkeys(_unread_by_twin(model, settings), "a classical twin")
    unread |= dict.fromkeys(MODEL_KEYS - model.reads, reader)
    for key in model.twin_keys - model.reads:
        unread[key] = "the quantum network, only by its classical twin"
    has_no_weights = "ansatz_reps" not in unread and settings["ansatz_reps"] == 0
    if has_no_weights:
        unread["trainable"] = "a filter without weights"
    filter_is_first = model.filter_is_first and not settings["backbone"]
    if filter_is_first and (has_no_weights or not settings["trainable"]):
        unread["gradient"] = "a filter that needs no gradient"
    if not is_device(settings["backend"]):
        unread |= dict.fromkeys(
            DeviceSettings.model_fields, "a simulator, only by ibm_* and fake_*"
        )
    else:
        live = is_live(settings["backend"])
        unread |= unread_values(settings["plan"], live, settings["hidden_errors"])
    if settings["plan"] != "packed":
        unread["grid"] = f"the plan {settings['plan']!r}"
    if settings["plan"] == "fitted":
        unread["gradient"] = "the fitted plan, whose gradients are simulated"
        if settings["fit_error"]:
            unread["shots"] = "a plan that chooses them for fit_error"
    return unread


def refuse_unread(keys: Iterable[str], unread: Mapping[str, str]) -> None:
    """Refuse those of ``keys`` that are ``unread``, and say what ignores each."""
    by_reader: dict[str, list[str]] = {}
    for key in sorted(set(keys) & unread.keys()):
        by_reader.setdefault(unread[key], []).append(key)
    sentences = [
        f"{listed(own)} {'are' if len(own) > 1 else 'is'} not read by {reader}."
        for reader, own in by_reader.items()
    ]
    if sentences:
        raise InputError(" ".join([*sentences, "Leave out what is not read."]))


def _unread_by_circuit(settings: Mapping[str, Any]) -> dict[str, str]:
    name, options = str(settings["circuit"]), FILTER_KEYS - {"circuit", "entangled"}
    if name not in CIRCUITS:
        return dict.fromkeys(options, "a circuit of your own")
    reads = CIRCUITS[name].reads
    unread = dict.fromkeys(options - reads, f"the circuit {name!r}")
    if "encoding" in reads and not load_encoding(str(settings["encoding"])).reads_scale:
        unread["scale"] = f"the encoding {settings['encoding']!r}"
    if "ansatz" in reads and settings["ansatz_reps"] == 0:
        unread["ansatz"] = "a filter with ansatz_reps = 0"
    return unread


def _unread_by_twin(model: Model, settings: Mapping[str, Any]) -> set[str]:
    """A twin takes at most its number of outputs from the circuit."""
    shaping = set()
    if model.twin_has_filter_shape:
        shaping.add("circuit")
        # This circuit has an output for each qubit, and the encoding says how many qubits it has.
        is_reuploading = settings["circuit"] == "reuploading"
        if is_reuploading and not load_encoding(str(settings["encoding"])).has_qubit_per_pixel:
            shaping.add("encoding")
    return (FILTER_KEYS - shaping) | BACKEND_KEYS
