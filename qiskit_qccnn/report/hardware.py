"""The record of a run on a device, and its figure."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from qiskit_qccnn._files import Schema, read_json, write_text
from qiskit_qccnn.report.figures import save_figure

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
        write_text(path, self.model_dump_json() + "\n")
        save_figure(device_figure(self), path.with_suffix(".png"))


def load_device_report(path: str | Path) -> DeviceReport:
    """Read what ``DeviceReport.save`` wrote."""
    return DeviceReport(**read_json(Path(path), "device report", FORMAT_VERSION))


def device_figure(report: DeviceReport) -> Figure:
    """Measured against ideal and simulated features, and the error of each tile."""
    figure = Figure((12, 4), layout="constrained")
    *scatters, bars = figure.subplots(1, 3, width_ratios=[1, 1, 1.7])
    ideal, simulated, measured = zip(*report.sample, strict=True)
    errors = report.features.measured_from_ideal, report.features.measured_from_simulated
    for axes, name, values, error in zip(
        scatters, ["Ideal", "Simulated"], [ideal, simulated], errors, strict=True
    ):
        axes.set(xlabel=f"{name} feature", ylabel="Measured feature")
        axes.set_title("Too wide to simulate" if error is None else f"RMS difference {error:.3f}")
        if error is not None:
            axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
            axes.scatter(values, measured, s=4, alpha=0.4, linewidths=0)
    tiles, places = report.tiles, range(len(report.tiles))
    bars.bar(places, [tile.measured_from_ideal for tile in tiles], label="measured")
    if errors[1] is not None:
        expected = [math.hypot(t.simulated_from_ideal or 0, t.shot_noise) for t in tiles]
        bars.plot(places, expected, "k_", markersize=9, label="expected from the calibration")
    names = [",".join(map(str, t.qubits[:4])) + "…" * (len(t.qubits) > 4) for t in tiles]
    bars.set_xticks(places, names, rotation=90, fontsize=6)
    bars.set(xlabel="The tile's qubits", ylabel="RMS difference from ideal", ymargin=0.2)
    bars.legend(frameon=False, loc="upper left", ncols=2)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{report.backend}, {report.shots:,} shots", parse_math=False)
    return figure
