"""A job: everything that determines a training run."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from qiskit_qccnn import circuits
from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import explain
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.experiments.job_file import read_job_file
from qiskit_qccnn.experiments.keys import (
    BACKEND_KEYS,
    CIRCUIT_KEYS,
    CONDITIONAL_KEYS,
    SWEEP_KEYS,
    is_quantum,
    refuse_unread,
    unread_keys,
)
from qiskit_qccnn.experiments.sources import load_circuit, source_file
from qiskit_qccnn.models import MODELS
from qiskit_qccnn.models.architecture import Activation
from qiskit_qccnn.nn import Backend, get_backend
from qiskit_qccnn.nn.devices import DEFAULT_SHOTS
from qiskit_qccnn.nn.interface import Gradient
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.names import is_device

MAX_WINDOW = 256
"""The most pixels in a window. Even amplitude encoding needs twice as many gates."""

TRAINING_KEYS = {"epochs", "batch_size", "optimiser", "learning_rate", "best_by", "seed"}

_CHOICES: dict[str, Iterable[str]] = {
    "encoding": ENCODINGS,
    "ansatz": ANSATZE,
    "model": MODELS,
    "circuit": CIRCUIT_KEYS,
}

_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("model", "matic3d"): {"ansatz": "strongly", "scale": 1, "normalisation": "standard"},
    ("model", "kulkarni"): {"ansatz_reps": 3, "scale": 1, "normalisation": "unit"}
    | {"optimiser": "sgd", "learning_rate": 0.01, "batch_size": 32, "best_by": "last"},
    ("model", "melanoma"): {"circuit": "pooling", "kernel_size": 3, "stride": 1, "size": 64}
    | {"normalisation": "unit", "batch_size": 32},
    ("model", "qcnn"): {"circuit": "qcnn", "encoding": "amplitude", "size": 8}
    | {"learning_rate": 0.02, "batch_size": 32},
    ("circuit", "simple_pooling"): {"scale": math.pi, "normalisation": "unit"},
    ("circuit", "random"): {"encoding": "threshold", "trainable": False},
    ("dataset", "digits"): {"learning_rate": 0.02, "batch_size": 32},
}
"""The defaults that a choice brings with it. The first that sets a key wins."""


class Job(DataSettings):
    """The settings of a run. ``docs/commands.md`` describes each field.

    The defaults are those of Monnet et al. Another paper's model or circuit brings that paper's.
    ``model_fields_set`` holds only the keys that were given, and none that a choice brought.
    """

    model: str = "qccnn"
    classical: bool = False
    activation: Activation = "relu"
    width: float = Field(1, gt=0, le=16)
    filters: int = Field(1, ge=1, le=1024)
    kernel_size: PositiveInt = 2
    stride: PositiveInt = 2
    trainable: bool = True

    circuit: str = "reuploading"
    encoding: str = "rx"
    ansatz: str = "basic"
    layers: int = Field(1, ge=1, le=100)
    ansatz_reps: int = Field(1, ge=0, le=100)
    scale: float = math.pi / 4
    entangled: bool = True

    epochs: PositiveInt = 20
    batch_size: PositiveInt = 8
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: PositiveFloat = 0.001
    best_by: Literal["accuracy", "loss", "last"] = "accuracy"
    seed: NonNegativeInt = Field(0, lt=2**63)

    backend: str = "torch"
    shots: PositiveInt | None = Field(None, lt=2**63)
    calibration: str | None = None
    qubits: tuple[NonNegativeInt, ...] | None = None
    mitigation: bool = False
    gradient: Gradient = "auto"
    grid: bool | None = None
    device: str = "auto"

    device_epochs: NonNegativeInt = 0
    max_gate_error: float | None = Field(None, gt=0, le=1)
    max_readout_error: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="wrap")
    @classmethod
    def _add_defaults(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        given = given_keys(values)
        job = validate(_with_presets(given))
        job.model_fields_set.intersection_update(given)
        return job

    @model_validator(mode="after")
    def _check_device_epochs(self) -> Self:
        if self.device_epochs and not is_device(self.backend):
            raise InputError(
                f"device_epochs needs an ibm_* or fake_* backend, got {self.backend!r}."
            )
        if self.device_epochs > self.epochs:
            raise InputError(
                f"device_epochs counts among the {self.epochs} epochs, got {self.device_epochs}."
            )
        return self

    @field_validator(*_CHOICES)
    @classmethod
    def _check_name(cls, name: str, field: ValidationInfo) -> str:
        key = str(field.field_name)
        is_file = key in ("model", "circuit") and source_file(name)
        return name if is_file else check_name(key, name, _CHOICES[key])

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        numbered = re.fullmatch(r"cuda:\d+", name)
        return name if numbered else check_name("device", name, ["auto", "cpu", "cuda"])

    @property
    def quantum(self) -> bool:
        """Whether the model has a quantum layer."""
        return is_quantum(self.model, self.classical)

    def record(self) -> dict[str, Any]:
        """Every key as JSON holds it, with ``None`` for those that the run does not read."""
        return self.model_dump(mode="json") | dict.fromkeys(unread_keys(dict(self)))

    def make_circuit(self, window: int, classes: int = 2) -> circuits.FilterCircuit:
        """The filter, for windows of this many pixels."""
        if window > MAX_WINDOW:
            raise InputError(
                f"The filter would take {window} pixels, and the limit is {MAX_WINDOW}. Use a "
                f"smaller {'size' if self.model == 'qcnn' else 'kernel_size'}."
            )
        options = self.model_dump(include=CIRCUIT_KEYS.get(self.circuit, set()))
        match self.circuit:
            case "reuploading":
                circuit = circuits.reuploading_circuit(window, **options)
            case "simple_pooling":
                circuit = circuits.simple_pooling_circuit(window, **options)
            case "pooling":
                circuit = circuits.pooling_circuit(window, **options)
            case "random":
                circuit = circuits.random_circuit(window, seed=self.seed, **options)
            case "qcnn":
                circuit = circuits.qcnn_circuit(window, classes=classes, **options)
            case _:
                circuit = load_circuit(self.circuit, window)
        if self.circuit in CIRCUIT_KEYS and self.normalisation == "unit":
            circuit = _thresholded_at_half(circuit)
        return circuit if self.entangled else circuits.without_entanglement(circuit)

    def make_backend(self, snapshot: Snapshot | None = None, **spending: Any) -> Backend:
        """The back end. ``snapshot`` is the job's calibration, if it has been read already."""
        keys = BACKEND_KEYS - {"backend", "device_epochs"}
        options = self.model_dump(include=keys, exclude_none=True) | spending
        if snapshot:
            options["calibration"] = snapshot
        return get_backend(self.backend, seed=self.seed, **options)


