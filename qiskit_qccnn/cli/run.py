"""The ``run`` command."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.data_options import (
    FILES,
    Exclude,
    FileColumn,
    ImageFolder,
    Include,
    MissingFiles,
    Series,
)
from qiskit_qccnn.cli.options import (
    HARDWARE,
    RUNNING,
    AccountName,
    BackendName,
    CalibrationName,
    Grid,
    JobSeconds,
    JournalPath,
    Json,
    MaxGateError,
    MaxQpuSeconds,
    MaxReadoutError,
    Mitigation,
    Qubits,
    Resubmit,
    Seed,
    Shots,
    Wait,
    given,
    numbers,
    option,
)
from qiskit_qccnn.cli.preview import print_preview
from qiskit_qccnn.cli.summary import report_epoch, summary
from qiskit_qccnn.cli.sweep import run_sweep

_DATA, _MODEL, _TRAINING, _SWEEP = "Data", "Model", "Training", "Sweeps"
_PATIENTS = "Patients and splits"


def run(
    context: typer.Context,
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
    dataset: Annotated[
        str | None,
        option(
            "digits (default), a MedMNIST name, an .npz file, class folders or a label sheet.",
            _DATA,
            metavar="NAME_OR_PATH",
        ),
    ] = None,
    size: Annotated[
        str | None, option("Resize to 64, or 64x48. Default: 28 for image files.", _DATA)
    ] = None,
    colour: Annotated[
        bool | None,
        option("Keep colour, with filters for each. Default: grey.", _DATA, "--colour/--grey"),
    ] = None,
    window: Annotated[
        str | None,
        option(
            "Clip to LOW,HIGH in the values that a viewer shows, or to lung, abdomen, bone or "
            "brain.",
            _DATA,
        ),
    ] = None,
    pixel_range: Annotated[
        str | None,
        option(
            "The values of black and white in images of over 8 bits, as 0,4095.",
            _DATA,
            metavar="LOW,HIGH",
        ),
    ] = None,
    channel_axis: Annotated[
        str | None,
        option(
            "Where an array's channels are: first, last, or none for volumes. Default: by its "
            "shape.",
            _DATA,
        ),
    ] = None,
    spacing: Annotated[
        float | None, option("Millimetres a voxel. Default: fit each volume.", _DATA)
    ] = None,
    normalisation: Annotated[
        str | None, option("symmetric (default), unit or standard.", _DATA)
    ] = None,
    image_folder: ImageFolder = None,
    include: Include = None,
    exclude: Exclude = None,
    series: Series = None,
    file_column: FileColumn = None,
    missing_files: MissingFiles = None,
    label_column: Annotated[
        str | None, option("The column of labels, or several as A,B,C.", FILES)
    ] = None,
    label_folder: Annotated[
        int | None, option("The level of the folders that are classes.", FILES, metavar="LEVEL")
    ] = None,
    blank_labels: Annotated[
        str | None, option("refuse (default), drop or negative.", FILES)
    ] = None,
    uncertain_labels: Annotated[
        str | None,
        option("Such as -1: refuse (default), drop, negative, positive or keep.", FILES),
    ] = None,
    rare_classes: Annotated[
        str | None, option("Those too rare to split: refuse (default) or drop.", FILES)
    ] = None,
    patient_column: Annotated[
        str | None, option("The column, array or DICOM tag of the patients.", _PATIENTS)
    ] = None,
    patient_folder: Annotated[
        int | None,
        option("The level of the folders that are patients.", _PATIENTS, metavar="LEVEL"),
    ] = None,
    patient_pattern: Annotated[
        str | None, option("A regex that finds the patient in a file's name or path.", _PATIENTS)
    ] = None,
    no_patients: Annotated[
        bool | None, option("No two images are of one patient.", _PATIENTS, "--no-patients")
    ] = None,
    split_column: Annotated[str | None, option("The column of given splits.", _PATIENTS)] = None,
    split_names: Annotated[
        str | None, option("What its values mean, as '0=test,1=val,*=train'.", _PATIENTS)
    ] = None,
    positive_class: Annotated[
        str | None, option("The class that sensitivity is about.", _DATA)
    ] = None,
    train_size: Annotated[int | None, option("Use only this many training images.", _DATA)] = None,
    val_size: Annotated[int | None, option("Use only this many validation images.", _DATA)] = None,
    test_size: Annotated[int | None, option("Use only this many test images.", _DATA)] = None,
    split_seed: Annotated[
        int | None, option("Seeds splits and subsets. Default: 0.", _DATA)
    ] = None,
    model: Annotated[
        str | None,
        option("qccnn (default), matic3d, kulkarni, melanoma, qcnn, linear or FILE.py.", _MODEL),
    ] = None,
    classical: Annotated[
        bool | None, option("Its classical twin instead.", _MODEL, "--classical/--quantum")
    ] = None,
    circuit: Annotated[
        str | None,
        option(
            "reuploading (default), simple_pooling, pooling, random, qcnn, or a .py, .qpy or "
            ".qasm file.",
            _MODEL,
        ),
    ] = None,
    encoding: Annotated[
        str | None, option("rx (default), ry, higher_order, amplitude or threshold.", _MODEL)
    ] = None,
    ansatz: Annotated[str | None, option("basic (default) or strongly.", _MODEL)] = None,
    layers: Annotated[int | None, option("Uploads of the data. Default: 1.", _MODEL)] = None,
    ansatz_reps: Annotated[
        int | None, option("Ansatz layers after each upload. Default: 1.", _MODEL)
    ] = None,
    scale: Annotated[
        float | None, option("Radians for a pixel of 1. Default: 0.785, or pi/4.", _MODEL)
    ] = None,
    filters: Annotated[int | None, option("Filters for each channel. Default: 1.", _MODEL)] = None,
    kernel_size: Annotated[int | None, option("The side of a window. Default: 2.", _MODEL)] = None,
    stride: Annotated[int | None, option("The step between windows. Default: 2.", _MODEL)] = None,
    trainable: Annotated[
        bool | None, option("Train the filters (default), or not.", _MODEL, "--trainable/--frozen")
    ] = None,
    entangled: Annotated[
        bool | None,
        option("Keep two-qubit gates (default), or not.", _MODEL, "--entangled/--unentangled"),
    ] = None,
    width: Annotated[
        float | None, option("A factor on kulkarni's and melanoma's classical layers.", _MODEL)
    ] = None,
    activation: Annotated[
        str | None, option("In kulkarni's twin: relu (default) or tanh.", _MODEL)
    ] = None,
    epochs: Annotated[int | None, option("Default: 20.", _TRAINING)] = None,
    batch_size: Annotated[
        int | None, option("Default: 8, or 32 for the digits.", _TRAINING)
    ] = None,
    learning_rate: Annotated[
        float | None, option("Default: 0.001, or 0.02 for the digits.", _TRAINING)
    ] = None,
    optimiser: Annotated[str | None, option("adam (default) or sgd.", _TRAINING)] = None,
    best_by: Annotated[
        str | None,
        option("Keep the epoch of best accuracy (default) or loss, or the last.", _TRAINING),
    ] = None,
    seeds: Annotated[int | None, option("Run seeds 0 to N - 1.", _SWEEP, metavar="N")] = None,
    controls: Annotated[
        str | None,
        option("Also run some of: classical,frozen,unentangled,linear,bounded; or none.", _SWEEP),
    ] = None,
    workers: Annotated[int | None, option("Processes. Default: one a core.", _SWEEP)] = None,
    scheduler: Annotated[
        str | None, option("Use this Dask scheduler's workers.", _SWEEP, metavar="ADDRESS")
    ] = None,
    backend: BackendName = None,
    shots: Shots = None,
    calibration: CalibrationName = None,
    qubits: Qubits = None,
    mitigation: Mitigation = None,
    seed: Seed = None,
    gradient: Annotated[
        str | None, option("auto (default), backprop, shift or spsa.", RUNNING)
    ] = None,
    grid: Grid = None,
    device: Annotated[str | None, option("auto (default), cpu or cuda.", RUNNING)] = None,
    max_qpu_seconds: MaxQpuSeconds = None,
    device_epochs: Annotated[
        int | None,
        option("Train on the device for the last N epochs. Default: 0.", HARDWARE, metavar="N"),
    ] = None,
    wait: Wait = None,
    resubmit: Resubmit = None,
    journal: JournalPath = None,
    account: AccountName = None,
    job_seconds: JobSeconds = None,
    max_gate_error: MaxGateError = None,
    max_readout_error: MaxReadoutError = None,
) -> None:
    """Train a model, or a sweep of them, and score it. Flags override the job file."""
    from qiskit_qccnn.experiments.job_file import read_job_file
    from qiskit_qccnn.experiments.sweep_plan import is_sweep
    from qiskit_qccnn.report.hardware import load_device_report

    flags = given(**context.params | {"qubits": numbers("qubits", qubits, int)})
    settings = {
        k: v for k, v in flags.items() if k not in ("as_json", "dry_run", *hardware.SPENDING)
    }
    if is_sweep(job, **settings):
        if names := [name for name in hardware.SPENDING if name in flags]:
            raise InputError(f"--{names[0].replace('_', '-')} applies to a single run on a device.")
        run_sweep(settings | {"dry_run": dry_run}, as_json)
        return
    if workers or scheduler:
        raise InputError("--workers and --scheduler apply to sweeps. Add --seeds or --controls.")
    settings |= hardware.spending(flags, str(backend or read_job_file(job).get("backend")))
    if dry_run:
        from qiskit_qccnn.workflows.preview import preview_run

        print_preview(preview_run(progress=True, **settings), as_json, max_qpu_seconds)
        return
    try:
        with hardware.following_jobs(as_json):
            result = workflows.run(on_epoch=report_epoch, progress=True, **settings)
    except KeyboardInterrupt:
        print("\nStopped. The same command continues from the last epoch.", file=sys.stderr)
        raise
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
