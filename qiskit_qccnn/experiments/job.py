"""A job: everything that determines a training run."""

import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from qiskit_qccnn import circuits
from qiskit_qccnn._checks import check_name, unknown_name
from qiskit_qccnn._files import explain, read_text, shipped
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.data.sheets import SHEETS
from qiskit_qccnn.experiments.sources import load_circuit, source_file
from qiskit_qccnn.models import MODELS
from qiskit_qccnn.models.architecture import Activation
from qiskit_qccnn.nn import Backend, get_backend
from qiskit_qccnn.nn.backends import Gradient
from qiskit_qccnn.nn.devices import DEFAULT_SHOTS
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.names import is_device

MAX_WINDOW = 256
"""The most pixels in a window. Even amplitude encoding needs twice as many gates."""

MAX_JOB_BYTES = 2**20

TRAINING_KEYS = {"epochs", "batch_size", "optimiser", "learning_rate", "best_by", "seed"}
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

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        for (key, choice), defaults in _DEFAULTS.items():
            if str(values.get(key, cls.model_fields[key].default)).lower() == choice:
                values = defaults | values
        if is_device(values.get("backend", "")):
            values = {"shots": DEFAULT_SHOTS, "mitigation": True} | values
        return values

    @model_validator(mode="after")
    def _check_device_epochs(self) -> Self:
        if self.device_epochs and not is_device(self.backend):
            raise ValueError(
                f"device_epochs needs an ibm_* or fake_* backend, got {self.backend!r}."
            )
        if self.device_epochs > self.epochs:
            raise ValueError(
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

    def make_circuit(self, window: int, classes: int = 2) -> circuits.FilterCircuit:
        """The filter, for windows of this many pixels."""
        if window > MAX_WINDOW:
            raise ValueError(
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
        return circuit if self.entangled else circuits.without_entanglement(circuit)

    def make_backend(self, snapshot: Snapshot | None = None, **spending: Any) -> Backend:
        """The back end. ``snapshot`` is the job's calibration, if it has been read already."""
        keys = BACKEND_KEYS - {"backend", "device_epochs"}
        options = self.model_dump(include=keys, exclude_none=True) | spending
        if snapshot:
            options["calibration"] = snapshot
        return get_backend(self.backend, seed=self.seed, **options)


def is_quantum(model: str, classical: bool) -> bool:
    """Whether a job with these two settings has a quantum layer."""
    return not classical and model != "linear"


def load_job(source: str | Path | None = None, **overrides: Any) -> Job:
    """A job from a TOML file or the name of a shipped one, with ``overrides`` on top.

    Example:
        >>> load_job("breastmnist", layers=2).learning_rate
        0.001
    """
    values = read_job_file(source) | overrides
    if keys := sorted(values.keys() & SWEEP_KEYS):
        raise ValueError(f"A job with {keys[0]!r} is a sweep. Run it with workflows.sweep().")
    try:
        return Job.model_validate(
            {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
        )
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["type"] != "extra_forbidden"]
        listed = any(isinstance(f["input"], list) and f["type"].endswith("_type") for f in faults)
        hint = " To try several values, put the key under [sweep]." * listed
        raise ValueError(explain(error, Job, SWEEP_KEYS) + hint) from None


def read_job_file(source: str | Path | None) -> dict[str, Any]:
    """What a job file says. A path inside it is looked for beside it first."""
    if source is None:
        return {}
    path, known = Path(source), shipped("jobs", ".toml")
    if not path.is_file():
        if str(source) not in known:
            raise ValueError(f"{unknown_name('job', str(source), known)} Nor is it a file.")
        path = known[str(source)]
    if path.suffix.lower() in (".npz", *SHEETS):
        raise ValueError(f"{path} is a dataset, not a job file. Use --dataset {path}.")
    if path.stat().st_size > MAX_JOB_BYTES:
        raise ValueError(f"{path} is too large for a job file: the limit is 1 MiB.")
    try:
        values = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = ' Text needs quotes, as in encoding = "ry".' * ("Invalid value" in str(error))
        raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from None
    if not values:
        raise ValueError(f"The job file {path} sets nothing.")
    return _beside(path.parent, "", values)


def _beside(folder: Path, key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _beside(folder, name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_beside(folder, key, each) for each in value]
    if not (isinstance(value, str) and value):
        return value
    path = Path(value) if key in ("dataset", "calibration") else None
    if key in ("model", "circuit"):
        path = source_file(value)
    return str(folder / value) if path and (folder / path).exists() else value
