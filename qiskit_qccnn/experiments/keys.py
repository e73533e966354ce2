"""Which keys of a job each model and circuit reads."""

from collections.abc import Iterable, Mapping
from typing import Any

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import listed

BACKEND_KEYS = {"backend", "shots", "calibration", "gradient", "grid", "qubits", "mitigation"}
BACKEND_KEYS |= {"device_epochs", "max_gate_error", "max_readout_error"}
SWEEP_KEYS = {"sweep", "variants", "seeds", "controls", "measure"}

CIRCUIT_KEYS = {
    "reuploading": {"encoding", "scale", "ansatz", "layers", "ansatz_reps"},
    "simple_pooling": {"scale"},
    "pooling": {"scale"},
    "random": {"encoding", "scale"},
    "qcnn": {"encoding", "scale"},
}
"""The built-in circuits, and the keys that each reads."""

_CONVOLUTION = {"classical", "trainable", "filters", "kernel_size", "stride"}

MODEL_KEYS = {
    "qccnn": _CONVOLUTION,
    "matic3d": _CONVOLUTION,
    "kulkarni": {"classical", "trainable", "filters", "width", "activation"},
    "melanoma": _CONVOLUTION | {"width"},
    "qcnn": {"classical"},
    "linear": set(),
}
"""The built-in models, and the keys that each reads besides those of its circuit."""

_ANY_MODEL = set().union(*MODEL_KEYS.values())
_ANY_CIRCUIT = set().union(*CIRCUIT_KEYS.values())

FILTER_KEYS = _ANY_CIRCUIT | {"circuit", "entangled"}
"""The keys that describe a job's filter."""

CONDITIONAL_KEYS = _ANY_MODEL | FILTER_KEYS | BACKEND_KEYS
"""The keys that only some runs read."""

_UNSCALED_ENCODINGS = "amplitude", "threshold"
_FILTER_COMES_FIRST = "qccnn", "melanoma"


def is_quantum(model: str, classical: bool | None) -> bool:
    """Whether a job with these two settings has a quantum layer."""
    return not classical and model != "linear"


def unread_keys(settings: Mapping[str, Any]) -> dict[str, str]:
    """The keys that make no difference to a run with these settings, each with what ignores it.

    ``settings`` holds every key of a job.
    """
    model = str(settings["model"])
    if model == "linear":
        return dict.fromkeys(CONDITIONAL_KEYS, "the model 'linear'")
    # A network of the user's own is given every key, and is watched when it is built.
    unread = dict.fromkeys(_ANY_MODEL - MODEL_KEYS.get(model, _ANY_MODEL), f"the model {model!r}")
    if settings["classical"]:
        unread |= dict.fromkeys(_unread_by_twin(settings), "a classical twin")
        return _unread_by_circuit(settings) | unread
    if model == "kulkarni":
        unread["activation"] = "the quantum network, only by its classical twin"
    if model == "qcnn":
        del unread["trainable"]  # The network says why it cannot be frozen.
    unread |= _unread_by_circuit(settings)
    has_no_weights = settings["circuit"] == "reuploading" and settings["ansatz_reps"] == 0
    if has_no_weights:
        unread["trainable"] = "a filter without weights"
    if model in _FILTER_COMES_FIRST and (has_no_weights or not settings["trainable"]):
        unread["gradient"] = "a filter that needs no gradient"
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
    circuit, encoding = str(settings["circuit"]), settings["encoding"]
    read = CIRCUIT_KEYS.get(circuit, set())
    reader = f"the circuit {circuit!r}" if read else "a circuit of your own"
    unread = dict.fromkeys(_ANY_CIRCUIT - read, reader)
    if "encoding" in read and encoding in _UNSCALED_ENCODINGS:
        unread["scale"] = f"the encoding {encoding!r}"
    if "ansatz" in read and settings["ansatz_reps"] == 0:
        unread["ansatz"] = "a filter with ansatz_reps = 0"
    return unread


def _unread_by_twin(settings: Mapping[str, Any]) -> set[str]:
    """A twin takes only its number of outputs from the circuit, and that of qcnn not even that."""
    if settings["model"] == "qcnn":
        return FILTER_KEYS | BACKEND_KEYS
    shaping = {"circuit"}
    if settings["circuit"] == "reuploading" and settings["encoding"] == "amplitude":
        shaping.add("encoding")  # It alone has fewer qubits than pixels.
    return (FILTER_KEYS - shaping) | BACKEND_KEYS
