"""The record of a run on a device."""

import datetime
from typing import Any, Literal

from pydantic import Field

from qiskit_qccnn._files import Schema

FORMAT_VERSION = 3


class JobRecord(Schema):
    """A job that a result came from.

    Attributes:
        job_id: IBM's name for it.
        calibration: The calibration that its readout is corrected with.
        calibration_at: Whether that is the one of its ``"run"`` or, where that is not known, the
            one of its ``"submission"``.
        estimated_seconds: Its estimated QPU time.
        billed_seconds: Its bill, once IBM has counted it.
        measured: When it ran. ``None`` in a report of format 1, as is ``reused``.
        reused: Whether the journal had its result before the command began.
    """

    job_id: str
    calibration: str
    calibration_at: Literal["run", "submission"] = "submission"
    estimated_seconds: int
    billed_seconds: float | None
    measured: datetime.datetime | None = None
    reused: bool | None = None


class OtherJob(Schema):
    """A job that no result came from. Its ``name`` is IBM's id or, without one, its tag."""

    name: str
    run: str
    state: str
    time_limit: int
    billed_seconds: float | None


class Errors(Schema):
    """Root-mean-square differences between features. Wide filters are not simulated with noise."""

    measured_from_ideal: float
    measured_from_simulated: float | None
    simulated_from_ideal: float | None
    shot_noise: float


class TileRecord(Errors):
    """The errors of the rows that one tile ran."""

    qubits: tuple[int, ...]
    rows: int


class FitRecord(Schema):
    """One filter's fit, and its check. Errors are root mean squares over the outputs.

    Attributes:
        windows: How many distinct windows it stands for.
        rank: The size of its basis. Without one, all those windows were measured.
        nodes: How many windows it was made from.
        checks: How many further windows were measured to test it.
        shots: Shots for each of both.
        misfit: Its difference from the checks.
        shot_noise: The checks' own noise.
        error: The part of the misfit that this noise does not explain.
        allowed_error: The packed plan's shot noise, or the error that was asked for.
        passed: Whether the error is within that, as far as the checks can tell.
    """

    windows: int
    rank: int | None
    nodes: int
    checks: int
    shots: int
    misfit: float | None
    shot_noise: float | None
    error: float | None
    allowed_error: float
    passed: bool


class DeviceReport(Schema):
    """How a device's results compare with what was expected, as ``hardware.json`` holds it.

    Attributes:
        backend: The device, or its rehearsal.
        calibrations: The calibrations that the jobs ran under, and are mitigated with.
        shots: Shots for each row; for the fitted plan, those of the packed plan that it matches.
        plan: The plan that gave the result.
        grid: Whether the rows were the grid's nodes rather than windows.
        mitigation: Whether readout errors were corrected.
        options: The device's other settings that are not at their defaults.
        fits: For the fitted plan, each filter's fit.
        jobs: The jobs that the results came from. A rehearsal has none.
        other_jobs: Further jobs with the same rows: failed, cancelled, in doubt or run twice.
        open_jobs: Jobs with other rows, which IBM has not finished.
        estimated_seconds: The estimated QPU time of ``jobs``.
        billed_seconds: What IBM billed for ``jobs`` and ``other_jobs``, once it has counted all.
        newly_billed_seconds: The part of that for jobs that had not ended before the command.
        doubtful_seconds: The most that the jobs in doubt can add to the bill.
        run_seconds: What the run has used of its cap, with any training and failed jobs.
        features: The errors over all tiles.
        tiles: The errors of each tile.
        logit_error: The root-mean-square difference from the ideal logits.
        images: How many images there were.
        changed: The places among them of those whose prediction is not the ideal one.
        sample: Some features, each as its ideal, simulated and measured value.
    """

    format_version: int = FORMAT_VERSION
    backend: str
    calibrations: list[str]
    shots: int
    plan: Literal["packed", "grid", "fitted"]
    grid: bool
    mitigation: bool
    options: dict[str, Any] = Field(default_factory=dict)
    fits: list[FitRecord] = Field(default_factory=list)
    jobs: list[JobRecord] = Field(default_factory=list)
    other_jobs: list[OtherJob] = Field(default_factory=list)
    open_jobs: list[OtherJob] = Field(default_factory=list)
    estimated_seconds: int
    billed_seconds: float | None = None
    newly_billed_seconds: float | None = None
    doubtful_seconds: float = 0
    run_seconds: float | None = None
    features: Errors
    tiles: list[TileRecord]
    logit_error: float
    images: int
    changed: list[int]
    sample: list[tuple[float, float | None, float]]
