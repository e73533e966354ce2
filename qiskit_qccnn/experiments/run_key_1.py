"""Version 1 of run keys, by which stored sweeps, checkpoints and journals still find their runs.

It hashed the ``repr`` of a list of records. Their fields are spelt out here in the order that they
had, so that nothing added to those records can change it.
"""

import hashlib
from collections.abc import Iterable, Set

from qiskit_qccnn.circuits.filter import pause_spelling, spelling
from qiskit_qccnn.experiments.setup import Setup
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.models import window_size
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.names import is_device

_PREPROCESSING = "size channels grey_levels window spacing proportions".split()
_PREPROCESSING_IF_SET = "separate_channels", "pixel_range"
_TASK = "classes", "multilabel", "positive"
_TRAINING = "epochs", "batch_size", "optimiser", "learning_rate", "best_by", "seed"
_ARCHITECTURE = (
    "model input_shape outputs multilabel classical trainable filters kernel_size stride "
    "activation width"
).split()
_BACKEND = "backend shots qubits mitigation gradient grid device_epochs".split()
_LIMITS = "max_gate_error", "max_readout_error"


def key_of_version_1(setup: Setup, snapshot: Snapshot | None, settings: Set[str]) -> str | None:
    """The key, or ``None`` if version 1 lacked one of the ``settings`` that this run changed."""
    if settings - {"normalisation", *_TRAINING, *_ARCHITECTURE, *_BACKEND, *_LIMITS}:
        return None
    job, data, circuit = setup.job, setup.data, setup.circuit
    steps = _values(data.preprocessing, _PREPROCESSING)
    steps |= {k: v for k, v in _values(data.preprocessing, _PREPROCESSING_IF_SET).items() if v}
    parts = [repr(data.digest), repr(steps), repr(job.normalisation)]
    parts += _spelt("Task", data.task, _TASK), repr(_values(job, _TRAINING))
    parts.append(repr(job.model == "linear"))
    if job.model != "linear":
        parts.append(_spelt("Architecture", setup.architecture, _ARCHITECTURE))
        if job.model == "qcnn":
            parts += repr(window_size(setup.architecture)), repr(setup.architecture.outputs)
        else:
            parts += repr(circuit.num_inputs), repr(circuit.num_outputs)
    if code := source_file(job.model):
        parts += repr(code.read_bytes()), repr(job.model.rpartition(".")[2])
    if job.quantum or code:
        limits = {k: getattr(job, k) if k in job.model_fields_set else None for k in _LIMITS}
        parts += map(repr, [*spelling(circuit), _values(job, _BACKEND) | limits, snapshot])
        if (snapshot or is_device(job.backend)) and (pauses := pause_spelling(circuit)):
            parts.append(repr(pauses))
    return hashlib.sha256(f"[{', '.join(parts)}]".encode()).hexdigest()


def _values(record: object, fields: Iterable[str]) -> dict[str, object]:
    return {name: getattr(record, name) for name in fields}


def _spelt(kind: str, record: object, fields: Iterable[str]) -> str:
    return f"{kind}({', '.join(f'{k}={v!r}' for k, v in _values(record, fields).items())})"
