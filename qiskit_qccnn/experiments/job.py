"""A job: everything that determines a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import (
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._files import explain
from qiskit_qccnn.circuits import FilterCircuit, without_entanglement
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.experiments.job_file import read_job_file
from qiskit_qccnn.experiments.settings import JobSettings, TrainingSettings
from qiskit_qccnn.experiments.sources import load_ansatz, load_circuit, load_encoding, source_file
from qiskit_qccnn.experiments.unread import (
    BACKEND_KEYS,
    CONDITIONAL_KEYS,
    FILTER_KEYS,
    refuse_unread,
    unread_keys,
)
from qiskit_qccnn.hardware.settings import DeviceSettings
from qiskit_qccnn.models.networks import MODELS, find_model, is_quantum
from qiskit_qccnn.nn import Backend, get_backend
from qiskit_qccnn.nn.settings import DEFAULT_SHOTS
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.names import is_device

MAX_WINDOW = 256
"""The most pixels in a window. Even amplitude encoding needs twice as many gates."""

TRAINING_KEYS = set(TrainingSettings.model_fields)
SWEEP_KEYS = {"sweep", "variants", "seeds", "controls", "measure"}

_BUILT_IN: dict[str, Mapping[str, Any]] = {
    "model": MODELS,
    "circuit": CIRCUITS,
    "encoding": ENCODINGS,
    "ansatz": ANSATZE,
}
"""The keys that take a user's file or one of these names."""

_KEYS_OF_EVERY_RECORD = FILTER_KEYS | {"classical", "activation", "width", "backend", "gradient"}
"""Only a job that is written out whole has all of these, whichever release wrote it."""

_DIGITS_PRESETS = {"learning_rate": 0.02, "batch_size": 32}
_BACKBONE_PRESETS = {"model": "hybrid", "size": 224, "normalisation": "unit", "augment": False}
_FINE_TUNE_PRESETS = {"learning_rate": 0.0005, "augment": True}
_DEVICE_PRESETS = {"shots": DEFAULT_SHOTS, "mitigation": True}


class Job(JobSettings):
    """The settings of a run. ``docs/settings.md`` describes each field.

    The defaults are those of Monnet et al. Another paper's model or circuit brings that paper's.
    ``model_fields_set`` holds only the keys that were given, and none that a choice brought.
    """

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
        if self.device_epochs and self.patience:
            raise InputError("patience cannot stop a run whose last epochs are on a device.")
        return self

    @model_validator(mode="after")
    def _check_backbone(self) -> Self:
        if self.backbone and self.model == "hybrid" and self.normalisation != "unit":
            raise InputError(
                f"A backbone normalises images as in its pretraining, so normalisation must stay "
                f"'unit', got {self.normalisation!r}."
            )
        return self

    @field_validator(*_BUILT_IN)
    @classmethod
    def _check_name(cls, name: str, field: ValidationInfo) -> str:
        key = str(field.field_name)
        if source_file(name) or name in _BUILT_IN[key]:
            return name
        message = f"{unknown_name(key, name, _BUILT_IN[key])} Your own goes in a .py file."
        if key == "model":
            message += " A pretrained network is a `backbone`."
        raise InputError(message)

    @property
    def quantum(self) -> bool:
        """Whether the model has a quantum layer."""
        return is_quantum(self.model, self.classical)

    def record(self) -> dict[str, Any]:
        """Every key as JSON holds it, with ``None`` for those that the run does not read."""
        return self.model_dump(mode="json") | dict.fromkeys(unread_keys(dict(self)))

    def make_circuit(self, window: int, classes: int = 2) -> FilterCircuit:
        """The filter, for windows of this many pixels."""
        if window > MAX_WINDOW:
            remedy = "kernel_size" if "kernel_size" in find_model(self.model).reads else "size"
            raise InputError(
                f"The filter would take {window} pixels, and the limit is {MAX_WINDOW}. Use a "
                f"smaller {remedy}."
            )
        if named := CIRCUITS.get(self.circuit):
            values = dict(self) | {"classes": classes}
            arguments = {key: values[key] for key in named.reads}
            if "ansatz" in arguments:
                arguments["ansatz"] = load_ansatz(self.ansatz)
            if "encoding" in arguments:
                arguments["encoding"] = load_encoding(self.encoding)
                # No pixel from 0 to 1 is below 0, so that threshold would make all windows alike.
                arguments["threshold"] = 0.5 if self.normalisation == "unit" else 0.0
            circuit = named.build(window, **arguments)
        else:
            circuit = load_circuit(self.circuit, window)
        return circuit if self.entangled else without_entanglement(circuit)

    def make_backend(self, snapshot: Snapshot | None = None, **spending: Any) -> Backend:
        """The back end. ``snapshot`` is the job's calibration, if it has been read already."""
        keys = BACKEND_KEYS - {"backend", "device_epochs"}
        # A back end refuses a device's key that it does not read, even at its default.
        keys -= unread_keys(dict(self)).keys() & DeviceSettings.model_fields.keys()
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
        if "dry_run" in values:
            message += " A dry run is workflows.preview_run()."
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


def _chosen(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that someone chose. A job that is written out whole lists its defaults too."""
    given = given_keys(values)
    if not values.keys() >= _KEYS_OF_EVERY_RECORD:
        return given
    choices = {key: v for key, v in given.items() if key in ("model", "circuit", "backend")}
    defaults = all_settings(choices)
    return {key: value for key, value in given.items() if value != defaults.get(key)}


def _with_presets(values: dict[str, Any]) -> dict[str, Any]:
    """``values`` and the defaults that their choices bring. The first to set a key wins."""

    def choice(key: str) -> str:
        return str(values.get(key, Job.model_fields[key].default))

    if values.get("backbone"):
        if values.get("fine_tune"):
            values = _FINE_TUNE_PRESETS | values
        values = _BACKBONE_PRESETS | values
    if values.get("random_features"):
        values = {"classical": True} | values
    if values.get("patience") and find_model(choice("model")).presets.get("best_by") == "last":
        values = {"best_by": "loss"} | values
    values = {**find_model(choice("model")).presets, **values}
    if choice("circuit") in CIRCUITS:
        values = {**CIRCUITS[choice("circuit")].presets, **values}
    if choice("dataset").lower() == "digits":
        values = _DIGITS_PRESETS | values
    if is_device(choice("backend")):
        values = _DEVICE_PRESETS | values
    return values
