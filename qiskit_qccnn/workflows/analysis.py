"""What ``qiskit-qccnn analyze`` does."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from qiskit_qccnn._checks import InputError, check_count, check_name
from qiskit_qccnn._progress import working
from qiskit_qccnn._text import assignment
from qiskit_qccnn.analysis import gradient_scaling, profile
from qiskit_qccnn.analysis.depth import depth
from qiskit_qccnn.analysis.sampling import PIXELS, Circuit, as_filter
from qiskit_qccnn.analysis.stand_in import AGREEMENT, check_agreement
from qiskit_qccnn.circuits import FilterCircuit, find_grid
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.experiments import load_job
from qiskit_qccnn.experiments.classifier import load_filter
from qiskit_qccnn.experiments.job import Job
from qiskit_qccnn.experiments.run_data import find_run
from qiskit_qccnn.experiments.sources import load_circuit, source_file
from qiskit_qccnn.experiments.sweep import label
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.nn import QuantumLinear
from qiskit_qccnn.nn.devices import DEFAULT_SHOTS, DeviceBackend
from qiskit_qccnn.noise import Calibration, Device, Snapshot
from qiskit_qccnn.noise.names import fake_name
from qiskit_qccnn.report.circuit import CircuitFacts, circuit_page
from qiskit_qccnn.report.page import check_folder
from qiskit_qccnn.workflows.learning import what_was_learned
from qiskit_qccnn.workflows.reporting import DEFAULT_DEVICE, PIXEL_RANGES

_IMAGE, _IMAGES = 196, 100
"""The 2×2 windows of a 28×28 image, and how many such images make a test split."""
_MOST_ANGLES = 2**25


@dataclass(frozen=True)
class Analysis(CircuitFacts):
    """All that ``analyze`` found, and the ``page`` that it wrote."""

    page: Path


class _Subject(NamedTuple):
    """A circuit to analyse, with the range of pixels that it is meant for.

    ``build`` makes the same kind of circuit for another number of pixels, if that can be done.
    """

    name: str
    circuit: FilterCircuit
    inputs: tuple[float, float] = PIXELS
    build: Callable[[int], FilterCircuit] | None = None
    model: str | None = None


def analyze(
    circuit: Circuit | str | Path = "reuploading",
    *,
    out: str | Path | None = None,
    kernel_size: int = 2,
    dims: int = 2,
    inputs: tuple[float, float] | None = None,
    calibration: Calibration = DEFAULT_DEVICE,
    shots: int = DEFAULT_SHOTS,
    seed: int = 0,
    max_seconds: float | None = 10,
    model_code: str | Path | None = None,
    images: bool = False,
    agreement: float | None = None,
    progress: bool = False,
    **settings: Any,
) -> Analysis:
    """Put a circuit's drawing, metrics, depth and price on one page. Nothing is sent to IBM.

    For a trained model, the page also says what its filter learned, and finds a classical stand-in.

    Args:
        circuit: A circuit; the name of a built-in one; a ``.py``, ``.qpy`` or ``.qasm`` file; or a
            model file or run folder, for its filter.
        out: A new folder, or that of an earlier page, which is replaced. The default is in
            ``analysis/``, and is named after the circuit.
        kernel_size: The side of a window, for a circuit that is built to fit one.
        dims: The window's dimensions: 2 for images, 3 for volumes, and 1 for a dense layer.
        inputs: The range of the pixels. The default is [-1, 1], or the circuit's own.
        calibration: The device's snapshot, or its name or path.
        shots: Shots for each window, for the price.
        seed: Seeds every metric.
        max_seconds: A metric that is estimated to take longer gets fewer draws, or is skipped.
        model_code: For a model with a network or a pixel map of your own, its code.
        images: Show single windows of your own data. By default the page shows only their means.
        agreement: The share of a model's predictions that a stand-in must keep; 0.99 by default.
        progress: Show a bar on standard error.
        **settings: ``encoding``, ``ansatz``, ``layers``, ``ansatz_reps`` and ``scale`` of a
            built-in circuit, as in a job.
    """
    window = check_count("kernel_size", kernel_size) ** int(check_name("dims", str(dims), "123"))
    shots, seed = check_count("shots", shots), check_count("seed", seed, 0)
    subject = _find(circuit, window, seed, settings, model_code)
    name, built, inputs = subject.name, subject.circuit, inputs or subject.inputs
    if (kernel_size, dims) != (2, 2) and built.num_inputs != window:
        raise InputError(
            f"`kernel_size` and `dims` give a window of {window} pixels, but {name} takes "
            f"{built.num_inputs}. Leave them out."
        )
    if not subject.model and (model_code or images or agreement is not None):
        raise InputError("`model_code`, `images` and `agreement` apply only to a trained model.")
    agreement = check_agreement(AGREEMENT if agreement is None else agreement)
    folder = Path(out) if out else Path("analysis", re.sub(r"[^\w.-]+", "-", name).strip("-."))
    check_folder(folder)
    device = Device(calibration)
    if not device.snapshot:
        raise InputError("`calibration` must be a snapshot, or its name or path.")
    sampling: dict[str, Any] = {"inputs": inputs, "seed": seed, "max_seconds": max_seconds}
    with working("Metrics", progress):
        found = profile(built, **sampling)
        gradients = gradient_scaling(built, subject.build, **sampling)
    learned = None
    if subject.model:
        with working("Trained model", progress):
            learned = what_was_learned(
                subject.model, model_code=model_code, images=images, agreement=agreement, **sampling
            )
    prices: dict[str, Price] | str
    try:
        with working("Pricing", progress):
            prices = _prices(built, device.snapshot, shots, found.inputs)
    except InputError as error:
        prices = str(error)
    facts = CircuitFacts(
        name, found, device.snapshot.name, depth(built, device), shots, prices, gradients, learned
    )
    return Analysis(**vars(facts), page=circuit_page(facts).write(folder, progress))


def _find(
    source: Circuit | str | Path,
    window: int,
    seed: int,
    settings: dict[str, Any],
    code: str | Path | None,
) -> _Subject:
    spec = str(source) if isinstance(source, str | Path) else None
    # A bare word that is no file or folder can only be meant as a built-in circuit.
    if spec is not None and re.fullmatch(r"\w*", spec) and not os.path.exists(spec):
        if spec in ENCODINGS:
            raise InputError(
                f"{spec!r} is an encoding, not a circuit. Give {assignment('encoding', spec)}."
            )
        check_name("circuit", spec, CIRCUITS)
    read = CIRCUITS[spec].reads if spec in CIRCUITS else set()
    if unused := sorted(settings.keys() - (read - {"classes"})):
        raise InputError(f"`{unused[0]}` is not a setting of {spec or 'a circuit of your own'}.")
    if spec is None:
        circuit = as_filter(source)
        return _Subject(re.sub(r"^circuit-\d+$", "circuit", circuit.circuit.name), circuit)
    if source_file(spec):
        build = partial(load_circuit, spec, needs_inputs=False)
        return _Subject(Path(spec).name, build(window), PIXELS, build)
    if spec not in CIRCUITS:
        return _trained(spec, code)
    job = _job(spec, seed=seed, **settings)
    name = f"{spec} on {window} pixels"
    if settings:
        name += ", " + label({key: getattr(job, key) for key in sorted(settings)}, None, [])
    return _Subject(
        name, job.make_circuit(window), PIXEL_RANGES[job.normalisation], job.make_circuit
    )


def _job(circuit: str, **settings: Any) -> Job:
    model = {"pooling": "melanoma", "qcnn": "qcnn"}.get(circuit, "qccnn")  # It sets defaults.
    return load_job(None, model=model, circuit=circuit, **settings)


def _trained(model: str, code: str | Path | None) -> _Subject:
    """A model's filter. Its run's settings give its relatives, unless that would run a file."""
    circuit = load_filter(model, model_code=code)
    subject = _Subject(Path(model).resolve().name, circuit, model=model)
    if not (record := find_run(model)):
        return subject
    settings = record.settings
    subject = subject._replace(inputs=PIXEL_RANGES[settings["normalisation"]])
    if settings["circuit"] not in CIRCUITS:
        return subject
    keys = (CIRCUITS[settings["circuit"]].reads - {"classes"}) | {"entangled"}
    own = {key: settings[key] for key in keys if settings.get(key) is not None}
    if any(source_file(str(value)) for value in own.values()):
        return subject
    job = _job(settings["circuit"], **own)
    return subject._replace(build=partial(job.make_circuit, classes=len(record.task.classes)))


def _prices(
    circuit: FilterCircuit, snapshot: Snapshot, shots: int, inputs: tuple[float, float]
) -> dict[str, Price]:
    """What the scheduler would ask for some typical work."""
    rng, few, many = np.random.default_rng(0), _IMAGE, _IMAGE * _IMAGES
    if not circuit.num_inputs:
        raise InputError("A circuit without inputs is not a filter.")
    if 2 * many * len(circuit.angles) > _MOST_ANGLES:
        raise InputError("The circuit has too many gates to price here. A run's dry run does it.")

    def quote(count: int, *, gradient: bool = False, grid: bool = False) -> Price:
        name = fake_name(snapshot.device)
        backend, priced = DeviceBackend(
            name, shots=shots, calibration=snapshot, grid=grid
        ).quoting()
        with torch.random.fork_rng(devices=[]):
            layer = QuantumLinear(
                circuit.num_inputs, circuit.num_outputs, circuit=circuit, backend=backend
            )
        layer.weight.data = torch.tensor(rng.uniform(0, 2 * np.pi, layer.weight.shape))
        with torch.set_grad_enabled(gradient):
            values = layer(torch.tensor(rng.uniform(*inputs, (count, circuit.num_inputs))))
            if gradient:
                values.sum().backward()
        return priced.price

    prices = {f"One image of {few} windows": quote(few), f"{_IMAGES} such images": quote(many)}
    if circuit.num_weights:
        prices["One image, with gradients by the shift rule"] = quote(few, gradient=True)
    if (grid := find_grid(circuit)) and grid.size < many:
        prices["Any number of images, from the grid"] = quote(many, grid=True)
    return prices
