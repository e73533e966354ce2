"""Grad-CAM for a model's worst errors, in a form that a shared page may show."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.evaluation import Answers
from qiskit_qccnn.evaluation.saliency import Mistake, grad_cam
from qiskit_qccnn.experiments import Classifier
from qiskit_qccnn.report.diagnostic_figures import Errors

FEWEST_IN_A_MEAN, _MOST_IN_A_MEAN = 10, 256

_MOST_ERRORS = 6
_COARSE = 4
"""A map of more places a side than this could show the image that a page withholds."""


def explain_errors(
    answers: Answers, source: Callable[[int], tuple[Classifier, Tensor]], stand_in: Tensor | None
) -> Errors:
    """The first run's worst errors.

    Args:
        answers: The answers.
        source: Gives the model that answered for a row, and that row's image.
        stand_in: What to show in place of each image, or ``None`` to show the images.
    """
    if not (rows := answers.worst_errors(_MOST_ERRORS)):
        raise InputError("The model made no errors.")
    mistakes = [
        Mistake.of(answers.logits[0, row], answers.labels[row], answers.task) for row in rows
    ]
    shown, maps = [], []
    for row, mistake in zip(rows, mistakes, strict=True):
        model, image = source(row)
        # The answers may be for only some of the model's labels.
        direction = torch.zeros(1, len(model.task.classes), dtype=mistake.direction.dtype)
        direction[0, list(map(model.task.classes.index, answers.task.classes))] = mistake.direction
        heat = grad_cam(model.network, image[None], direction)[None]
        if stand_in is not None:
            sides = [min(side, _COARSE) for side in heat.shape[2:]]
            heat = nn.functional.interpolate(heat, sides, mode="area")
        mode = "bilinear" if image.dim() == 3 else "trilinear"
        maps.append(nn.functional.interpolate(heat, image.shape[1:], mode=mode)[0, 0])
        shown.append(image if stand_in is None else stand_in)
    images = torch.stack(shown).numpy()
    return Errors(rows, mistakes, images, torch.stack(maps).numpy(), are_own=stand_in is None)


def mean_image(images: Tensor, rows: Tensor) -> Tensor:
    """The mean of these images, or of a few hundred of them. Too few to hide in give a blank."""
    if len(rows) < FEWEST_IN_A_MEAN:
        return torch.zeros(images.shape[1:])
    return images[rows[:: 1 + len(rows) // _MOST_IN_A_MEAN]].mean(0)
