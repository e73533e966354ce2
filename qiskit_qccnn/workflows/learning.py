"""What ``qiskit-qccnn analyze`` adds for a trained model."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.analysis import Formula, Response, classical_stand_in, closed_form, response
from qiskit_qccnn.analysis.responses import outputs_for, require_layers, run
from qiskit_qccnn.analysis.stand_in import kept_share
from qiskit_qccnn.data import Dataset
from qiskit_qccnn.data.layouts.built_in import is_built_in
from qiskit_qccnn.evaluation.scores import score
from qiskit_qccnn.experiments import Classifier, Run, load_model
from qiskit_qccnn.experiments.run_data import dataset_of, find_run
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.experiments.sources import load_builder
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.models import build_network
from qiskit_qccnn.nn import QuantumLayer, QuantumLinear
from qiskit_qccnn.report.learned import MOST_CHANNELS, LeadingTerms, Learned, Replacement
from qiskit_qccnn.report.responses import Change, Extremes

_TRAINING_IMAGES, _WINDOWS, _DOTS = 1000, 2000, 500
_LEVELS, _SINGLE_WINDOWS, _FEWEST_IN_A_MEAN = 101, 5, 10
_NEEDS_DATA = "response", "strongest_windows", "stand_in"


def what_was_learned(
    path: str | Path,
    *,
    model_code: str | Path | None,
    inputs: tuple[float, float],
    images: bool,
    agreement: float,
    seed: int,
    max_seconds: float | None,
) -> Learned:
    """The facts about a saved model. Those that need its run's images may be missing."""
    try:
        model = load_model(path, model_code=model_code)
    except InputError as error:
        if model_code:
            raise
        # The filter could be read, so this is a network of the user's own.
        return Learned("", 0, skipped={"trained_model": str(error)})
    layer, skipped = require_layers(model.network)[0], {}
    try:
        formulas = closed_form(layer, max_seconds=max_seconds)
    except InputError as error:
        formulas, skipped["formula"] = [], str(error)
    channels = len(layer.weight) * layer.circuit.num_outputs
    generator = torch.Generator().manual_seed(seed)
    try:
        record, data = _run_and_data(path)
    except InputError as error:
        windows = torch.empty(1, _WINDOWS, layer.circuit.num_inputs)
        windows.uniform_(*inputs, generator=generator)
        seen = Response(windows[:, :, None], outputs_for(layer, windows)[..., None])
        source = "random windows, with pixels uniform on [{:.3g}, {:.3g}]".format(*inputs)
        skipped |= dict.fromkeys(_NEEDS_DATA, str(error))
        return Learned(source, channels, formulas, _leading(formulas, seen), skipped=skipped)
    order = torch.randperm(len(data.train.images), generator=generator)
    training = data.train.images[order[:_TRAINING_IMAGES]]
    seen = response(model.network, training)
    sample, count = seen.sample(_WINDOWS, seed), seen.outputs.shape[1]
    shows_singles = images or is_built_in(record.settings["dataset"])
    extremes = None
    if shows_singles or count >= _FEWEST_IN_A_MEAN:
        extremes = _extremes(seen, _picture_shape(model, layer), shows_singles)
    else:
        skipped["strongest_windows"] = "With so few images, they are shown only with `images=True`."
    replacement = _replacement(model, training, data, agreement, max_seconds)
    return Learned(
        f"the windows of {count:,} training images",
        channels,
        formulas,
        _leading(formulas, sample),
        _change(_initial_layer(model, record, model_code), layer, sample),
        extremes,
        replacement._replace(caveat=leak_caveat([record])),
        skipped,
    )


def _run_and_data(path: str | Path) -> tuple[Run, Dataset]:
    if not (record := find_run(path)):
        raise InputError("That takes the run's folder, which says what it was trained on.")
    return record, dataset_of(record)


def _leading(formulas: list[Formula], sample: Response) -> list[LeadingTerms]:
    return [
        LeadingTerms(*formula.largest(sample.windows_of(channel)[:, 0]))
        for channel, formula in enumerate(formulas[:MOST_CHANNELS])
    ]


def _initial_layer(model: Classifier, record: Run, code: str | Path | None) -> QuantumLayer:
    """The first quantum layer as training found it, which follows from the run's seed."""
    builder = load_builder(code) if code and model.architecture.model == "custom" else None
    with seeded(None, record.settings["seed"]):
        network = build_network(model.architecture, model.circuit, builder=builder)
    return require_layers(network)[0]


def _change(initial: QuantumLayer, trained: QuantumLayer, sample: Response) -> Change:
    windows, channels = sample.windows[:, :, 0], range(min(len(sample.outputs), MOST_CHANNELS))
    levels = torch.linspace(windows.min(), windows.max(), _LEVELS)
    flat = levels[None, :, None].expand(1, -1, windows.shape[2])
    before, after = (outputs_for(layer, flat)[channels].numpy() for layer in (initial, trained))
    earlier, later = outputs_for(initial, windows).numpy(), sample.outputs[..., 0].numpy()
    means = torch.stack([sample.windows_of(channel)[:_DOTS, 0].mean(1) for channel in channels])
    correlations = [_correlation(earlier[channel], later[channel]) for channel in channels]
    dots = later[channels, :_DOTS]
    return Change(levels.numpy(), before, after, means.numpy(), dots, correlations)


def _correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    if min(first.std(), second.std()) < 1e-6:  # all that varies is rounding
        return None
    return float(np.corrcoef(first, second)[0, 1])


def _picture_shape(model: Classifier, layer: QuantumLayer) -> tuple[int, int]:
    """The rows and columns of each slice of a window."""
    pixels, image = layer.circuit.num_inputs, model.architecture.input_shape
    if not isinstance(layer, QuantumLinear):
        sides = [1, *getattr(layer, "kernel_size", [])]
        return sides[-2], sides[-1]
    return (image[-2], image[-1]) if pixels == math.prod(image) else (1, pixels)


def _extremes(seen: Response, shape: tuple[int, int], shows_singles: bool) -> Extremes:
    images = seen.outputs.shape[1]
    averaged = min(images, max(_FEWEST_IN_A_MEAN, images // 20))

    def pictures(channel: int, lowest: bool) -> Tensor:
        windows = seen.strongest(channel, averaged, lowest=lowest)
        singles = windows[: _SINGLE_WINDOWS if shows_singles else 0]
        slices = torch.cat([windows.mean(0, keepdim=True), singles]).unflatten(1, (-1, *shape))
        return slices.transpose(1, 2).flatten(2)  # the slices lie side by side

    channels = range(min(len(seen.outputs), MOST_CHANNELS))
    both = [torch.stack([pictures(each, True), pictures(each, False)]) for each in channels]
    return Extremes(torch.stack(both).numpy(), averaged)


def _replacement(
    model: Classifier, training: Tensor, data: Dataset, agreement: float, max_seconds: float | None
) -> Replacement:
    multilabel = model.task.multilabel
    found = classical_stand_in(
        model.network,
        training,
        data.val.images,
        agreement=agreement,
        multilabel=multilabel,
        max_seconds=max_seconds,
    )
    layers = require_layers(model.network)
    size = sum(weights.numel() for layer in layers for weights in layer.parameters())
    if found.network is None:
        return Replacement(found, size)
    quantum, classical = (run(each, data.test.images) for each in (model.network, found.network))
    first, second = (
        score(logits, data.test.labels, data.task, data.origins["test"])
        for logits in (quantum, classical)
    )
    return Replacement(found, size, kept_share(quantum, classical, multilabel), (first, second))
