"""The ``calibrate`` and ``robustness`` commands."""

import datetime
import json
import statistics
from pathlib import Path
from typing import Annotated, Any

import typer

from qiskit_qccnn import circuits, noise, workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import (
    Json,
    ModelCode,
    given,
    numbers,
    option,
    refuse_to_overwrite,
)
from qiskit_qccnn.nn.settings import BackendSettings

_SHOW = "With --show"


def calibrate(
    source: Annotated[
        str | None, typer.Argument(help="ibm_* (live), fake_*, or a CSV export of IBM's console.")
    ] = None,
    out: Annotated[
        Path | None, option("The snapshot to write or, with --show, the chip map.")
    ] = None,
    date: Annotated[
        datetime.datetime | None, option("For a live device, a past day.", metavar="DATE")
    ] = None,
    list_them: Annotated[bool, option("List the snapshots.", None, "--list")] = False,
    show: Annotated[
        str | None, option("Summarise a snapshot and draw its chip.", metavar="NAME_OR_PATH")
    ] = None,
    qubits: Annotated[
        str | None, option("Mark these qubits, as 0,1,2,3. Default: the best.", _SHOW)
    ] = None,
    encoding: Annotated[str, option("The filter to choose them for. Default: rx.", _SHOW)] = "rx",
    inputs: Annotated[int, option("Its pixels. Default: 4.", _SHOW)] = 4,
    layers: Annotated[int, option("Its uploads. Default: 1.", _SHOW)] = 1,
) -> None:
    """Write a calibration snapshot, list the snapshots, or show one."""
    if sum(map(bool, [source, list_them, show])) > 1:
        raise InputError("Give only one of a source, --list and --show.")
    if (date and not source) or (qubits and not show) or (out and not (source or show)):
        raise InputError("--date needs a source, --qubits needs --show, and --out needs either.")
    if source:
        snapshot, path = workflows.calibrate(source, date=date, out=out)
        print(f"{_summary(snapshot)}\nSaved in {path}")
    elif show:
        refuse_to_overwrite(out)
        snapshot = noise.load_snapshot(show)
        print(_summary(snapshot))
        circuit = circuits.reuploading_circuit(inputs, encoding=encoding, layers=layers)
        drawn = workflows.draw_chip(
            snapshot, circuit, qubits=numbers("qubits", qubits, int), out=out
        )
        chosen = ", ".join(map(str, drawn.qubits))
        print(
            f"Chosen for {encoding} on {inputs} pixels: qubits {chosen}, with {drawn.gates} "
            f"two-qubit gates\nChip map in {drawn.path}"
        )
    else:
        for name, path in noise.list_snapshots().items():
            try:
                snapshot = noise.load_snapshot(path)
                print(f"{name:28}{len(snapshot.qubits):4} qubits  {snapshot.source}")
            except ValueError as error:
                print(f"{name:28}unreadable: {error}")


@with_flags(BackendSettings, only={"calibration", "qubits", "mitigation"})
def robustness(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    shots: Annotated[str | None, option("Shot counts. Default: 4,16,64,256,1024.")] = None,
    strengths: Annotated[str | None, option("Factors on the noise. Default: 0,1,2,4,8.")] = None,
    split: Annotated[str | None, option("test (default) or val.")] = None,
    dataset: Annotated[str | None, option("Where the run's data are, if they have moved.")] = None,
    model_code: ModelCode = None,
    repeats: Annotated[int | None, option("Trials of each shot count. Default: 5.")] = None,
    as_json: Json = False,
    seed: Annotated[int | None, option("Seeds the shots. Default: 0.")] = None,
    **flags: Any,
) -> None:
    """Tabulate and plot a trained model's accuracy against shots and noise strength."""
    options = given(
        shots=numbers("shots", shots, int),
        strengths=numbers("strengths", strengths, float),
        qubits=numbers("qubits", flags.pop("qubits", None), int),
        split=split,
        dataset=dataset,
        model_code=model_code,
        repeats=repeats,
        seed=seed,
    )
    from qiskit_qccnn.experiments.robustness import TOLERANCE, enough_shots
    from qiskit_qccnn.experiments.run_folder import leak_caveat, load_run

    trials, path = workflows.robustness(run, progress=True, **options, **flags)
    enough, caveat = enough_shots(trials), leak_caveat([load_run(run)])
    if as_json:
        rows = [trial._asdict() | {"enough_shots": enough[trial.strength]} for trial in trials]
        print(json.dumps({"trials": rows, "table": str(path), "caveat": caveat or None}))
        return
    print("Noise   Shots  Accuracy        Same answer as ideal")
    for strength, count, accuracy, deviation, agreement in trials:
        score = f"{accuracy:.3f} ± {deviation:.3f}" if count else f"{accuracy:.3f}"
        mark = "  *" if count is not None and count == enough[strength] else ""
        print(f"{strength:4g}× {count or 'exact':>7}  {score:16}{agreement:.3f}{mark}")
    which = "* The fewest shots that" if any(enough.values()) else "None of these shot counts"
    print(f"{which} keep accuracy within {TOLERANCE} of that with exact values, or above it.")
    print("On a small split that can hinge on an image or two, so also read the last column.")
    if caveat:
        print(caveat)
    print(f"Saved in {path} and {path.with_suffix('.png')}")


def _summary(snapshot: noise.Snapshot) -> str:
    qubits = [snapshot.qubits[number] for number in snapshot.usable_qubits()]
    couplings = snapshot.usable_couplings()

    def median(items: list, field: str, factor: float, unit: str) -> str:
        values = [factor * getattr(item, field) for item in items]
        return f"{statistics.median(values):.3g}{unit}" if values else "none"

    pairs = [{frozenset(each.qubits) for each in own} for own in (couplings, snapshot.couplings)]
    one, two = median(qubits, "sx_error", 100, "%"), median(couplings, "error", 100, "%")
    readout = median(qubits, "readout_error", 100, "%")
    lines = [
        f"{snapshot.name}, from: {snapshot.source}",
        f"Usable: {len(qubits)} of {len(snapshot.qubits)} qubits, "
        f"{len(pairs[0])} of {len(pairs[1])} couplings",
        f"Median T1 {median(qubits, 't1', 1e6, ' µs')}, T2 {median(qubits, 't2', 1e6, ' µs')}",
        f"Median errors: one-qubit gate {one}, two-qubit gate {two}, readout {readout}",
    ]
    return "\n".join(lines + [f"  {caveat}" for caveat in snapshot.caveats()])
