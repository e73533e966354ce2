"""A model's logits on any back end."""

from functools import partial

from qiskit.primitives import BaseEstimatorV2
from torch import Tensor

from qiskit_qccnn._progress import working
from qiskit_qccnn.evaluation.scores import decisions
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.nn import Backend
from qiskit_qccnn.nn.placement import placed, ready_to_pay


def classify(
    model: Classifier, images: Tensor, backend: Backend, progress: bool = False
) -> tuple[Tensor, DeviceReport | None]:
    """The logits of a model that was built on ``backend.local()``, and any record of them."""

    def logits(on: BaseEstimatorV2 | None) -> Tensor:
        # A device logs its jobs and may ask a question, which a clock would write over.
        with placed(model.network, on), working("Classifying", progress and on is None):
            return model.logits(images)

    with ready_to_pay(model.network, backend):
        return backend.classify(logits, partial(decisions, task=model.task))
