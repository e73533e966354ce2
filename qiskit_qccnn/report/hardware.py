"""The record of a run on a device."""

from pathlib import Path

from qiskit_qccnn._files import Schema, read_json, write_text

FORMAT_VERSION = 1


class JobRecord(Schema):
    """A job that a result came from. ``billed_seconds`` is ``None`` until IBM has counted them."""

    job_id: str
    calibration: str
    estimated_seconds: int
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


class DeviceReport(Schema):
    """How a device's results compare with what was expected, as ``hardware.json`` holds it.

    Attributes:
        backend: The device, or its rehearsal.
        calibrations: The calibrations that the jobs were planned and mitigated with.
        shots: Shots for each row.
        grid: Whether the rows were the grid's nodes rather than windows.
        mitigation: Whether readout errors were corrected.
        jobs: The jobs that hold the rows. A rehearsal has none.
        estimated_seconds: Their estimated QPU time.
        billed_seconds: What IBM billed for them, once it has counted all.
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
    grid: bool
    mitigation: bool
    jobs: list[JobRecord]
    estimated_seconds: int
    billed_seconds: float | None
    run_seconds: float | None
    features: Errors
    tiles: list[TileRecord]
    logit_error: float
    images: int
    changed: list[int]
    sample: list[tuple[float, float | None, float]]

    def save(self, path: Path) -> None:
        """Write the record as JSON, and its figure beside it as PNG."""
        from qiskit_qccnn.report.figures import device_figure, save_figure

        write_text(path, self.model_dump_json() + "\n")
        save_figure(device_figure(self), path.with_suffix(".png"))


def load_device_report(path: str | Path) -> DeviceReport:
    """Read what ``DeviceReport.save`` wrote."""
    fields = read_json(Path(path), "device report", FORMAT_VERSION)
    return DeviceReport.checked(fields, f"{path} is not a valid device report.")
