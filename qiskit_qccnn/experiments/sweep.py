"""A sweep's folder: ``sweep.json``, which lists the variants, and a folder for each run."""

import itertools
import shutil
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from qiskit_qccnn._files import Schema, atomic, read_json, write_text
from qiskit_qccnn.experiments.folders import MANIFEST, has_folds
from qiskit_qccnn.experiments.run_folder import Run
from qiskit_qccnn.experiments.run_key import RunKey
from qiskit_qccnn.experiments.soundness import whole_run
from qiskit_qccnn.experiments.sweep_plan import Measure

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Variant:
    """One model of a sweep, over its seeds.

    Attributes:
        label: Its name, unique in the sweep.
        values: The settings in which it differs from the others. A control has those that all the
            variants it serves share.
        control: Which control it is, if it is one.
        controls: The label of each of its own controls.
        runs: The finished runs, in the order of the seeds.
        failures: For each seed without a result, why.
    """

    label: str
    values: dict[str, Any]
    control: str | None
    controls: dict[str, str]
    runs: list[Run]
    failures: dict[int, str]


@dataclass(frozen=True)
class Sweep:
    """A sweep's results so far. ``measure`` is the score that its verdict tests."""

    folder: Path
    name: str
    measure: str
    variants: list[Variant]

    @property
    def runs(self) -> list[Run]:
        """The finished runs of all its variants."""
        return [run for variant in self.variants for run in variant.runs]

    @property
    def ranking(self) -> dict[str, float]:
        """The mean validation AUC of each variant that has one, by its label, best first."""
        means = {}
        for variant in self.variants:
            if aucs := [run.val_auc for run in variant.runs if run.val_auc is not None]:
                means[variant.label] = fmean(aucs)
        return dict(sorted(means.items(), key=lambda item: -item[1]))

    @property
    def missing(self) -> int:
        """How many runs have no result."""
        return sum(len(variant.failures) for variant in self.variants)


class Listing(Schema):
    """A variant as ``sweep.json`` holds it, with the key of each seed's run."""

    label: str
    values: dict[str, Any]
    control: str | None = None
    controls: dict[str, str] = Field(default_factory=dict)
    runs: dict[int, str]


class Manifest(Schema):
    """What ``sweep.json`` holds. ``failures`` has a message for the key of each failed run."""

    format_version: int = FORMAT_VERSION
    name: str
    measure: Measure
    variants: list[Listing]
    failures: dict[str, str] = Field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write the file."""
        write_text(folder / MANIFEST, self.model_dump_json(indent=1) + "\n")


def load_sweep(folder: str | Path) -> Sweep:
    """Read a sweep, finished or not."""
    folder = Path(folder)
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} holds no sweep.")
    fields = read_json(path, "sweep record", FORMAT_VERSION)
    manifest = Manifest.checked(fields, f"{path} is not a valid sweep.")
    variants = []
    for listing in manifest.variants:
        runs = {seed: whole_run(place_of(folder, key)) for seed, key in listing.runs.items()}
        failures = {
            seed: manifest.failures.get(key) or _absence(place_of(folder, key))
            for seed, key in listing.runs.items()
            if not runs[seed]
        }
        finished = [run for run in runs.values() if run]
        variants.append(
            Variant(**listing.model_dump(exclude={"runs"}), runs=finished, failures=failures)
        )
    return Sweep(folder, manifest.name, manifest.measure, variants)


def key_in_sweep(folder: Path, key: RunKey) -> str:
    """The name of a run's folder within a sweep's."""
    return key.stored_as(lambda each: place_of(folder, each[:16]).exists())[:16]


def place_of(folder: Path, key: str) -> Path:
    """The folder of the run with this key, within a sweep's."""
    return folder / "runs" / Path(key).name


def store_run(place: Path, files: dict[str, bytes]) -> None:
    """Put a run's files in place at one stroke. What was there is moved aside, not deleted."""
    partial = place.with_name(f".{place.name}")
    shutil.rmtree(partial, ignore_errors=True)
    for name, content in files.items():
        with atomic(partial / Path(name).name) as temporary:
            temporary.write_bytes(content)
    if place.exists():
        place.rename(place.with_name(f"{place.name}-unreadable-{uuid.uuid4().hex[:6]}"))
    partial.rename(place)


def label(
    values: dict[str, Any], control: str | None, taken: Collection[str], given: str | None = None
) -> str:
    """A name for a variant that is not among ``taken``. It starts with any that was ``given``."""
    words = [given] if given else []
    for key, value in values.items():
        words.append(f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}")
    name = ": ".join(filter(None, [control, ", ".join(words)])) or "model"
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _absence(place: Path) -> str:
    if not place.exists():
        return "It has not run yet."
    if has_folds(place):
        return "Some of its folds are missing or damaged. The sweep's command runs those."
    return "Its files are damaged. The sweep's command runs it again."
