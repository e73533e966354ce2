"""A job: everything that determines a training run."""

import math
import re
import tomllib
from pathlib import Path
from typing import Any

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

from qiskit_qccnn._checks import check_name, unknown_name
from qiskit_qccnn._files import explain, read_text, shipped
from qiskit_qccnn.circuits import FilterCircuit, reuploading_circuit
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.models import ModelName
from qiskit_qccnn.nn import Backend, get_backend
from qiskit_qccnn.nn.backends import Gradient

MAX_WINDOW = 256
"""The most pixels in a window. Even amplitude encoding needs twice as many gates."""

_DIGITS_DEFAULTS = {"learning_rate": 0.02, "batch_size": 32}
_PATH_KEYS = "dataset", "calibration"


class Job(DataSettings):
    """The settings of a run. ``docs/commands.md`` describes each field.

    The defaults are those of Monnet et al., except that the digits train faster with their own.
    """

    model: ModelName = "qccnn"
    encoding: str = "rx"
    ansatz: str = "basic"
    layers: int = Field(1, ge=1, le=100)
    ansatz_reps: int = Field(1, ge=0, le=100)
    scale: float = math.pi / 4
    filters: int = Field(1, ge=1, le=1024)
    kernel_size: PositiveInt = 2
    stride: PositiveInt = 2
    trainable: bool = True

    epochs: PositiveInt = 20
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 0.001
    seed: NonNegativeInt = Field(0, lt=2**63)

    backend: str = "torch"
    shots: PositiveInt | None = Field(None, lt=2**63)
    calibration: str | None = None
    qubits: tuple[NonNegativeInt, ...] | None = None
    mitigation: bool = False
    gradient: Gradient = "auto"
    grid: bool | None = None
    device: str = "auto"

    @model_validator(mode="before")
    @classmethod
    def _dataset_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        is_digits = str(values.get("dataset", "digits")).lower() == "digits"
        return _DIGITS_DEFAULTS | values if is_digits else values

    @field_validator("encoding", "ansatz")
    @classmethod
    def _check_name(cls, name: str, field: ValidationInfo) -> str:
        choices = ENCODINGS if field.field_name == "encoding" else ANSATZE
        return check_name(str(field.field_name), name, choices)

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        numbered = re.fullmatch(r"cuda:\d+", name)
        return name if numbered else check_name("device", name, ["auto", "cpu", "cuda"])

    def make_circuit(self, window: int) -> FilterCircuit:
        """The filter, for windows of this many pixels."""
        if window > MAX_WINDOW:
            raise ValueError(
                f"kernel_size={self.kernel_size} gives windows of {window} pixels, "
                f"and the limit is {MAX_WINDOW}."
            )
        options = self.model_dump(include={"encoding", "ansatz", "layers", "ansatz_reps", "scale"})
        return reuploading_circuit(window, **options)

    def make_backend(self) -> Backend:
        """The back end."""
        names = {"shots", "calibration", "seed", "gradient", "grid", "qubits", "mitigation"}
        return get_backend(self.backend, **self.model_dump(include=names))


def load_job(source: str | Path | None = None, **overrides: Any) -> Job:
    """A job from a TOML file or the name of a shipped one, with ``overrides`` on top.

    A path inside a job file is looked for beside that file first.

    Example:
        >>> load_job("breastmnist", layers=2).learning_rate
        0.001
    """
    values: dict[str, Any] = {}
    if source is not None:
        path, known = Path(source), shipped("jobs", ".toml")
        if not path.is_file():
            if str(source) not in known:
                raise ValueError(f"{unknown_name('job', str(source), known)} Nor is it a file.")
            path = known[str(source)]
        try:
            values = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path} is not valid TOML: {error}.") from None
        for key in values.keys() & _PATH_KEYS:
            beside = path.parent / str(values[key])
            if values[key] and beside.exists():
                values[key] = str(beside)
    overrides = {key: str(v) if isinstance(v, Path) else v for key, v in overrides.items()}
    try:
        return Job(**values | overrides)
    except ValidationError as error:
        raise ValueError(explain(error, Job)) from None
