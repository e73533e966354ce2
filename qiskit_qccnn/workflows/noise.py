"""What ``qiskit-qccnn robustness`` does."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn._files import write_csv
from qiskit_qccnn._progress import tracked
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.experiments import load_model, load_run
from qiskit_qccnn.experiments.robustness import Trial, measure_robustness
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.noise import Calibration, Device, load_snapshot
from qiskit_qccnn.report.figures import save_figure
from qiskit_qccnn.report.noise import robustness_plot


def robustness(
    run: str | Path,
    *,
    calibration: Calibration | None = None,
    shots: Sequence[int] = (4, 16, 64, 256, 1024),
    strengths: Sequence[float] | None = None,
    qubits: Sequence[int] | None = None,
    mitigation: bool | None = None,
    split: str = "test",
    dataset: str | Path | None = None,
    model_code: str | Path | None = None,
    repeats: int = 5,
    seed: int = 0,
    progress: bool = False,
) -> tuple[list[Trial], Path]:
    """Score a run's model against shots and noise strength, and save a table and a plot.

    Returns:
        The trials, and the CSV file in the run folder. The plot lies beside it.

    Args:
        run: The run folder.
        calibration: The device. The default is the run's, with its ``qubits`` and ``mitigation``;
            without either, only the shots vary.
        shots: The shot counts to try, besides exact values.
        strengths: The factors on the calibration's noise to try. The default is 0, 1, 2, 4 and 8.
        qubits: The device's qubits to use.
        mitigation: Whether to correct for readout errors.
        split: ``"test"`` or ``"val"``.
        dataset: Where the run's data are now, if they have moved.
        model_code: For a network of your own, its code, as ``FILE.py`` or ``FILE.py:NAME``.
        repeats: How often each shot count is tried.
        seed: Seeds the shots.
        progress: Show a bar on standard error.
    """
    record, model = load_run(run), load_model(run, model_code=model_code)
    check_name("split", split, ["test", "val"])
    check_count("repeats", repeats, 2)
    check_count("seed", seed, 0)
    for name, listed in ("shots", shots), ("strengths", strengths):
        if listed is not None and np.ndim(listed) != 1:
            raise InputError(f"`{name}` must be a list of numbers, got {listed!r}.")
    strengths = None if strengths is None else list(strengths)  # An array has no truth value.
    shots = sorted({check_count("shots", count) for count in shots})
    if calibration is None and Path(run, "calibration.json").exists():
        calibration, qubits = Path(run, "calibration.json"), qubits or record.settings["qubits"]
        mitigation = record.settings["mitigation"] if mitigation is None else mitigation
    devices: dict[float, Device | None] = {0: None}
    snapshot = None if calibration is None else load_snapshot(calibration)
    if snapshot:
        device = Device(snapshot, qubits=qubits, mitigation=bool(mitigation))
        factors = sorted(map(float, strengths or (0, 1, 2, 4, 8)))
        devices = {factor: device.at_strength(factor) for factor in factors}
    elif strengths or qubits or mitigation:
        raise InputError("`strengths`, `qubits` and `mitigation` need a `calibration`.")
    moved = {"dataset": str(dataset)} if dataset else {}
    settings = DataSettings.among(record.settings | moved)
    data = load_dataset(settings, progress=progress, ignore_unread=True)
    if data.digest != record.data_digest:
        raise InputError(f"The images or labels are no longer those that {run} was trained on.")
    found = measure_robustness(model, getattr(data, split), devices, shots, repeats, seed)
    trials = list(tracked(found, len(devices) * (len(shots) + 1), "Scoring", progress))
    asked = snapshot, shots, list(devices), qubits, bool(mitigation), split, repeats, seed
    path = Path(run, f"robustness-{hashlib.sha256(repr(asked).encode()).hexdigest()[:8]}.csv")
    header = ["calibration", "split", *Trial._fields]
    rows = [[snapshot and snapshot.name, split, *trial] for trial in trials]
    if caveat := leak_caveat([record]):
        header.append("caveat")
        rows = [[*row, caveat] for row in rows]
    write_csv(path, [header, *rows])
    save_figure(robustness_plot(trials), path.with_suffix(".png"))
    return trials, path
