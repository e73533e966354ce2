"""Where in an image a network found the evidence for an answer, by Grad-CAM."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.scores import decisions, loss, probabilities
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d
from qiskit_qccnn.nn.placement import placed

_CONVOLUTIONS = nn.Conv2d, nn.Conv3d, QuantumConv2d, QuantumConv3d


class Mistake(NamedTuple):
    """A wrong answer.

    Attributes:
        truth: The image's class, in words.
        answer: The model's, likewise.
        probability: The probability that the model gave its answer.
        direction: The weights on the logits that give that answer's lead over the truth.
    """

    truth: str
    answer: str
    probability: float
    direction: Tensor

    @classmethod
    def of(cls, logits: Tensor, label: Tensor, task: Task) -> Mistake:
        """What is wrong with one image's logits. Of several labels, it is the most wrong one."""
        chances = probabilities(logits[None], task)[0].tolist()
        direction = torch.zeros_like(logits)
        if not task.multilabel:
            truth, answer = int(label), int(decisions(logits[None], task))
            direction[answer], direction[truth] = 1, -1
            return cls(task.classes[truth], task.classes[answer], chances[answer], direction)
        place = int(loss(logits, label, task, "none").argmax())
        name, is_missed = task.classes[place], bool(label[place])
        direction[place] = -1 if is_missed else 1
        if is_missed:
            return cls(name, f"no {name}", 1 - chances[place], direction)
        return cls(f"no {name}", name, chances[place], direction)


def grad_cam(network: nn.Module, images: Tensor, directions: Tensor) -> Tensor:
    """Captum's Grad-CAM for each image, at the size of the network's last feature maps.

    The filters run on the exact simulator, wherever the network is, so this spends nothing.

    Args:
        network: From images to logits.
        images: A few of its inputs.
        directions: For each image, the weights on the logits whose sum is to be explained.
    """
    with warnings.catch_warnings():
        # In a notebook, the import asks for widgets to draw progress bars that are never shown.
        warnings.filterwarnings("ignore", "IProgress not found")
        from captum.attr import LayerGradCam  # It takes a second, as it brings pyplot.

    images = images.to(next(network.parameters()).device)

    def lead(inputs: Tensor) -> Tensor:
        logits = network(inputs)
        return (logits * directions.to(logits)).sum(1)

    with placed(network.eval(), "torch"):
        explainer = LayerGradCam(lead, _last_maps(network, images))
        try:
            heat = explainer.attribute(images, relu_attributions=True)
        except RuntimeError as error:  # A network of the user's own may cut its gradients off.
            raise InputError("No gradient reaches the model's last feature maps.") from error
    return heat[:, 0].detach().cpu()


def _last_maps(network: nn.Module, images: Tensor) -> nn.Module:
    """The last convolution of several places, or the norm or activation that follows it."""
    shapes: dict[nn.Module, torch.Size | None] = {}

    def note(module: nn.Module, _: object, output: object) -> None:
        shapes.pop(module, None)  # A module that is used twice takes the place of its last use.
        shapes[module] = output.shape if isinstance(output, Tensor) else None

    hooks = [module.register_forward_hook(note) for module in network.modules()]
    try:
        with torch.no_grad():
            network(images)
    finally:
        for hook in hooks:
            hook.remove()
    maps = [
        shape
        for module, shape in shapes.items()
        if isinstance(module, _CONVOLUTIONS) and shape and shape[2:].numel() > 1
    ]
    if not maps or len(maps[-1]) != images.dim() or maps[-1][0] != len(images):
        raise InputError("The model has no convolution over the whole image.")
    return [module for module, shape in shapes.items() if shape == maps[-1]][-1]
