"""A job joined to its data: the model to train."""

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from qiskit.primitives import BaseEstimatorV2

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, reuploading_circuit
from qiskit_qccnn.data import Dataset
from qiskit_qccnn.experiments.classifier import Classifier
from qiskit_qccnn.experiments.job import TRAINING_KEYS, Job
from qiskit_qccnn.experiments.own_keys import ignored_keys
from qiskit_qccnn.experiments.own_model import check_network, filter_in_use
from qiskit_qccnn.experiments.sources import load_builder, source_file
from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.experiments.unread import refuse_unread, unread_keys
from qiskit_qccnn.models import Architecture, build_network, window_size
from qiskit_qccnn.models.backbone import Backbone
from qiskit_qccnn.models.networks import find_model
from qiskit_qccnn.nn import QuantumLayer
from qiskit_qccnn.nn.placement import quantum_layers

_GPU_FROM_SECONDS = 10
"""Starting CUDA takes seconds, so a run in which a GPU cannot save this many stays on the CPU."""

_CPU_OPERATIONS_A_SECOND = 5e10

_MOST_DEFAULT_EPOCHS = 200


@dataclass(frozen=True)
class Setup:
    """All that one run needs. ``Setup.of`` makes it."""

    job: Job
    data: Dataset
    architecture: Architecture
    circuit: FilterCircuit

    @classmethod
    def of(cls, job: Job, data: Dataset, circuit: FilterCircuit | None = None) -> Setup:
        """The job on these data, with its own filter unless ``circuit`` is given."""
        fields = job.model_dump(include=set(Architecture.model_fields))
        if source_file(job.model):
            fields["model"] = "custom"
        architecture = Architecture(
            **fields,
            input_shape=data.train.images.shape[1:],
            outputs=len(data.task.classes),
            multilabel=data.task.multilabel,
        )
        job = with_enough_epochs(job, len(data.train.labels))
        return cls(job, data, architecture, circuit or _make_circuit(job, architecture))

    @property
    def name(self) -> str:
        """The data and the model in a few words that are safe in a path."""
        job = self.job
        model = Path(job.model).stem
        if job.model == "qccnn" and job.quantum:
            model = Path(job.encoding if job.circuit == "reuploading" else job.circuit).stem
        words = [Path(job.dataset).resolve().stem[:60], model[:30]]
        if job.classical and job.random_features:
            words.append("random_features")
        elif job.classical:
            words.append("classical")
        return re.sub(r"[^\w-]+", "_", "-".join(words))

    @property
    def trainer_arguments(self) -> dict[str, Any]:
        """All that ``Trainer`` takes besides the network."""
        data, settings = self.data, self.job.model_dump(include=TRAINING_KEYS)
        return {"train": data.train, "val": data.val, "task": data.task, **settings}

    def build(self, backend: BaseEstimatorV2) -> Classifier:
        """The untrained model, on the job's torch device."""
        job, data = self.job, self.data
        builder = load_builder(job.model) if source_file(job.model) else None
        with seeded(None, job.seed):
            build = partial(build_network, self.architecture, builder=builder)
            network, circuit = build(self.circuit, backend), self.circuit
            if builder:
                check_network(job, network, data.train.images[:2], self.architecture.outputs)
                circuit = filter_in_use(job, circuit, network, build)
                rebuild = partial(build_network, circuit=self.circuit, builder=builder)
                ignored = ignored_keys(self.architecture, rebuild, data.train.images[:2])
                refuse_unread(ignored, dict.fromkeys(ignored, f"the model {job.model}"))
            if isinstance(first := network[0], Backbone):
                first.load_pretrained(job.backbone_weights)
        device = job.device
        if device == "auto":
            device = (
                "cuda" if torch.cuda.is_available() and self._gains_from_gpu(network) else "cpu"
            )
        elif device != "cpu" and int(device[5:] or 0) >= torch.cuda.device_count():
            raise InputError(f"device={device!r} is not available: torch sees no such GPU.")
        return Classifier(
            network.to(device), self.architecture, circuit, data.preprocessing, data.task
        )

    def _gains_from_gpu(self, network: torch.nn.Module) -> bool:
        if any(layer.evaluator.connector for layer in quantum_layers(network)):
            return False
        images, seconds = self.job.epochs * len(self.data.train.labels), []

        def count(layer: torch.nn.Module, _: object, output: torch.Tensor) -> None:
            if isinstance(layer, QuantumLayer):
                simulator = layer.evaluator.simulator
                if simulator and layer.trainable:
                    # A GPU has no compiled kernel, and so pays for many small calls in each step.
                    rows = self.job.batch_size * output.numel() // layer.circuit.num_outputs
                    saved = simulator.nanoseconds(rows) - simulator.call_nanoseconds(rows)
                    seconds.append(1e-9 * saved * images / self.job.batch_size)
            elif isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.Conv3d):
                operations = 6 * images * output.numel() * layer.weight[0].numel()
                seconds.append(operations / _CPU_OPERATIONS_A_SECOND)

        hooks = [layer.register_forward_hook(count) for layer in network.modules()]
        with torch.no_grad():
            network.eval()(self.data.train.images[:1])
        for hook in hooks:
            hook.remove()
        return sum(seconds) > _GPU_FROM_SECONDS


def with_enough_epochs(job: Job, images: int) -> Job:
    """The job with as many epochs as its model asks for on a training split of this size."""
    if "epochs" in job.model_fields_set or job.backbone:
        return job
    wanted = math.ceil(find_model(job.model).steps / math.ceil(images / job.batch_size))
    epochs = min(wanted, _MOST_DEFAULT_EPOCHS)
    return job.model_copy(update={"epochs": epochs}) if epochs > job.epochs else job


def _make_circuit(job: Job, architecture: Architecture) -> FilterCircuit:
    """The job's filter or, for a classical model, only as much of it as the model reads."""
    unread = unread_keys(dict(job))
    if "circuit" in unread:
        return reuploading_circuit(1, ansatz_reps=0)  # A model file always holds a circuit.
    if job.classical and not source_file(job.model):
        job = job.model_copy(update={key: Job.model_fields[key].default for key in unread})
    return job.make_circuit(window_size(architecture), architecture.outputs)
