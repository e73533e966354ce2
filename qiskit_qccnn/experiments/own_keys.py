"""Finds the keys that a network of the user's own ignores, by building it without each."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from qiskit_qccnn.experiments.training import seeded
from qiskit_qccnn.models import Architecture

_OPTIONAL_KEYS = "filters", "stride", "width", "activation"


def ignored_keys(
    architecture: Architecture, build: Callable[[Architecture], nn.Module], images: Tensor
) -> list[str]:
    """The keys that were changed from their defaults, and change neither the model nor its twin."""

    def behaviour(**changes: object) -> object:
        try:
            with seeded(None, 0), torch.no_grad():
                network = build(architecture.model_copy(update=changes)).eval()
                return repr(network), network(images).tolist()
        except Exception as error:  # A user's code can raise anything, and that too is behaviour.
            return repr(error)

    ignored = []
    for key in _OPTIONAL_KEYS:
        default = Architecture.model_fields[key].default
        if getattr(architecture, key) != default and all(
            behaviour(classical=classical) == behaviour(classical=classical, **{key: default})
            for classical in (False, True)
        ):
            ignored.append(key)
    return ignored
