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

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import Schema

MAX_SIDE = 1024
CT_WINDOWS = {"lung": (-1350, 150), "abdomen": (-160, 240), "bone": (-500, 1300), "brain": (0, 80)}

Normalisation = Literal["symmetric", "unit", "standard"]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Patterns = Annotated[tuple[str, ...], Field(min_length=1)]

PATIENT_SETTINGS = "patient_column", "patient_folder", "patient_pattern", "no_patients"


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
    image_folder: str | None = None
    include: Patterns | None = None
    exclude: Patterns | None = None
    series: Patterns | None = None
    file_column: str | None = None
    missing_files: Literal["refuse", "drop"] = "refuse"
    label_column: tuple[str, ...] | None = None
    label_folder: int | None = None
    blank_labels: Literal["refuse", "drop", "negative"] = "refuse"
    uncertain_labels: Literal["refuse", "drop", "negative", "positive", "keep"] = "refuse"
    rare_classes: Literal["refuse", "drop"] = "refuse"
    patient_column: str | None = None
    patient_folder: int | None = None
    patient_pattern: str | None = None
    no_patients: bool = False
    split_column: str | None = None
    split_names: tuple[str, ...] | None = None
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

    @field_validator(
        "label_column", "pixel_range", "include", "exclude", "series", "split_names", mode="before"
    )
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
            raise InputError(f"{field.field_name} is the lowest and the highest value, got {ends}.")
        return ends

    @field_validator("label_folder", "patient_folder")
    @classmethod
    def _check_level(cls, level: int | None, field: ValidationInfo) -> int | None:
        if level == 0:
            raise InputError(
                f"{field.field_name} counts from 1 for the top folders, or from -1 for those that "
                f"hold the images; got 0."
            )
        return level

    @field_validator("split_names")
    @classmethod
    def _check_split_names(cls, pairs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for pair in pairs or ():
            if not re.fullmatch(r".*=(train|val|test|drop)", pair):
                raise InputError(
                    f"split_names takes VALUE=train, val, test or drop, as in 0=test,*=train; got "
                    f"{pair!r}."
                )
        return pairs

    @field_validator("patient_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise InputError(f"patient_pattern is not a regular expression: {error}.") from None
        return pattern


def read_size(size: object, dims: int) -> tuple[int, ...]:
    """The ``dims`` sides that a size such as ``64`` or ``"64x48"`` stands for."""
    sides = DataSettings.checked({"size": size}).size or ()
    if len(sides) not in (1, dims):
        raise InputError(f"size must be one number or {dims} for these images, got {sides}.")
    return sides * (dims // len(sides))
