"""What the commands say and ask about devices."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from qiskit_qccnn._text import counted, some
from qiskit_qccnn.cli.flags import as_flags
from qiskit_qccnn.noise.names import is_live

if TYPE_CHECKING:
    from qiskit_qccnn.experiments.running.dry_run import PriceList
    from qiskit_qccnn.hardware.record import DeviceReport

PENDING = 75
"""The exit status while jobs are still with IBM: ``EX_TEMPFAIL``, which means "try again"."""


def with_prompt(options: Mapping[str, Any], backend: str) -> dict[str, Any]:
    """A back end's options and, where it costs money, the way to ask before spending."""
    return {**options, "confirm": confirm} if is_live(backend) else dict(options)


def confirm(question: str) -> bool:
    """Ask at the terminal. Piped input never agrees to spend."""
    if not sys.stdin.isatty():
        return False
    print(f"{as_flags(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


class _Progress(logging.Handler):
    used = False

    def emit(self, record: logging.LogRecord) -> None:
        self.used |= record.name == "qiskit_qccnn"  # the notes on data have loggers below it
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def following_jobs(as_json: bool) -> Iterator[None]:
    """Show jobs as they are sent and collected, and exit if some are to be collected later."""
    from qiskit_qccnn.scheduler import JobsPending

    log, handler = logging.getLogger("qiskit_qccnn"), _Progress()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except JobsPending as pending:
        print(pending, file=sys.stderr)
        if as_json:
            print(json.dumps({"pending": pending.job_ids}))
        raise typer.Exit(PENDING) from None
    except KeyboardInterrupt:
        if handler.used:
            print("\nJobs that were sent stay with IBM: see 'qiskit-qccnn jobs'.", file=sys.stderr)
        raise
    finally:
        log.removeHandler(handler)


def print_prices(prices: PriceList, as_json: bool, cap: float | None) -> None:
    """Print a dry run, and say if the cap would stop the work."""
    print(prices.model_dump_json() if as_json else _price_table(prices))
    if cap is not None and prices.qpu_seconds > cap:
        print(f"Note: with a cap of {cap:g} QPU seconds, this would be refused.", file=sys.stderr)


def _price_table(prices: PriceList) -> str:
    work = f"{counted(prices.images, 'image')}, {counted(prices.windows, 'window')}"
    lines = [
        f"{prices.backend} by the snapshot {prices.calibration}: {work}. Nothing was sent.",
        f"  {'Plan':17}{'Shots':>10}{'Rows':>12}{'Tiles':>7}{'Jobs':>7}{'QPU seconds':>13}"
        f"{'Shot error':>12}{'Total error':>13}",
    ]
    for plan in prices.plans:
        lines.append(
            f"{'*' if plan.name == prices.plan else ' '} {plan.name:17}{plan.shots:10,}"
            f"{plan.rows:12,}{plan.tiles:7}{plan.jobs:7,}{plan.qpu_seconds:13,}"
            f"{plan.shot_error:12.4f}{plan.total_error:13.4f}"
        )
    lines += [f"  {name:17}{as_flags(why)}" for name, why in prices.unavailable.items()]
    lines.append(f"* is the plan of these settings. Errors are the RMS of the {prices.error_of}.")
    if prices.training:
        lines.append("The prices include the epochs on the device.")
    if not prices.simulated_noise:
        lines.append("The filter is wide, so the total errors are rough: from gate error rates.")
    if prices.error_of == "features" and "fitted" not in prices.unavailable:
        lines.append("The fitted plan's price is an estimate, since it depends on what is learnt.")
    first = prices.plans[0]
    lines += [
        f"Worst tile: two-qubit gate error {first.worst_gate_error:.1%}, readout error "
        f"{first.worst_readout_error:.1%}.",
        "The packed plan sends the images' pixel values to IBM, as angles. The fitted plan sends "
        "those of its rows, and the grid none.",
    ]
    return "\n".join(lines)


def as_fields(report: DeviceReport) -> dict[str, Any]:
    """A report for ``--json``, without the points of its figure."""
    return report.model_dump(mode="json", exclude={"sample"})


def describe_report(report: DeviceReport) -> dict[str, str]:
    """What a device gave, by heading."""
    errors, tiles = report.features, sorted(report.tiles, key=lambda t: t.measured_from_ideal)
    best, worst = tiles[0], tiles[-1]
    shots = max((fit.shots for fit in report.fits), default=report.shots)
    plan = f"{report.plan} on {counted(len(tiles), 'tile')}, {counted(shots, 'shot')}"
    share = ""
    if report.plan != "packed" and len(tiles) > 1:
        share = f" (each has 1/{len(tiles)} of the shots)"
    features = f"{errors.measured_from_ideal:.4f} from ideal"
    if errors.measured_from_simulated is not None:
        features += f", {errors.measured_from_simulated:.4f} from simulated"
    features += f"; shot noise {errors.shot_noise:.4f}"
    rows = ""
    if report.changed:
        rows = f": table rows {some([str(place + 1) for place in report.changed], 8)}"
    lines = {
        "Device": f"{report.backend} ({', '.join(report.calibrations)}), {plan}",
        "Feature error (RMS)": features,
        "Error by tile": f"{best.measured_from_ideal:.4f} to {worst.measured_from_ideal:.4f}, "
        f"the worst on qubits {', '.join(map(str, worst.qubits))}{share}",
        "Predictions changed": f"{len(report.changed)} of {report.images:,}, against the ideal "
        f"simulator (logit error {report.logit_error:.4f}){rows}",
        "QPU seconds": _describe_bill(report),
    }
    if report.options:
        lines["Options"] = ", ".join(f"{name}={value}" for name, value in report.options.items())
    return lines | _describe_fits(report) | _describe_jobs(report)


def _describe_fits(report: DeviceReport) -> dict[str, str]:
    if not report.fits:
        return {}
    nodes, windows = sum(fit.nodes for fit in report.fits), sum(f.windows for f in report.fits)
    lines = {"Fit": f"{counted(nodes, 'node')} for {counted(windows, 'distinct window')}"}
    if checked := [fit for fit in report.fits if fit.checks]:
        worst = max(checked, key=lambda fit: (fit.error or 0) - fit.allowed_error)
        lines["Fit"] += f", rank {max(fit.rank or 0 for fit in checked)}"
        lines["Check"] = (
            f"misfit {worst.misfit:.4f} at {worst.checks} further windows, whose shot noise is "
            f"{worst.shot_noise:.4f}; error {worst.error:.4f}, allowed {worst.allowed_error:.4f}"
        )
    return lines


def _describe_bill(report: DeviceReport) -> str:
    estimate = f"{report.estimated_seconds:,} estimated"
    billed, new = report.billed_seconds, report.newly_billed_seconds
    if not report.jobs:
        return f"{estimate}, none spent in a rehearsal"
    if new == 0 and all(job.reused for job in report.jobs):
        text = "none new" if billed is None else f"none new; {billed:,g} were billed earlier"
    elif billed is None:
        text = f"{estimate}, not billed yet"
    elif new is not None and new != billed:
        text = f"{new:,g} billed now, and {billed - new:,g} earlier"
    else:
        text = f"{estimate}, {billed:,g} billed"
    if report.doubtful_seconds:
        text += f"; up to {report.doubtful_seconds:,g} more in doubt"
    if report.run_seconds and report.run_seconds != billed:
        text += f"; {report.run_seconds:,g} of the cap used or reserved so far"
    return text


def _describe_jobs(report: DeviceReport) -> dict[str, str]:
    lines = {}
    if report.jobs:
        lines["Jobs"] = some([job.job_id for job in report.jobs], 8)
    if reused := [job for job in report.jobs if job.reused]:
        days = sorted({f"{job.measured:%Y-%m-%d}" for job in reused})
        when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
        share = f"{len(reused)} of {counted(len(report.jobs), 'job')}"
        lines["Reused"] = f"{share}, from the journal, measured {when}"
    stale = [job.job_id for job in report.jobs if job.calibration_at == "submission"]
    if stale and report.mitigation:
        lines["Readout"] = f"{some(stale, 8)}: only the calibration at submission is known"
    for title, jobs in ("Other jobs", report.other_jobs), ("Open, not used", report.open_jobs):
        if jobs:
            lines[title] = some([f"{job.name} ({job.state})" for job in jobs], 8)
    return lines
