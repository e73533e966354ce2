"""The settings that say which images to use and how to prepare them."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import COMMA_SEPARATED, Flag, setting

MAX_SIDE = 1024
MAX_FOLDS = 50
CT_WINDOWS = {"lung": (-1350, 150), "abdomen": (-160, 240), "bone": (-500, 1300), "brain": (0, 80)}

Normalisation = Literal["symmetric", "unit", "standard"]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Words = Annotated[tuple[str, ...], COMMA_SEPARATED]
Patterns = Annotated[Words, Field(min_length=1)]

PATIENT_SETTINGS = "patient_column", "patient_folder", "patient_pattern", "no_patients"


_GLOBS, _LEVEL = Flag(metavar="GLOBS"), Flag(metavar="LEVEL")


class ImageSettings(Schema, title="Data"):
    """A dataset, and how its images are prepared."""

    dataset: str = setting(
        "digits",
        "`digits`, a MedMNIST name, an .npz file, class folders or a label sheet.",
        Flag(metavar="NAME_OR_PATH"),
        min_length=1,
    )
    size: tuple[Side, ...] | None = setting(
        None,
        "Resize to `64`, `64x48` (height first) or `128x128x64`. Without it, files become 28 and "
        "arrays keep their size.",
        min_length=1,
        max_length=3,
    )
    colour: bool = setting(
        False, "Keep three channels, with filters for each.", Flag("--colour/--grey")
    )
    window: tuple[float, float] | None = setting(
        None,
        "Clip to `LOW,HIGH` in the values that a viewer shows, or to one of "
        + ", ".join(f"`{name}` {ends}" for name, ends in CT_WINDOWS.items())
        + ".",
    )
    pixel_range: Annotated[tuple[float, float], COMMA_SEPARATED] | None = setting(
        None,
        "The values of black and white in images of over 8 bits, as `0,4095`.",
        Flag(metavar="LOW,HIGH"),
    )
    channel_axis: Literal["first", "last", "none"] | None = setting(
        None, "Where an array's channels are, if its shape does not say."
    )
    spacing: PositiveFloat | None = setting(
        None, "Millimetres a voxel. Without it, each volume is scaled to fit the size."
    )
    normalisation: Normalisation = setting(
        "symmetric", "Pixels run from -1 to 1, or from 0 to 1, or have mean 0 and deviation 1."
    )
    positive_class: str | None = setting(None, "The class that sensitivity is about.")


class FileSettings(Schema, title="Files"):
    """Which files are the images."""

    image_folder: str | None = setting(
        None, "Where the images are, if not below the sheet.", Flag(metavar="PATH")
    )
    include: Patterns | None = setting(
        None, "Take only these files or folders, as `'*_T1w.nii.gz'` or `jpeg`.", _GLOBS
    )
    exclude: Patterns | None = setting(
        None, "Leave out these images, folders, sheets and lists.", _GLOBS
    )
    series: Patterns | None = setting(
        None, "Take only the DICOM series so described, as `'T1*'`.", _GLOBS
    )
    file_column: str | None = setting(None, "The sheet's column of images.")
    missing_files: Literal["refuse", "drop"] = setting(
        "refuse", "What to do with rows whose image is absent."
    )


class LabelSettings(Schema, title="Labels"):
    """Where the labels are, and what to do with those that cannot be used."""

    label_column: Words | None = setting(None, "The column of labels, or several as `A,B,C`.")
    label_folder: int | None = setting(None, "The level of the folders that are classes.", _LEVEL)
    blank_labels: Literal["refuse", "drop", "negative"] = setting(
        "refuse", "What to do with empty cells, `NA`, `#REF!` and the like."
    )
    uncertain_labels: Literal["refuse", "drop", "negative", "positive", "keep"] = setting(
        "refuse", "What to do with -1 beside 0 and 1, and with words such as `unknown`."
    )
    rare_classes: Literal["refuse", "drop"] = setting(
        "refuse", "What to do with classes that have too few patients to be in every split."
    )


class SplitSettings(Schema, title="Patients and splits"):
    """Who the patients are, and how they are split."""

    patient_column: str | None = setting(
        None, "The column of any sheet, the array or the DICOM tag that holds the patients."
    )
    patient_folder: int | None = setting(
        None, "The level of the folders that are patients.", _LEVEL
    )
    patient_pattern: str | None = setting(
        None,
        "A regular expression that finds the patient in a file's name, or else in its path. Its "
        "first group is taken, if it has one.",
    )
    no_patients: bool = setting(
        False, "No two images are of one patient. Copies stay together.", Flag("--no-patients")
    )
    split_column: str | None = setting(None, "The column of given splits.")
    split_names: Words | None = setting(None, "What its values mean, as `'0=test,1=val,*=train'`.")
    train_size: PositiveInt | None = setting(None, "Use only this many training images.")
    val_size: PositiveInt | None = setting(None, "Use only this many validation images.")
    test_size: PositiveInt | None = setting(None, "Use only this many test images.")
    split_seed: NonNegativeInt = setting(0, "Seeds splits, folds and subsets.")
    folds: int | None = setting(
        None,
        "Cross-validate over K folds of patients, and score the pooled predictions. The folds "
        "replace the dataset's own splits.",
        Flag(metavar="K"),
        ge=2,
        le=MAX_FOLDS,
    )
    fold: PositiveInt | None = setting(
        None, "Run only this one of the folds, counting from 1.", Flag(metavar="N")
    )
    keep_test: bool = setting(
        False, "Leave the dataset's own test split out of the folds.", Flag("--keep-test")
    )

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if not self.folds and (self.fold or self.keep_test):
            raise InputError(f"`{'fold' if self.fold else 'keep_test'}` needs `folds` too.")
        if self.folds and self.fold and self.fold > self.folds:
            raise InputError(f"`fold` is one of 1 to {self.folds}, got {self.fold}.")
        if self.folds and self.test_size:
            raise InputError("`folds` tests every image once, so leave out `test_size`.")
        return self


class DataSettings(ImageSettings, FileSettings, LabelSettings, SplitSettings):
    """A dataset and its preparation. ``docs/settings.md`` describes each field."""

    @staticmethod
    def among(settings: Mapping[str, Any]) -> DataSettings:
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
            raise InputError(
                f"`{field.field_name}` is the lowest and the highest value, got {ends}."
            )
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
        kind = "volumes" if dims == 3 else "2D pictures"
        raise InputError(
            f"`size` must be one number or {dims} for these images, which are {kind}; got "
            f"{'x'.join(map(str, sides))}."
        )
    return sides * (dims // len(sides))
