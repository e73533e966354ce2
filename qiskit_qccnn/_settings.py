"""Declares a setting once, so that its flag, its help and its row in the docs all follow.

A schema's title heads its section of the help and of the docs. Modules that declare settings import
neither torch nor Qiskit, because ``--help`` reads them.
"""

import inspect
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BeforeValidator, Field, ValidationInfo
from pydantic.fields import FieldInfo

from qiskit_qccnn._files import Schema

COMMA_SEPARATED = BeforeValidator(lambda text: text.split(",") if isinstance(text, str) else text)
"""Lets a setting that is a list be given as text, as its flag gives it."""


def _split_numbers(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    parts = value.split(",")
    try:
        for part in parts:
            float(part)  # Pydantic alone would read the range 0-3 as the number -3.
    except ValueError:
        message = f"`{info.field_name}` takes numbers separated by commas, got {value!r:.60}."
        raise ValueError(message) from None
    return parts


COMMA_SEPARATED_NUMBERS = BeforeValidator(_split_numbers)
"""The same for a list of numbers."""


@dataclass(frozen=True)
class Flag:
    """How a setting looks on the command line, where its name and its type do not say.

    Attributes:
        names: Such as ``"--colour/--grey"``.
        metavar: What stands for its value in the help.
    """

    names: str | None = None
    metavar: str | None = None


def setting(default: Any, help: str, flag: Flag | None = None, **limits: Any) -> Any:
    """A field of a schema that users set. ``limits`` are those of pydantic's ``Field``.

    Run keys leave out a setting that is at this default, so it must never change. To give a model
    or a circuit another, use its presets.
    """
    field = Field(default, description=help, **limits)
    field.metadata.append(flag or Flag())
    return field


class Setting(NamedTuple):
    """A declared setting, as the help and the docs show it."""

    name: str
    section: str
    field: FieldInfo
    flag: Flag

    @property
    def help(self) -> str:
        """What it means and, if it takes one of a few words, which. Code is in backticks."""
        for kind in self.field.annotation, *get_args(self.field.annotation):
            if get_origin(kind) is Literal:
                choices = ", ".join(f"`{choice}`" for choice in get_args(kind))
                return f"{self.field.description} One of {choices}."
        return str(self.field.description)

    @property
    def default(self) -> str:
        """Its default as a job file would spell it, or nothing if it has no value."""
        value = self.field.default
        if value is None:
            return ""
        return f"{value:.3g}" if isinstance(value, float) else str(value).lower()


def settings_of(*schemas: type[Schema]) -> list[Setting]:
    """The settings of these schemas, each under the title of the schema that declares it."""
    found = []
    for schema in schemas:
        for part in schema.__mro__:
            for name in inspect.get_annotations(part):
                if (field := schema.model_fields.get(name)) is None:
                    continue
                section = getattr(part, "model_config", {}).get("title", "")
                flags = [each for each in field.metadata if isinstance(each, Flag)]
                found += [Setting(name, section, field, flag) for flag in flags]
    return found
