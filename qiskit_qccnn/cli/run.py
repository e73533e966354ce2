"""The ``run`` command."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import Json, given, joined, option
from qiskit_qccnn.cli.preview import print_preview
from qiskit_qccnn.cli.summary import report_epoch, summary
from qiskit_qccnn.cli.sweep import run_sweep
from qiskit_qccnn.experiments.settings import JobSettings
from qiskit_qccnn.hardware.settings import Spending

_SWEEP = "Sweeps"


@with_flags(JobSettings, Spending)
def run(
    job: Annotated[
        str | None, typer.Argument(help="A TOML job file, or a shipped job's name.")
    ] = None,
    out: Annotated[Path | None, option("The run folder. Default: a new one in runs/.")] = None,
    as_json: Json = False,
    dry_run: Annotated[
        bool,
        option(
            "Show how the data are understood and, on a device, the price. Train nothing.",
            None,
            "--dry-run",
        ),
    ] = False,
    seeds: Annotated[int | None, option("Run seeds 0 to N - 1.", _SWEEP, metavar="N")] = None,
    controls: Annotated[
        list[str] | None,
        option(
            "Also run some of classical, random_features, frozen, unentangled, linear and bounded, "
            "joined by commas; or none.",
            _SWEEP,
        ),
    ] = None,
    measure: Annotated[
        str | None,
        option("The score to compare. Default: test_auc. val_auc ranks the variants.", _SWEEP),
    ] = None,
    workers: Annotated[int | None, option("Processes. Default: one a core.", _SWEEP)] = None,
    scheduler: Annotated[
        str | None, option("Use this Dask scheduler's workers.", _SWEEP, metavar="ADDRESS")
    ] = None,
    **flags: Any,
) -> None:
    """Train a model, or a sweep of them, and score it. Flags override the job file."""
    from qiskit_qccnn.experiments.job_file import read_job_file
    from qiskit_qccnn.experiments.sweep_plan import is_sweep

    if job:
        _check_job(job, has_flags=bool(flags or controls))
    spending = {name: flags.pop(name) for name in Spending.model_fields if name in flags}
    settings = flags | given(job=job, out=out)
    of_sweep = given(seeds=seeds, controls=joined(controls), measure=measure)
    if is_sweep(job, **of_sweep):
        if spending:
            raise InputError(f"`{next(iter(spending))}` applies to a single run on a device.")
        of_sweep |= given(workers=workers, scheduler=scheduler, dry_run=dry_run)
        run_sweep(settings | of_sweep, as_json)
        return
    if workers or scheduler:
        raise InputError("--workers and --scheduler apply to sweeps. Add --seeds or --controls.")
    backend = str(flags.get("backend") or read_job_file(job).get("backend"))
    settings |= hardware.with_prompt(spending, backend)
    if dry_run:
        from qiskit_qccnn.workflows.preview import preview_run

        print_preview(
            preview_run(progress=True, **settings), as_json, spending.get("max_qpu_seconds")
        )
        return
    try:
        with hardware.following_jobs(as_json):
            result = workflows.run(on_epoch=report_epoch, progress=True, **settings)
    except KeyboardInterrupt:
        print("\nStopped. The same command continues from the last epoch.", file=sys.stderr)
        raise
    from qiskit_qccnn.report.hardware import load_device_report

    record = result.folder / "hardware.json"
    report = load_device_report(record) if record.exists() else None
    if as_json:
        extra = {"hardware": hardware.as_fields(report)} if report else {}
        print(json.dumps(json.loads(result.model_dump_json()) | extra))
    else:
        print(summary(result, report))
    if settings.keys() <= {"backend"} and not report:  # the first run of a newcomer
        print(
            f"\nNext, train on breast ultrasound images (a download of 0.6 MB):\n  "
            f"{shlex.quote(sys.executable)} -m qiskit_qccnn.run --backend "
            f"{result.settings['backend']} --dataset breastmnist",
            file=sys.stderr if as_json else sys.stdout,
        )


def _check_job(job: str, has_flags: bool) -> None:
    """A stray word, as in ``--augment true``, arrives as the job."""
    from qiskit_qccnn.experiments.job_file import find_job_file

    try:
        find_job_file(job)
    except InputError as error:
        if not has_flags or Path(job).exists():
            raise
        raise InputError(
            f"{error} If {job!r} belongs to a flag: a switch such as --augment takes no value, a "
            f"list has commas and no spaces, and a path with spaces needs quotes."
        ) from None
