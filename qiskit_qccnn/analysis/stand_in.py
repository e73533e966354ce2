"""The smallest classical function that can take a trained quantum layer's place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import counted
from qiskit_qccnn.analysis.closed_forms import closed_form
from qiskit_qccnn.analysis.formulas import Formula
from qiskit_qccnn.analysis.polynomials import MAX_TERMS, PolynomialFits, Polynomials
from qiskit_qccnn.analysis.responses import Response, require_layers, response, run
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.windowed import Windowed, with_replaced

AGREEMENT = 0.99
CONSTANT = "a constant"

_TERMS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MAX_TERMS
_WINDOWS = 1000
_MOST_TERM_VALUES = 2**30
"""An exact formula is tried unless its terms times the training windows are more than this."""


class Trial(NamedTuple):
    """A classical function that was tried in place of the quantum layers.

    Attributes:
        name: What kind of function it is.
        size: Its number of coefficients, over all channels. A fitted phase counts as one.
        validation: The share of the validation images whose prediction it keeps.
        training: Likewise for the training images, which are tried only if those pass.
    """

    name: str
    size: int
    validation: float
    training: float | None


@dataclass(frozen=True)
class StandIn:
    """The result of ``classical_stand_in``.

    Attributes:
        trials: What was tried, from the smallest up.
        network: A copy of the network with the last of those in place of its quantum layers, or
            ``None`` if none kept enough predictions. It holds no circuit.
        agreement: The share of predictions that had to be kept.
    """

    trials: list[Trial]
    network: nn.Module | None
    agreement: float

    @property
    def chosen(self) -> Trial | None:
        """The trial that ``network`` is, if there is one."""
        return None if self.network is None else self.trials[-1]


class Formulas(nn.Module):
    """A formula for each channel, from windows ``(groups, pixels, W)`` to ``(channels, W)``."""

    def __init__(self, formulas: list[Formula]) -> None:
        super().__init__()
        self.formulas = formulas

    @property
    def size(self) -> int:
        """How many coefficients, constants and different phases they have."""
        numbers = sum(len(formula) + bool(formula.constant) for formula in self.formulas)
        return numbers + len(set().union(*(formula.shifted_angles for formula in self.formulas)))

    def forward(self, windows: Tensor) -> Tensor:
        groups, each = windows.mT.numpy(force=True), len(self.formulas) // len(windows)
        values = [formula(groups[k // each]) for k, formula in enumerate(self.formulas)]
        return windows.new_tensor(np.array(values))


_Candidate = tuple[str, Sequence[Polynomials | Formulas]]
"""A kind of function in words, and one such function for each quantum layer."""


def classical_stand_in(
    network: nn.Module,
    training: Tensor,
    validation: Tensor,
    *,
    agreement: float = AGREEMENT,
    multilabel: bool = False,
    max_seconds: float | None = 10,
) -> StandIn:
    """The smallest function that keeps a network's predictions in place of its quantum layers.

    The candidates are a constant, an ordinary linear layer, polynomials of more and more terms, and
    more and more of the ``closed_form``. They are fitted to a layer's outputs on the training
    images, and tried from the smallest up. All other layers stay as they are, and no label is used.

    Args:
        network: From images to logits.
        training: The images to fit on, as the network takes them.
        validation: Other images, which decide. Do not give the test images.
        agreement: The share of predictions to keep, among both kinds of image.
        multilabel: Whether each logit is a label of its own. An image's prediction is kept if all
            of its labels are.
        max_seconds: A closed form that is estimated to take longer is not among the candidates.
    """
    check_agreement(agreement)
    layers = require_layers(network)
    seen = {layer: response(network, training, layer) for layer in layers}
    candidates = [*_polynomials(seen), *_formulas(seen, max_seconds)]
    on_training, on_validation = run(network, training), run(network, validation)
    trials: list[Trial] = []
    for name, functions in sorted(candidates, key=lambda pair: _size(pair[1])):
        pairs = zip(layers, functions, strict=True)
        replacements = {layer: Windowed(layer, own.to(layer.weight.device)) for layer, own in pairs}
        classical = with_replaced(network, replacements)
        trial = Trial(
            name,
            _size(functions),
            kept_share(on_validation, run(classical, validation), multilabel),
            None,
        )
        if trial.validation >= agreement:
            kept = kept_share(on_training, run(classical, training), multilabel)
            trial = trial._replace(training=kept)
            if kept >= agreement:
                return StandIn([*trials, trial], classical, agreement)
        trials.append(trial)
    return StandIn(trials, None, agreement)


def check_agreement(agreement: float) -> float:
    """Refuse what is not a share."""
    if not 0 < agreement <= 1:
        raise InputError(f"`agreement` must be above 0 and at most 1, got {agreement}.")
    return agreement


def kept_share(logits: Tensor, others: Tensor, multilabel: bool) -> float:
    """The share of images for which two sets of logits give the same prediction."""
    if logits.dim() != 2:
        raise InputError(
            f"The network must give logits (images, classes), got {tuple(logits.shape)}."
        )
    if multilabel or logits.shape[1] == 1:
        same = ((logits > 0) == (others > 0)).all(1)
    else:
        same = logits.argmax(1) == others.argmax(1)
    return float((same & torch.isfinite(others).all(1)).double().mean())


def _polynomials(seen: dict[QuantumLayer, Response]) -> Iterator[_Candidate]:
    fits = [PolynomialFits(own, layer.circuit.pixel_map) for layer, own in seen.items()]
    functions = [fit.sparse(0) for fit in fits]
    yield CONSTANT, functions
    yield "an ordinary linear layer", [fit.linear() for fit in fits]
    for terms in _TERMS:
        smaller, functions = functions, [fit.sparse(terms) for fit in fits]
        if _size(functions) > _size(smaller):
            degree = max(function.degree for function in functions)
            yield f"polynomials of degree {degree}, {counted(terms, 'term')} a channel", functions


def _formulas(
    seen: dict[QuantumLayer, Response], max_seconds: float | None
) -> Iterator[_Candidate]:
    try:
        exact = [closed_form(layer, max_seconds=max_seconds) for layer in seen]
    except InputError:  # There is none.
        return
    longest = max(len(formula) for own in exact for formula in own)
    counts = [terms for terms in _TERMS if terms < longest]
    shortened = [_shortened(*pair, counts) for pair in zip(exact, seen.values(), strict=True)]
    for terms, *functions in zip(counts, *shortened, strict=True):
        yield f"the formula cut to {counted(terms, 'term')} a channel", functions
    terms = sum(len(formula) for own in exact for formula in own)
    if terms * max(own.outputs[0].numel() for own in seen.values()) <= _MOST_TERM_VALUES:
        yield "the exact formula", [Formulas(own) for own in exact]


def _shortened(exact: list[Formula], seen: Response, counts: list[int]) -> list[Formulas]:
    """For each count, that many of the largest terms of a layer's formulas."""
    sample, by_channel = seen.sample(_WINDOWS), []
    for channel, formula in enumerate(exact):
        windows = sample.windows_of(channel)[:, 0].numpy()
        largest, _ = formula.largest(windows, MAX_TERMS)
        mean, places = largest(windows).mean(), list(range(len(largest)))
        by_channel.append(
            [largest.only(places[:count]).with_mean(mean, windows) for count in counts]
        )
    return [Formulas(list(own)) for own in zip(*by_channel, strict=True)]


def _size(functions: Sequence[Polynomials | Formulas]) -> int:
    return sum(function.size for function in functions)
