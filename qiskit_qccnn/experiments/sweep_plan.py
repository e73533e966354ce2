"""From a job file that lists values, seeds and controls to the jobs that it stands for."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, field_validator

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn._files import Schema
from qiskit_qccnn._text import assignment
from qiskit_qccnn.experiments.job import (
    SWEEP_KEYS,
    Job,
    all_settings,
    given_keys,
    make_job,
    needless_keys,
)
from qiskit_qccnn.experiments.job_file import read_job_file
from qiskit_qccnn.experiments.unread import refuse_unread, unread_keys
from qiskit_qccnn.models.networks import find_model, is_quantum
from qiskit_qccnn.noise.names import is_live

MAX_RUNS = 10_000
MAX_NAME = 60

Measure = Literal[
    "test_auc",
    "test_accuracy",
    "test_balanced_accuracy",
    "val_auc",
    "val_accuracy",
    "best_train_accuracy",
    "best_val_accuracy",
    "val_loss",
    "train_loss",
]

CONTROLS: dict[str, dict[str, Any]] = {
    "classical": {"classical": True, "trainable": True},
    "random_features": {"classical": True, "random_features": True},
    "frozen": {"trainable": False},
    "unentangled": {"entangled": False},
    "linear": {"model": "linear"},
    "bounded": {"classical": True, "trainable": True, "activation": "tanh"},
}
"""What each control changes in the job that it is a control for."""


class Point(NamedTuple):
    """One combination of a sweep's values: its job for each seed, and its controls' jobs.

    ``name`` is that of its variant, if the job file gives one.
    """

    name: str | None
    values: dict[str, Any]
    jobs: list[Job]
    controls: dict[str, list[Job]]

    def read_by(self, job: Job) -> dict[str, Any]:
        """Those of the values that one of its jobs, or of its controls' jobs, reads."""
        return _without(self.values, unread_keys(dict(job)))


class SweepPlan(Schema):
    """A sweep's own keys. ``docs/sweeps.md`` describes them.

    Attributes:
        name: The job file's name.
        base: The settings that all runs share.
    """

    name: str
    base: dict[str, Any]
    sweep: dict[str, list[Any]] = Field(default_factory=dict)
    variants: list[dict[str, Any]] = Field([{}], min_length=1)
    seeds: list[NonNegativeInt] = Field(min_length=1)
    controls: list[str] = Field(default_factory=list)
    measure: Measure = "test_auc"

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, seeds: object) -> object:
        if isinstance(seeds, list | tuple | range):
            return seeds
        count = int(seeds) if isinstance(seeds, str) and seeds.isdecimal() else seeds
        return list(range(min(check_count("seeds", count), MAX_RUNS + 1)))

    @field_validator("controls", mode="before")
    @classmethod
    def _check_controls(cls, names: Any) -> object:
        names = [] if names == "none" else names
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, list | tuple):
            return names
        return [check_name("control", str(name).strip(), CONTROLS) for name in names if name]

    @field_validator("sweep", mode="before")
    @classmethod
    def _check_lists(cls, sweep: object) -> object:
        for key, values in sweep.items() if isinstance(sweep, dict) else ():
            if key in SWEEP_KEYS or not isinstance(values, list | tuple | range):
                raise InputError(
                    f"{key} is under [sweep], where each key lists values to try. Move it above "
                    f"that line."
                )
            if not values:
                raise InputError(f"The sweep lists no values for {key}.")
        return sweep

    @field_validator("variants")
    @classmethod
    def _check_names(cls, variants: list[dict[str, Any]]) -> list[dict[str, Any]]:
        names = [variant["name"] for variant in variants if "name" in variant]
        for name in names:
            is_text = isinstance(name, str) and name.strip() and name.isprintable()
            if not is_text or len(name) > MAX_NAME:
                raise InputError(
                    f"A variant's name must be a line of 1 to {MAX_NAME} characters, got "
                    f"{name!r:.80}."
                )
            if names.count(name) > 1:
                raise InputError(f"Two variants are named {name!r}.")
        return variants

    def points(self) -> Iterator[Point]:
        """Each variant with each combination of the listed values."""
        for variant in self.variants:
            for values in self._combinations(variant):
                yield self._point(variant.get("name"), values)

    def unread(self) -> dict[str, str]:
        """The keys that it sets and that make no difference, each with what ignores it."""
        unread: dict[str, str] = {}
        everywhere = []
        for variant in self.variants:
            own = [all_settings(self.base | values) for values in self._combinations(variant)]
            unread |= _ignored_by_all(given_keys(variant), map(self._ignored_with_controls, own))
            everywhere += own
        # The values of a list must tell the variants themselves apart, not only their controls.
        unread |= _ignored_by_all(self.sweep, map(unread_keys, everywhere))
        shared = given_keys(self.base)
        return unread | _ignored_by_all(shared, map(self._ignored_with_controls, everywhere))

    def given(self) -> set[str]:
        """The keys of a job that it sets."""
        return set().union(self.base, self.sweep, *self.variants)

    def _point(self, name: str | None, values: dict[str, Any]) -> Point:
        job = make_job(self.base | values)
        if is_live(job.backend):
            raise InputError(
                f"A sweep does not run on {job.backend}, where each run costs money. Sweep with "
                f"{assignment('calibration', job.backend)}, then run the best model on the device."
            )
        if "bounded" in self.controls and "activation" not in find_model(job.model).twin_keys:
            raise InputError("The control 'bounded' applies only to 'hybrid' and 'kulkarni'.")
        controls = {own: self._seeded(job, CONTROLS[own]) for own in self._controls_of(dict(job))}
        return Point(name, values, self._seeded(job, {}), controls)

    def _combinations(self, variant: dict[str, Any]) -> Iterator[dict[str, Any]]:
        count = len(self.variants) * math.prod(map(len, self.sweep.values()))
        if count * len(self.seeds) * (1 + len(self.controls)) > MAX_RUNS:
            raise InputError(f"The sweep has more runs than the limit of {MAX_RUNS:,}.")
        if twice := sorted(variant.keys() & {*self.sweep, "seed"}):
            raise InputError(f"{twice[0]} is swept, so a variant cannot set it too.")
        for chosen in itertools.product(*self.sweep.values()):
            yield _without(variant, {"name"}) | dict(zip(self.sweep, chosen, strict=True))

    def _controls_of(self, settings: dict[str, Any]) -> list[str]:
        """The controls that differ from a model with these settings."""
        if not is_quantum(settings["model"], settings["classical"]):
            return []
        read = _without(settings, unread_keys(settings))
        names = [
            name
            for name in self.controls
            if any(key in read and read[key] != value for key, value in CONTROLS[name].items())
        ]
        # Without a layer for them to replace, random features would be the classical twin again.
        if "random_features" in unread_keys(settings | CONTROLS["random_features"]):
            return [name for name in names if name != "random_features"]
        return names

    def _ignored_with_controls(self, settings: dict[str, Any]) -> dict[str, str]:
        needless = needless_keys(settings)
        for name in self._controls_of(settings):
            # What a control sets itself, it does not take from the job.
            ignored = unread_keys(settings | CONTROLS[name]).keys() | CONTROLS[name].keys()
            needless = {key: reader for key, reader in needless.items() if key in ignored}
        return needless

    def _seeded(self, job: Job, change: dict[str, Any]) -> list[Job]:
        return [
            job.model_copy(update=change | {"seed": seed}) for seed in dict.fromkeys(self.seeds)
        ]


