"""The files that say how a device did: ``hardware.json`` and its figure."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from qiskit_qccnn._files import read_json, write_text
from qiskit_qccnn.hardware.record import FORMAT_VERSION, DeviceReport
from qiskit_qccnn.report import figures


def save_device_report(report: DeviceReport, path: Path) -> None:
    """Write the record as JSON, and its figure beside it as PNG."""
    write_text(path, report.model_dump_json() + "\n")
    figures.save_figure(device_figure(report), path.with_suffix(".png"))


def load_device_report(path: str | Path) -> DeviceReport:
    """Read what ``save_device_report`` wrote."""
    fields = read_json(Path(path), "device report", FORMAT_VERSION)
    fields["format_version"] = FORMAT_VERSION  # what format 1 lacks has defaults that say so
    fields.setdefault("plan", "grid" if fields.get("grid") else "packed")
    return DeviceReport.checked(fields, f"{path} is not a valid device report.")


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
    names = [_first_qubits(tile.qubits) for tile in tiles]
    bars.set_xticks(places, names, rotation=90, fontsize=6)
    bars.set(xlabel="The tile's qubits", ylabel="RMS difference from ideal", ymargin=0.2)
    bars.legend(frameon=False, loc="upper left", ncols=2)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{report.backend}, {report.plan} plan, {report.shots:,} shots"
    figure.suptitle(title, parse_math=False)
    return figure


def _first_qubits(qubits: tuple[int, ...]) -> str:
    first = ",".join(map(str, qubits[:4]))
    return f"{first}…" if len(qubits) > 4 else first
