"""A pretrained image network from timm, which turns an image into one row of features."""

import hashlib
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, did_you_mean

_SMALLEST_SIDE = 32
"""Most backbones halve an image five times."""

_MOST_SHARED_VALUES = 2**26
"""A process keeps about this many features for its later runs, which take 256 MiB."""


class Backbone(nn.Module):
    """Takes pixels from 0 to 1. It starts with random weights, so making it needs no network.

    Args:
        name: A model in timm's own list. A model file holds this name, so a name that would make
            timm read a repository or a folder is refused.
        input_shape: The channels and the size of an image.
        fine_tune: Whether it learns. If not, it stays in evaluation mode, so that batch
            normalisation keeps its statistics too.

    Attributes:
        out_features: The length of the row.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, input_shape: tuple[int, ...], fine_tune: bool) -> None:
        super().__init__()
        self.name, self.fine_tune = name.removeprefix("timm/"), fine_tune
        self._channels, *sides = input_shape
        _check_name(self.name)
        self.body = _create(self.name, self._channels, pretrained=False)
        self._pretrained: _Pretrained | None = None
        self._shared: dict[Hashable, Tensor] | None = None
        config = self.body.pretrained_cfg
        self.out_features: int = self.body.head_hidden_size
        self._size = None
        if config.get("fixed_input_size") or min(sides) < _SMALLEST_SIDE:
            self._size = tuple(config["input_size"][1:])
        for buffer, key in ("mean", "mean"), ("deviation", "std"):
            values = torch.tensor(config[key]).view(-1, 1, 1)
            if len(values) != self._channels:
                values = values.mean(0, keepdim=True)
            self.register_buffer(buffer, values)
        self.requires_grad_(fine_tune).train()

    def load_pretrained(self, file: str | Path | None = None) -> None:
        """Take the published weights, from timm's hub or its cache, or else those in ``file``."""
        if file and not Path(file).is_file():
            raise FileNotFoundError(f"The backbone's weights {file} do not exist.")
        changed = Path(file).stat().st_mtime_ns if file else None
        path = Path(file).absolute() if file else None
        try:
            self._pretrained = _pretrained(self.name, self._channels, path, changed)
        except Exception as error:  # The hub's client and each file format have their own types.
            if file:
                raise InputError(
                    f"{file} holds no weights of {self.name}, or has other layers. Give that "
                    f"model's own file, as timm publishes it."
                ) from None
            reason = str(error).partition("\n")[0].rstrip(".:")
            raise InputError(
                f"The weights of {self.name} could not be fetched: {reason}. Download them on "
                f"another machine, and give the file as `backbone_weights`."
            ) from None
        weights = self._pretrained.weights  # They may include a head's.
        self.body.load_state_dict({key: weights[key] for key in self.body.state_dict()})

    def share_features(self) -> None:
        """Let the runs in this process that freeze these weights evaluate each batch only once.

        The weights must not be changed afterwards.
        """
        if self._pretrained and not self.fine_tune:
            self._shared = self._pretrained.features

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.fine_tune)

    def forward(self, input: Tensor) -> Tensor:
        # With gradients on, this is a training batch, which augmentation never repeats.
        if self._shared is None or torch.is_grad_enabled():
            return self._features(input)
        # Whole batches are the keys, since an image's rounding may depend on its batch.
        pixels = hashlib.sha1(input.cpu().contiguous().numpy(), usedforsecurity=False).digest()
        key = pixels, input.shape, input.device
        if key in self._shared:
            return self._shared[key].clone()
        features = self._features(input)
        if sum(map(Tensor.numel, self._shared.values())) < _MOST_SHARED_VALUES:
            self._shared[key] = features.clone()
        return features

    def _features(self, input: Tensor) -> Tensor:
        if self._size:
            input = nn.functional.interpolate(input, self._size, mode="bilinear")
        return self.body((input - self.mean) / self.deviation)


class _Pretrained(NamedTuple):
    """A backbone's weights, and the features that they have given for each batch of images."""

    weights: dict[str, Tensor]
    features: dict[Hashable, Tensor]


@lru_cache(maxsize=1)
def _pretrained(name: str, channels: int, file: Path | None, changed: int | None) -> _Pretrained:
    """The last weights are kept, so that a sweep's runs do not each ask the hub for them.

    ``changed`` is the file's time of change, and only tells a new file from an earlier one.
    """
    # A layer that timm cannot adapt to these channels stays random, and must be alike in all runs.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if file:
            network = _from_file(name, channels, str(file))
        else:
            network = _create(name, channels, pretrained=True)
    return _Pretrained(network.state_dict(), {})


def _from_file(name: str, channels: int, file: str) -> nn.Module:
    """The network with all of a file's weights, but perhaps for its head's, and no others.

    Where timm itself drops a head, it overlooks missing and spare layers too. Another network's
    file would then leave the backbone partly random.
    """
    timm = _timm()
    try:
        return timm.create_model(
            name, in_chans=channels, pretrained=True, pretrained_cfg_overlay={"file": file}
        )
    except Exception:  # The file may have a head for other classes, or none.
        heads = timm.get_pretrained_cfg(name).classifier or ()
    prefixes = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    weights = timm.models.load_state_dict(file)
    weights = {key: value for key, value in weights.items() if not key.startswith(prefixes)}
    headless = {"state_dict": weights, "num_classes": 0, "label_offset": 0}
    return _create(name, channels, pretrained=True, pretrained_cfg_overlay=headless)


def _create(name: str, channels: int, **options: Any) -> Any:
    return _timm().create_model(name, num_classes=0, in_chans=channels, **options)


def _check_name(name: str) -> None:
    timm = _timm()
    known = [*timm.list_models(), *timm.list_pretrained()]
    if name not in known:
        raise InputError(
            f"Unknown backbone {name!r}.{did_you_mean(name, known)} timm.list_pretrained() gives "
            f"the names."
        )


def _timm() -> ModuleType:
    try:
        import timm
    except ModuleNotFoundError:
        raise InputError("A backbone needs timm. Install it with: pip install timm") from None
    return timm
