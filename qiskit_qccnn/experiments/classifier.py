"""A network together with what it needs to be used, and its file."""

import json
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from qiskit.primitives import BaseEstimatorV2
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema, atomic, check_version
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.data import Preprocessing, Task
from qiskit_qccnn.data.pixels.preprocessing import StoredPreprocessing
from qiskit_qccnn.evaluation.fingerprints import Fingerprints
from qiskit_qccnn.experiments.folders import CHECKPOINT, RECORD, refuse_several_models
from qiskit_qccnn.experiments.probe import make_probe, passes_probe
from qiskit_qccnn.experiments.sources import load_builder, read_qpy
from qiskit_qccnn.experiments.stored_filter import StoredFilter, as_format_1_ran_it, circuit_bytes
from qiskit_qccnn.experiments.training import apply, seeded
from qiskit_qccnn.models import Architecture, build_network
from qiskit_qccnn.models.networks import is_quantum
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d
from qiskit_qccnn.nn.placement import quantum_layers

FORMAT_VERSION = 2

_WHAT_A_MODEL_IS = "A model is a run's folder or its model.safetensors, and is given first."

_PROBE, _FINGERPRINTS = "probe/", "fingerprints/"
"""What the names of the tensors that are no weights start with."""


class ParameterCounts(Schema):
    """How many weights a network has, how many of them learn, and how many are in circuits."""

    total: int
    trainable: int
    quantum: int


@dataclass(frozen=True)
class Classifier:
    """A network, its circuit, the preprocessing of its inputs and the meaning of its outputs.

    ``fingerprints`` recognise the images that trained it or chose its epoch, if it has them.
    """

    network: nn.Sequential
    architecture: Architecture
    circuit: FilterCircuit
    preprocessing: Preprocessing
    task: Task
    fingerprints: Fingerprints | None = None

    def __post_init__(self) -> None:
        StoredFilter.of(self.circuit)  # refuses a filter that could not be saved after training

    def logits(self, images: Tensor) -> Tensor:
        """The outputs for images that have been through ``preprocessing``."""
        return apply(self.network, images, next(self.network.parameters()).device).cpu()

    def count_parameters(self) -> ParameterCounts:
        """The numbers of its weights. A weight that layers share counts once."""
        weights = list(self.network.parameters())
        in_circuits = {layer.weight for layer in quantum_layers(self.network)}
        return ParameterCounts(
            total=sum(each.numel() for each in weights),
            trainable=sum(each.numel() for each in weights if each.requires_grad),
            quantum=sum(each.numel() for each in in_circuits),
        )

    def feature_maps(self, images: Tensor) -> Tensor:
        """The outputs of the quantum convolution or its twin, or else of the first convolution."""
        quantum, ordinary = QuantumConv2d | QuantumConv3d, nn.Conv2d | nn.Conv3d
        layers = [getattr(self.network, "features", None), *self.network.modules()]
        layers.sort(key=lambda layer: not isinstance(layer, quantum))
        layer = next((layer for layer in layers if isinstance(layer, quantum | ordinary)), None)
        if layer is None:
            raise InputError(f"The model {self.architecture.model!r} has no feature maps.")
        place = next(k for k, part in enumerate(self.network) if layer in part.modules())
        maps = []
        with layer.register_forward_hook(
            lambda _, __, output: maps.append(output.to("cpu", copy=True))
        ):
            apply(self.network[: place + 1], images, next(self.network.parameters()).device)
        return torch.cat(maps)

    def save(self, path: str | Path) -> None:
        """Write the model file. It names no back end, account, image or patient."""
        description = _Description(
            format_version=FORMAT_VERSION,
            architecture=self.architecture,
            preprocessing=self.preprocessing,
            task=self.task,
            **dict(StoredFilter.of(self.circuit)),
        )
        probe = {}
        if self.architecture.model == "custom":
            probe = make_probe(self.network, self.architecture.input_shape)
        tensors = self.network.state_dict()
        tensors |= {_PROBE + name: tensor for name, tensor in probe.items()}
        if self.fingerprints:
            tensors |= {_FINGERPRINTS + name: t for name, t in self.fingerprints.tensors().items()}
        content = bytearray(circuit_bytes(self.circuit))
        tensors["circuit"] = torch.frombuffer(content, dtype=torch.uint8)
        save_tensors(Path(path), tensors, description.model_dump_json())


