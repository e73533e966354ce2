"""A pixel map as a model file holds it: a name and settings, and never code."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import Schema
from qiskit_qccnn.circuits.pixel_maps import PIXEL_MAPS, PixelMap, built_in_name, sample_values
from qiskit_qccnn.experiments.sources import load_pixel_map_class

type PixelMapCode = str | Path | type
"""The class of a user's own pixel map, or the ``.py`` file that defines or imports it."""


class OwnPixelMap(Schema):
    """What makes a user's own step again, and the ``sample_values`` by which it is recognised."""

    settings: dict[str, JsonValue]
    values: list[float]


class StoredPixelMap(Schema, extra="allow"):
    """A built-in step's name with its settings beside it, or the name of a user's ``own`` class."""

    name: str
    num_pixels: int
    threshold: float = 0.0  # The format has it for every step.
    own: OwnPixelMap | None = Field(None, exclude_if=lambda own: own is None)

    @classmethod
    def of(cls, step: PixelMap) -> Self:
        """Describe ``step``, or refuse one that could not be made again from its description."""
        fault = f"A model file cannot hold the pixel_map {type(step).__name__}."
        if not hasattr(step, "settings"):
            raise InputError(
                f"{fault} Give it a method settings(), which returns the keyword arguments that "
                f"make it again."
            )
        if name := built_in_name(step):
            return cls(name=name, **step.settings())
        own = {"settings": step.settings(), "values": sample_values(step).ravel().tolist()}
        fields = {"name": type(step).__name__, "num_pixels": step.num_pixels, "own": own}
        stored = cls.checked(fields, fault)
        if stored._made_by(type(step)) is None:
            raise InputError(f"{fault} Its settings() do not make the same step again.")
        return stored

    def build(self, code: PixelMapCode | None) -> PixelMap:
        """The step. Only a user's own needs its ``code``."""
        if not self.own:
            kind = PIXEL_MAPS[check_name("pixel map", self.name, PIXEL_MAPS)]
            try:
                return TypeAdapter(kind).validate_python(self.model_dump())
            except ValidationError:
                raise InputError(f"The model's pixel map {self.name!r} is damaged.") from None
        if code is None:
            raise InputError(
                f"The model's filter has a pixel map of your own, and a model file holds no code. "
                f"Give the .py file that defines {self.name} as `model_code`."
            )
        kind = code if isinstance(code, type) else load_pixel_map_class(code, self.name)
        if (step := self._made_by(kind)) is None:
            raise InputError(
                f"The model was not trained with {self.name} as it is now in {code}: it does not "
                f"give the values that it gave then. Use the code as it was."
            )
        return step

    def _made_by(self, kind: type) -> PixelMap | None:
        """The step that this class makes of the settings, if that gives the stored values."""
        assert self.own
        try:
            step = kind(**self.own.settings)
            np.testing.assert_allclose(sample_values(step).ravel(), self.own.values, atol=1e-6)
        except Exception:  # a user's code can raise anything
            return None
        return step
