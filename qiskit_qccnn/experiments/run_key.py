"""The key of a run: a hash of all that determines its result, wherever its files are."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qiskit_qccnn.circuits.filter import pause_spelling, spelling
from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.experiments.run_key_1 import key_of_version_1
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.experiments.unread import FILTER_KEYS, unread_keys
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.names import is_device

VERSION = 2

_UNKEYED_SETTINGS = (
    (DataSettings.model_fields.keys() - {"normalisation"}) | FILTER_KEYS | {"calibration", "device"}
)
"""The key has the data, the filter and the snapshot themselves, in place of the settings that name
them. Torch's device changes only the rounding."""

_UNKEYED_PREPROCESSING = {"centre", "spread", "reader", "trained_on"}
"""The rounding of the fitted normalisation depends on the machine. How the pixels were read does
not matter, since the data's digest has the pixels themselves."""


class RunKey(NamedTuple):
    """A run's key, and the one that version 1 gave it, unless it uses later settings."""

    current: str
    earlier: str | None

    def stored_as(self, is_stored: Callable[[str], bool]) -> str:
        """The key by which a sweep or a journal knows this run. Stored work is never renamed."""
        if self.earlier and is_stored(self.earlier) and not is_stored(self.current):
            return self.earlier
        return self.current


def run_key(setup: Setup, snapshot: Snapshot | None) -> RunKey:
    """The key of a run whose noise is that of ``snapshot``."""
    identity = describe_run(setup, snapshot)
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
    earlier = key_of_version_1(setup, snapshot, identity["settings"].keys())
    return RunKey(_sha256(text.encode()), earlier)


def describe_run(setup: Setup, snapshot: Snapshot | None) -> dict[str, Any]:
    """What a run's key is the hash of. A field at its default is left out, so new ones are free."""
    job, data, circuit = setup.job, setup.data, setup.circuit
    unread = unread_keys(dict(job))
    explicit: dict[str, Any] = {"mode": "json", "exclude_defaults": True}
    identity: dict[str, Any] = {
        "version": VERSION,
        "data": data.digest,
        "preprocessing": data.preprocessing.model_dump(exclude=_UNKEYED_PREPROCESSING, **explicit),
        "task": data.task.model_dump(**explicit),
        "settings": job.model_dump(exclude=_UNKEYED_SETTINGS | unread.keys(), **explicit),
    }
    if code := source_file(job.model):
        # Only the name of the function is kept from the path, since the file may move.
        identity["settings"]["model"] = job.model.rpartition(".")[2]
        identity["code"] = _sha256(code.read_bytes())
    if job.backbone_weights:
        identity["settings"]["backbone_weights"] = _sha256(Path(job.backbone_weights).read_bytes())
    if job.quantum or code:
        identity["filter"] = _describe_filter(*spelling(circuit))
        if snapshot:
            identity["snapshot"] = snapshot.model_dump(exclude={"format_version"}, **explicit)
        if snapshot or is_device(job.backend):  # Barriers and delays matter only under noise.
            identity["pauses"] = pause_spelling(circuit)
    elif "circuit" not in unread:
        # A twin has only the filter's shape, so that filters of one shape can share a twin.
        identity["filter"] = {"inputs": circuit.num_inputs, "outputs": circuit.num_outputs}
    return identity


def _describe_filter(
    gates: list[tuple], parameters: list[str], outputs: list[list] | tuple, pixel_map: object
) -> dict[str, Any]:
    measured: dict[str, Any] = {"probabilities": outputs}
    if isinstance(outputs, list):
        measured = {"observables": [[[p, factor.real] for p, factor in terms] for terms in outputs]}
    return {
        "gates": [
            [name, qubits, action.hex() if isinstance(action, bytes) else action]
            for name, qubits, action in gates
        ],
        "parameters": parameters,
        **measured,
        "pixel_map": None if pixel_map is None else repr(pixel_map),
    }


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
