"""What ``qiskit-qccnn report`` does."""

import logging
import math
from functools import partial
from pathlib import Path

import torch

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import tracked, working
from qiskit_qccnn._text import counted
from qiskit_qccnn.analysis import Profile, profile
from qiskit_qccnn.analysis.depth import depths_by_kernel
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.circuits.filter import spelling
from qiskit_qccnn.data import Dataset, DataSettings, load_dataset
from qiskit_qccnn.data.layouts.built_in import is_built_in
from qiskit_qccnn.evaluation.scores import class_flags
from qiskit_qccnn.experiments import Run, load_model, load_run
from qiskit_qccnn.experiments.classifier import load_filter
from qiskit_qccnn.experiments.folders import MANIFEST
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.sweep import Sweep, Variant, load_sweep
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d
from qiskit_qccnn.noise import Device, load_snapshot
from qiskit_qccnn.report.depth import add_depth
from qiskit_qccnn.report.page import check_folder
from qiskit_qccnn.report.sections import MAX_ROWS, Maps
from qiskit_qccnn.report.study import add_record, study_page
from qiskit_qccnn.report.style import class_title

DEFAULT_DEVICE = "ibm_brisbane"

PIXEL_RANGES = {"symmetric": (-1.0, 1.0), "unit": (0.0, 1.0), "standard": (-(3**0.5), 3**0.5)}
"""The inputs that the metrics draw for each normalisation. The last range has variance 1."""

_SECONDS_A_METRIC, _SECONDS_IN_ALL = 5, 20
"""Each metric may take this long for one filter, and about this long for all filters together."""
_POOLING = "simple_pooling", "pooling"
_EXAMPLES = 4
_FEWEST_IN_A_MEAN = 10

_log = logging.getLogger(__name__)


def report(
    folder: str | Path,
    *,
    out: str | Path | None = None,
    images: bool = False,
    progress: bool = False,
) -> Path:
    """Write the page of a sweep, finished or not, or of one run, and return its path.

    Args:
        folder: A sweep's or a run's folder.
        out: A new folder for the page, its figures and its tables, or that of an earlier page,
            which is replaced. The default is ``report`` inside ``folder``.
        images: Show single images of your own data beside their feature maps. By default the page
            shows only class averages of them, and so can be shared.
        progress: Show bars on standard error.
    """
    sweep = _load(Path(folder))
    target = Path(out) if out else sweep.folder / "report"
    check_folder(target)
    if not sweep.runs:
        raise InputError(f"No run in {folder} has finished, so there is nothing to report.")
    if missing := sweep.missing:
        _log.warning("Note: the report leaves out %s, and says why.", counted(missing, "run"))
    page = study_page(sweep, _profiles(sweep, progress), partial(_maps, single=images))
    pooled = [run for run in sweep.runs if run.quantum and run.settings["circuit"] in _POOLING]
    if pooled:
        saved = (run.folder / "calibration.json" for run in pooled)
        snapshot = load_snapshot(next(filter(Path.is_file, saved), DEFAULT_DEVICE))
        with working("Routing", progress):
            add_depth(page, snapshot.name, depths_by_kernel(Device(snapshot)))
    add_record(page, sweep)
    return page.write(target, progress)


def _load(folder: Path) -> Sweep:
    if (folder / MANIFEST).is_file():
        return load_sweep(folder)
    if not (folder / "run.json").is_file():
        problem = "holds neither a sweep nor a finished run" if folder.is_dir() else "is no folder"
        raise FileNotFoundError(f"{folder} {problem}.")
    only = Variant("model", {}, None, {}, [load_run(folder)], {})
    return Sweep(folder, folder.resolve().name, "test_auc", [only])


def _profiles(sweep: Sweep, progress: bool) -> dict[str, Profile | str]:
    """The metrics of each quantum model's filter, or why there are none. Equal filters share."""
    found: dict[str, Profile | str] = {}
    distinct: dict[str, tuple[FilterCircuit, tuple[float, float], list[str]]] = {}
    for variant in sweep.variants:
        if variant.control or not variant.runs or not variant.runs[0].quantum:
            continue
        run = variant.runs[0]
        try:
            circuit = load_filter(run.folder)
        except (InputError, OSError):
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


def _maps(run: Run, single: bool) -> Maps:
    if source_file(run.settings["model"]):
        raise InputError("They would need the model's own code, and a report runs none.")
    model = load_model(run.folder)
    blank = torch.zeros(1, *model.architecture.input_shape)
    model.feature_maps(blank)  # This refuses a model without maps before any image is read.
    try:
        data = load_dataset(DataSettings.among(run.settings), ignore_unread=True)
    except (InputError, OSError):
        raise InputError("The run's dataset cannot be read from here.") from None
    if data.digest != run.data_digest:
        raise InputError("The dataset has changed since the run.")
    names, images, source = _examples(data, single or is_built_in(run.settings["dataset"]))
    quantum = any(isinstance(m, QuantumConv2d | QuantumConv3d) for m in model.network.modules())
    layer = "its quantum convolution without noise" if quantum else "a classical convolution"
    maps = model.feature_maps(images).numpy()
    return Maps(names, images.numpy(), maps, f"from {layer}, for {source}")


def _examples(data: Dataset, single: bool) -> tuple[list[str], torch.Tensor, str]:
    """An image for each of the first classes: a test image, or the mean of the training images."""
    split, fewest = (data.test, 1) if single else (data.train, _FEWEST_IN_A_MEAN)
    chosen: dict[str, torch.Tensor] = {}
    for name, flags in zip(data.task.classes, class_flags(split.labels, data.task).T, strict=True):
        rows = flags.nonzero()[0]
        if len(rows) >= fewest and len(chosen) < _EXAMPLES:
            chosen[class_title(name)] = split.images[rows[:1] if single else rows].mean(0)
    if not chosen:
        raise InputError(
            f"No class has {_FEWEST_IN_A_MEAN} training images to average, and the page shows "
            f"single images only with `images=True`."
        )
    source = "the first test image of a class" if single else "the mean training image of a class"
    return list(chosen), torch.stack(list(chosen.values())), source
