"""A model's logits on any back end."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

from torch import Tensor, nn

from qiskit_qccnn._progress import working
from qiskit_qccnn.evaluation.scores import decisions
from qiskit_qccnn.experiments.batches import evaluation_size
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.placement import placed, ready_to_pay


def in_batches(network: nn.Module, images: Tensor) -> Sequence[Tensor]:
    """The images, in the batches that a pass without gradients takes."""
    return images.split(evaluation_size(network, images))


def placed_for(
    network: nn.Module, images: Tensor, backend: Backend | None
) -> AbstractContextManager[None]:
    """Put the network on a back end, or leave it where it is, for a pass over ``images``."""
    return placed(network, backend and backend.for_pass(network, in_batches(network, images)))


def classify(
    model: Classifier, images: Tensor, backend: Backend, progress: bool = False
) -> tuple[Tensor, DeviceReport | None]:
    """The logits of a model that was built on ``backend.local()``, and any record of them."""

    def logits(on: Backend | None) -> Tensor:
        # A device logs its jobs and may ask a question, which a clock would write over.
        clock = working("Classifying", progress and on is None)
        with placed_for(model.network, images, on), clock:
            return model.logits(images)

    with ready_to_pay(model.network, backend):
        return backend.classify(logits, partial(decisions, task=model.task))
