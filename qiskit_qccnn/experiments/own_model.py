"""Checks that a network of the user's own is what its job says, so that its record is true."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits import FilterCircuit, reuploading_circuit
from qiskit_qccnn.circuits.filter import spelling
from qiskit_qccnn.experiments.job import Job, load_job
from qiskit_qccnn.nn.placement import placed, quantum_layers

_REMEDY = "Make its quantum layer with architecture.convolution(channels, circuit, backend)."


def check_network(job: Job, network: nn.Module, images: Tensor, outputs: int) -> None:
    """Refuse a network that does not turn ``images`` into logits, or is no twin but should be."""
    if job.classical and quantum_layers(network):
        raise InputError(f"The model {job.model} has no classical twin. {_REMEDY}")
    wanted = f"images {tuple(images.shape)} into logits {(len(images), outputs)}"
    try:
        with placed(network, "torch"), torch.no_grad():
            shape = tuple(network.eval()(images).shape)
    except Exception as error:  # a user's code can raise anything
        found = f"{type(error).__name__}: {error}"
        raise InputError(f"The model {job.model} must turn {wanted}, but raised {found}") from error
    if shape != (len(images), outputs):
        raise InputError(f"The model {job.model} must turn {wanted}, but gave {shape}.")


def filter_in_use(
    job: Job,
    circuit: FilterCircuit,
    network: nn.Module,
    build: Callable[[FilterCircuit], nn.Module],
) -> FilterCircuit:
    """The job's ``circuit``, or the network's own if it takes no notice of the one it is given.

    Raises:
        InputError: If it takes no notice of a circuit that the job asks for.
    """
    used = [layer.circuit for layer in quantum_layers(network)]
    if not used or circuit in used or _follows(build, circuit, used):
        return circuit
    if spelling(circuit) != spelling(load_job().make_circuit(circuit.num_inputs)):
        raise InputError(f"The model {job.model} does not use the job's circuit. {_REMEDY}")
    return used[0]


def _follows(
    build: Callable[[FilterCircuit], nn.Module], circuit: FilterCircuit, used: list[FilterCircuit]
) -> bool:
    """Whether the network's filters change with its circuit, as those derived from it do."""
    other = reuploading_circuit(circuit.num_inputs, encoding="ry", scale=0.1234)
    with suppress(ValueError):
        found = [layer.circuit for layer in quantum_layers(build(other))]
        return list(map(spelling, found)) != list(map(spelling, used))
    return True