def load_job(source: Job | str | Path | None = None, **overrides: Any) -> Job:
    """A job from a TOML file, the name of a shipped one or another job, with ``overrides`` on top.

    A key that the run would not read is refused. It is dropped instead if an override made the
    source's own key needless, or if the run is the classical twin of one that reads it.

    Example:
        >>> load_job("breastmnist", layers=2).learning_rate
        0.001
    """
    if isinstance(source, Job):
        own = source.model_dump(exclude_unset=True)
    else:
        own = read_job_file(source)
    job = make_job(own | overrides)
    asked = (_chosen(own).keys() & needless_keys(own).keys()) | _chosen(overrides).keys()
    refuse_unread(asked, needless_keys(own | overrides))
    return job


def make_job(values: dict[str, Any]) -> Job:
    """The job with these values, whether or not its run reads them all."""
    if keys := sorted(values.keys() & SWEEP_KEYS):
        raise InputError(f"A job with {keys[0]!r} is a sweep. Run it with workflows.sweep().")
    try:
        return Job.model_validate(
            {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
        )
    except ValidationError as error:
        message = explain(error, Job, SWEEP_KEYS)
        faults = [fault for fault in error.errors() if fault["type"] != "extra_forbidden"]
        if any(isinstance(f["input"], list) and f["type"].endswith("_type") for f in faults):
            message += " To try several values, put the key under [sweep]."
        raise InputError(message) from None


def given_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """``values`` without the ``None`` that a run's record has for each key that it did not read."""
    return {k: v for k, v in values.items() if v is not None or k not in CONDITIONAL_KEYS}


def all_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Every key of a job with these values, which are not checked."""
    defaults = {key: field.default for key, field in Job.model_fields.items()}
    return defaults | _with_presets(given_keys(values))


def needless_keys(values: Mapping[str, Any]) -> dict[str, str]:
    """The keys that neither this run reads nor, if it is a twin, the model whose twin it is."""
    settings = all_settings(values)
    unread, by_quantum = unread_keys(settings), unread_keys(settings | {"classical": False})
    return {key: reader for key, reader in by_quantum.items() if key in unread}


def _thresholded_at_half(circuit: circuits.FilterCircuit) -> circuits.FilterCircuit:
    """No pixel from 0 to 1 is below the usual threshold of 0, so all windows would look alike."""
    if not isinstance(circuit.pixel_map, circuits.Threshold):
        return circuit
    return circuits.FilterCircuit(
        circuit.circuit,
        circuit.input_params,
        circuit.weight_params,
        circuit.observables,
        pixel_map=circuits.Threshold(circuit.num_inputs, 0.5),
    )


def _chosen(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that someone chose. A job that is written out whole lists its defaults too."""
    given = given_keys(values)
    if not values.keys() >= CONDITIONAL_KEYS:
        return given
    choices = {key: v for key, v in given.items() if key in ("model", "circuit", "backend")}
    defaults = all_settings(choices)
    return {key: value for key, value in given.items() if value != defaults.get(key)}


def _with_presets(values: dict[str, Any]) -> dict[str, Any]:
    for (key, choice), presets in _DEFAULTS.items():
        if str(values.get(key, Job.model_fields[key].default)).lower() == choice:
            values = presets | values
    if is_device(values.get("backend", "")):
        values = {"shots": DEFAULT_SHOTS, "mitigation": True} | values
    return values
