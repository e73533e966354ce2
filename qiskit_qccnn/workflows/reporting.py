"""What ``qiskit-qccnn report`` does."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import tracked, working
from qiskit_qccnn._text import counted
from qiskit_qccnn.analysis import Profile, profile
from qiskit_qccnn.analysis.depth import depths_by_kernel
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.filter import spelling
from qiskit_qccnn.evaluation.subgroups import group_by
from qiskit_qccnn.experiments import load_run
from qiskit_qccnn.experiments.classifier import load_filter
from qiskit_qccnn.experiments.folders import MANIFEST, RECORD, has_folds
from qiskit_qccnn.experiments.sweep import Sweep, Variant, load_sweep
from qiskit_qccnn.noise import Device, load_snapshot
from qiskit_qccnn.report.depth import add_depth
from qiskit_qccnn.report.page import check_folder
from qiskit_qccnn.report.sections import MAX_ROWS, read_answers
from qiskit_qccnn.report.study import add_record, study_page
from qiskit_qccnn.workflows.run_sources import RunSources

DEFAULT_DEVICE = "ibm_brisbane"

PIXEL_RANGES = {"symmetric": (-1.0, 1.0), "unit": (0.0, 1.0), "standard": (-(3**0.5), 3**0.5)}
"""The inputs that the metrics draw for each normalisation. The last range has variance 1."""

_SECONDS_A_METRIC, _SECONDS_IN_ALL = 5, 20
"""Each metric may take this long for one filter, and about this long for all filters together."""
_POOLING = "simple_pooling", "pooling"

_log = logging.getLogger(__name__)


def report(
    folder: str | Path,
    *,
    out: str | Path | None = None,
    by: str | Sequence[str] = (),
    images: bool = False,
    progress: bool = False,
) -> Path:
    """Write the page of a sweep, finished or not, or of one run, and return its path.

    Args:
        folder: A sweep's or a run's folder.
        out: A new folder for the page, its figures and its tables, or that of an earlier page,
            which is replaced. The default is ``report`` inside ``folder``.
        by: Columns of the dataset, to score each of their groups.
        images: Show single images of your own data, with their feature maps and Grad-CAM. By
            default the page shows only averages of them, and so can be shared.
        progress: Show bars on standard error.
    """
    sweep = _load(Path(folder))
    target = Path(out) if out else sweep.folder / "report"
    if target.suffix.lower() == ".html" and not target.is_dir():
        raise InputError(f"`out` is the folder for index.html and its figures, got {target}.")
    check_folder(target)
    if not sweep.runs:
        raise InputError(f"No run in {folder} has finished, so there is nothing to report.")
    if missing := sweep.missing:
        _log.warning("Note: the report leaves out %s, and says why.", counted(missing, "run"))
    sources = RunSources([by] if isinstance(by, str) else by, images)
    for variant in sweep.variants:
        if variant.runs:
            _check_columns(variant, sources)
    page = study_page(sweep, _profiles(sweep, progress), sources)
    pooled = [run for run in sweep.runs if run.quantum and run.settings["circuit"] in _POOLING]
    if pooled:
        saved = (run.parts()[0].folder / "calibration.json" for run in pooled)
        snapshot = load_snapshot(next(filter(Path.is_file, saved), DEFAULT_DEVICE))
        with working("Routing", progress):
            add_depth(page, snapshot.name, depths_by_kernel(Device(snapshot)))
    add_record(page, sweep)
    return page.write(target, progress)


def _load(folder: Path) -> Sweep:
    if (folder / MANIFEST).is_file():
        return load_sweep(folder)
    if not (folder / RECORD).is_file():
        raise FileNotFoundError(_why_no_report(folder))
    only = Variant("model", {}, None, {}, [load_run(folder)], {})
    return Sweep(folder, folder.resolve().name, "test_auc", [only])


def _why_no_report(folder: Path) -> str:
    if not folder.exists():
        return f"{folder} does not exist."
    if not folder.is_dir():
        return f"{folder} is no folder. Name the folder of a run or a sweep."
    if (folder / "evaluation.json").is_file():
        return f"{folder} is an evaluation, which has its page already in {folder / 'report'}."
    problem = f"{folder} holds neither a sweep nor a finished run."
    inside = sorted([*folder.glob(f"*/{MANIFEST}"), *folder.glob(f"*/{RECORD}")])
    if inside and not has_folds(folder):
        return f"{problem} Name one that it contains, such as {inside[0].parent}."
    return problem


def _check_columns(variant: Variant, sources: RunSources) -> None:
    """Refuse a column that gives no groups. On the page, the message would list the others."""
    for name, cells in sources.cells(variant.runs[0]).items():
        group_by(name, cells, read_answers(variant).patients)


def _profiles(sweep: Sweep, progress: bool) -> dict[str, Profile | str]:
    """The metrics of each quantum model's filter, or why there are none. Equal filters share."""
    found: dict[str, Profile | str] = {}
    distinct: dict[str, tuple[FilterCircuit, tuple[float, float], list[str]]] = {}
    for variant in sweep.variants:
        if variant.control or not variant.runs or not variant.runs[0].quantum:
            continue
        run = variant.runs[0]
        try:
            circuit = load_filter(run.parts()[0].folder)
        except InputError, OSError:
            found[variant.label] = "The model file cannot be read."
            continue
        inputs = PIXEL_RANGES[run.settings["normalisation"]]
        key = repr((spelling(circuit), inputs))
        if key in distinct or len(distinct) < MAX_ROWS:
            distinct.setdefault(key, (circuit, inputs, []))[2].append(variant.label)
        else:
            found[variant.label] = f"A report analyses no more than {MAX_ROWS} filters."
    # The limit is rounded up to half a second, as the page quotes it.
    seconds = min(_SECONDS_A_METRIC, math.ceil(2 * _SECONDS_IN_ALL / max(len(distinct), 1)) / 2)
    for circuit, inputs, labels in tracked(distinct.values(), len(distinct), "Metrics", progress):
        own = profile(circuit, inputs=inputs, multivariate=False, max_seconds=seconds)
        found |= dict.fromkeys(labels, own)
    return found
