"""The settings that say which images to use and how to prepare them."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from qiskit_qccnn._checks import check_name
from qiskit_qccnn._files import Schema

MAX_SIDE = 1024
CT_WINDOWS = {"lung": (-1350, 150), "abdomen": (-160, 240), "bone": (-500, 1300), "brain": (0, 80)}

Normalisation = Literal["symmetric", "unit", "standard"]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class DataSettings(Schema):
    """A dataset and its preparation. ``docs/data.md`` describes each field."""

    dataset: str = Field(default="digits", min_length=1)
    size: tuple[Side, ...] | None = Field(default=None, min_length=1, max_length=3)
    colour: bool = False
    window: tuple[float, float] | None = None
    pixel_range: tuple[float, float] | None = None
    channel_axis: Literal["first", "last", "none"] | None = None
    spacing: PositiveFloat | None = None
    normalisation: Normalisation = "symmetric"
    file_column: str | None = None
    label_column: tuple[str, ...] | None = None
    patient_column: str | None = None
    patient_pattern: str | None = None
    positive_class: str | None = None
    train_size: PositiveInt | None = None
    val_size: PositiveInt | None = None
    test_size: PositiveInt | None = None
    split_seed: NonNegativeInt = 0

    @staticmethod
    def among(settings: Mapping[str, Any]) -> "DataSettings":
        """Those of a job's or a run's settings that are about its data."""
        return DataSettings.checked(
            {k: v for k, v in settings.items() if k in DataSettings.model_fields}
        )

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of the named settings that are not at their default."""
        fields = DataSettings.model_fields
        return [name for name in names if getattr(self, name) != fields[name].default]

    @property
    def wants_volumes(self) -> bool:
        """Whether DICOM slices are stacked. A size of two numbers asks for them one by one."""
        return len(self.size or ()) != 2

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: object) -> object:
        return re.split("[x×,]", str(size).lower()) if isinstance(size, int | str) else size

    @field_validator("label_column", "pixel_range", mode="before")
    @classmethod
    def _read_list(cls, items: object) -> object:
        return items.split(",") if isinstance(items, str) else items

    @field_validator("positive_class", mode="before")
    @classmethod
    def _read_class(cls, name: object) -> object:
        return str(name) if isinstance(name, int) else name

    @field_validator("window", mode="before")
    @classmethod
    def _read_window(cls, window: object) -> object:
        if not isinstance(window, str):
            return window
        if "," in window:
            return window.split(",")
        return CT_WINDOWS[check_name("window", window, CT_WINDOWS)]

    @field_validator("window", "pixel_range")
    @classmethod
    def _check_range(
        cls, ends: tuple[float, float] | None, field: ValidationInfo
    ) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError(f"{field.field_name} is the lowest and the highest value, got {ends}.")
        return ends

    @field_validator("patient_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"patient_pattern is not a regular expression: {error}.") from None
        return pattern


def read_size(size: object, dims: int) -> tuple[int, ...]:
    """The ``dims`` sides that a size such as ``64`` or ``"64x48"`` stands for."""
    sides = DataSettings.checked({"size": size}).size or ()
    if len(sides) not in (1, dims):
        raise ValueError(f"size must be one number or {dims} for these images, got {sides}.")
    return sides * (dims // len(sides))
