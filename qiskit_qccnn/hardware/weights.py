"""Keeps a run's weights in the journal, so that a repeat asks for the rows that were sent.

Training again would not do: rounding depends on the threads and the machine, and epochs magnify it.
"""

import json
from contextlib import AbstractContextManager

import safetensors.torch
import torch
from torch import Tensor

from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.payment import Checkpoint, WeightStore


def run_name(key: str) -> str:
    """The name of a run's jobs in the journal, unless the user gives one."""
    return key[:16]


class SentWeights(WeightStore):
    """The weights of the run with this key, in its dispatcher's journal.

    The dispatcher's next jobs are taken to follow from these weights. Their tags say so, since the
    folds of a run, or runs of one ``run_name``, have other weights but are filed under one name.
    """

    def __init__(self, dispatcher: Dispatcher, key: str) -> None:
        self._dispatcher, self._journal, self._key = dispatcher, dispatcher.tracker.journal, key
        self._keeping = True
        self._tag_prefix = f"qccnn-{key[:8]}-"
        dispatcher.tag_prefix, dispatcher.must_reach = self._tag_prefix, None

    def lock(self) -> AbstractContextManager:
        return self._journal.file.lock(f".{run_name(self._key)}")

    def load(self) -> Checkpoint | None:
        content = self._journal.weights(self._key)
        if content is None:
            return None
        tensors = safetensors.torch.load(content)
        fields = json.loads(tensors.pop("fields").numpy().tobytes())
        latest = self._latest_job()
        if latest != fields["latest_job"]:
            self._dispatcher.must_reach = latest
        return tensors, fields

    def expect_retraining(self) -> None:
        """Format 1 kept no weights, so its runs train again, and must reach the same rows."""
        latest = self._latest_job()
        if latest and not self._dispatcher.spending.resubmit:
            self._dispatcher.must_reach, self._keeping = latest, False

    def save(self, checkpoint: Checkpoint) -> None:
        tensors, fields = checkpoint
        text = json.dumps(fields | {"latest_job": self._latest_job()})
        packed = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        self._keep(self._key, tensors | {"fields": packed})

    def pin(self, step: str, state: dict[str, Tensor]) -> None:
        content = self._journal.weights(f"{self._key}/{step}")
        if content is None:
            self._keep(f"{self._key}/{step}", state)
            return
        for name, tensor in safetensors.torch.load(content).items():
            state[name].data.copy_(tensor)

    def _keep(self, name: str, tensors: dict[str, Tensor]) -> None:
        if self._keeping:
            own = {key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()}
            self._journal.keep_weights(name, safetensors.torch.save(own))

    def _latest_job(self) -> str | None:
        for entry in reversed(self._journal.entries()):
            # The tags in a journal of format 1 say nothing of the weights.
            is_own = entry.tag.startswith(self._tag_prefix) or entry.run == run_name(self._key)
            if is_own and entry.state != "refused":
                return entry.tag
        return None
