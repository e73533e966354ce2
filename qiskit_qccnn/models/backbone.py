"""A pretrained image network from timm, which turns an image into one row of features."""

from pathlib import Path
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn

from qiskit_qccnn._checks import InputError, did_you_mean

_SMALLEST_SIDE = 32
"""Most backbones halve an image five times."""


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
        self.body = self._create(pretrained=False)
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
        source = {"file": str(file)} if file else None
        try:
            pretrained = self._create(pretrained=True, pretrained_cfg_overlay=source)
        except Exception as error:  # The hub's client and each file format have their own types.
            reason = str(error).partition("\n")[0].rstrip(".:")
            if file:
                raise InputError(f"{file} holds no weights of {self.name}: {reason}.") from None
            raise InputError(
                f"The weights of {self.name} could not be fetched: {reason}. Download them on "
                f"another machine, and give the file as `backbone_weights`."
            ) from None
        self.body.load_state_dict(pretrained.state_dict())

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.fine_tune)

    def forward(self, input: Tensor) -> Tensor:
        if self._size:
            input = nn.functional.interpolate(input, self._size, mode="bilinear")
        return self.body((input - self.mean) / self.deviation)

    def _create(self, **options: Any) -> Any:
        return _timm().create_model(self.name, num_classes=0, in_chans=self._channels, **options)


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