def is_sweep(source: str | Path | None, **overrides: Any) -> bool:
    """Whether a job file, with these overrides, stands for several runs."""
    return bool((read_job_file(source) | overrides).keys() & SWEEP_KEYS)


def load_sweep_plan(source: str | Path | None = None, **overrides: Any) -> SweepPlan:
    """A sweep from a job file. An override also replaces the values that it lists for that key.

    A key that none of its runs reads is refused, unless an override made the file's key needless.
    """
    if overrides.keys() >= {"seed", "seeds"}:
        raise InputError("Give seed for one seed or seeds for several, but not both.")
    plan, excused = _read_plan(source, overrides), set()
    if unread := plan.unread():
        with suppress(InputError):  # The overrides may replace what is wrong in the file.
            alone = _read_plan(source, {})
            excused = alone.given() - alone.unread().keys() - _read_plan(None, overrides).given()
        list(plan.points())  # A misspelt name comes first, as it may be why a key is not read.
        refuse_unread(unread.keys() - excused, unread)
    return plan


def _read_plan(source: str | Path | None, overrides: dict[str, Any]) -> SweepPlan:
    values = read_job_file(source) | overrides
    own = {key: values.pop(key) for key in values.keys() & SWEEP_KEYS}
    if isinstance(listed := own.get("sweep"), dict) and isinstance(listed.get("seed"), list):
        own = {"seeds": listed["seed"]} | own | {"sweep": _without(listed, {"seed"})}
    if "seed" in overrides or "seeds" not in own:
        own["seeds"] = [values.get("seed", 0)]
    name = Path(source).stem if source else "sweep"
    plan = SweepPlan.checked({"name": name, "base": values, **own})
    variants = [_overridden(variant, overrides) for variant in plan.variants]
    return plan.model_copy(update={"sweep": _without(plan.sweep, overrides), "variants": variants})


def _overridden(variant: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """What is left of a variant. It loses its name if that may no longer describe it."""
    is_changed = any(variant[key] != overrides[key] for key in variant.keys() & overrides.keys())
    return _without(variant, {*overrides, "name"} if is_changed else overrides)


def _ignored_by_all(keys: Iterable[str], ignored: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Those of ``keys`` that each run ignores, with the last run's reason."""
    found = dict.fromkeys(keys, "")
    for own in ignored:
        found = {key: own[key] for key in found if key in own}
    return found


def _without(values: dict[str, Any], keys: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