def load_model(
    path: str | Path,
    backend: str | BaseEstimatorV2 = "torch",
    *,
    model_code: str | Path | None = None,
    pixel_map_class: type | None = None,
) -> Classifier:
    """Read a model file, or the one in a run folder, and put its filter on ``backend``.

    A model file never runs code, so a network of your own needs its ``model_code`` again, as
    ``FILE.py`` or ``FILE.py:NAME``. Code that gives other logits than in training is refused.
    A pixel map of your own is taken from ``model_code`` too, unless ``pixel_map_class`` is given.
    """
    tensors, description, circuit = _read_model_file(path, pixel_map_class or model_code)
    is_own_network = description.architecture.model == "custom"
    has_own_pixel_map = description.pixel_map and description.pixel_map.own
    if is_own_network and not model_code:
        raise InputError(f"{path} is a network of your own. Give its .py file as `model_code`.")
    if model_code and not is_own_network and not has_own_pixel_map:
        raise InputError(f"{path} takes no `model_code`.")
    probe, prints = _take(tensors, _PROBE), _take(tensors, _FINGERPRINTS)
    builder = load_builder(model_code) if model_code and is_own_network else None
    with seeded(None, 0):  # the initial weights are thrown away, and so should draw nothing
        network = build_network(description.architecture, circuit, backend, builder)
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        fault = f"was not trained with {model_code}" if builder else "is damaged"
        raise InputError(f"{path} {fault}: its weights do not fit the network.") from None
    if probe and not passes_probe(network, description.architecture.input_shape, probe):
        raise InputError(
            f"{path} was not trained with {model_code} as it is now: the network gives other "
            f"logits than it did then. Use the code as it was. If it is unchanged, it draws random "
            f"values that are not in its state_dict(); keep those with register_buffer()."
        )
    return Classifier(
        network.eval(),
        description.architecture,
        circuit,
        description.preprocessing,
        description.task,
        Fingerprints.from_tensors(prints, description.preprocessing.size) if prints else None,
    )


def load_filter(path: str | Path, *, model_code: str | Path | None = None) -> FilterCircuit:
    """The filter in a model file or a run folder, without the network around it."""
    _, description, circuit = _read_model_file(path, model_code)
    if not is_quantum(description.architecture.model, description.architecture.classical):
        raise InputError(f"{path} is a classical model, and has no filter.")
    return circuit


def save_tensors(path: Path, tensors: dict[str, Tensor], description: str) -> None:
    """Write tensors, and a description in JSON, as one safetensors file."""
    content = safetensors.torch.save(
        {name: t.contiguous().clone() for name, t in tensors.items()}, {"qiskit_qccnn": description}
    )
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def load_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict]:
    """What ``save_tensors`` wrote."""
    if not path.is_file():
        raise FileNotFoundError(f"The {kind} {path} does not exist.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            fields = dict(json.loads((file.metadata() or {}).get("qiskit_qccnn", "{}")))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind}: {error}.") from None
    check_version(path, kind, fields.get("format_version"), version)
    return tensors, fields


class _Description(StoredFilter):
    format_version: int
    architecture: Architecture
    preprocessing: StoredPreprocessing
    task: Task


def _take(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Remove the tensors whose names start so, and return them by the rest of their names."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}


def _model_file_in(folder: Path) -> Path:
    path = folder / "model.safetensors"
    if path.exists():
        return path
    if not any((folder / name).exists() for name in (CHECKPOINT, RECORD)):
        raise FileNotFoundError(f"{folder} is not a run folder. {_WHAT_A_MODEL_IS}")
    raise FileNotFoundError(
        f"{path} does not exist. A run writes it when it finishes, and the command that "
        f"began an unfinished run continues it."
    )


def _is_safetensors(path: Path) -> bool:
    """Such a file begins with the length of its header in eight bytes, and then with JSON."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _read_model_file(
    path: str | Path, code: str | Path | type | None
) -> tuple[dict[str, Tensor], _Description, FilterCircuit]:
    refuse_several_models(path := Path(path))
    if path.is_dir():
        path = _model_file_in(path)
    elif path.is_file() and not _is_safetensors(path):
        raise InputError(f"{path} is damaged, or is not a model file. {_WHAT_A_MODEL_IS}")
    tensors, fields = load_tensors(path, "model file", FORMAT_VERSION)
    description = _Description.checked(fields, f"{path} is not a valid model file.")
    written = read_qpy(tensors.pop("circuit", torch.zeros(0)).numpy().tobytes(), path)
    if description.format_version == 1:
        written = as_format_1_ran_it(written)
    return tensors, description, description.build(written, code)
