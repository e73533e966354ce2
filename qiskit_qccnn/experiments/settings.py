"""The settings of training, and those of a whole job."""

import re
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Flag, setting
from qiskit_qccnn.circuits.settings import CircuitSettings
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.hardware.settings import DeviceSettings
from qiskit_qccnn.models.settings import ModelSettings, PretrainedSettings
from qiskit_qccnn.nn.settings import BackendSettings
from qiskit_qccnn.noise.names import is_device


class TrainingSettings(Schema, title="Training"):
    """How a network is trained. ``Trainer`` reads them."""

    epochs: PositiveInt = setting(20, "Passes over the training images.")
    batch_size: PositiveInt = setting(8, "Images in each step.")
    optimiser: Literal["adam", "adamw", "sgd"] = setting(
        "adam", "The optimiser, from `torch.optim`."
    )
    learning_rate: PositiveFloat = setting(0.001, "Its learning rate, or the schedule's peak.")
    weight_decay: NonNegativeFloat | None = setting(
        None, "Its weight decay. Without it, that is 0.01 for `adamw` and 0 for the others."
    )
    schedule: Literal["constant", "cosine", "one_cycle"] = setting(
        "constant", "How the learning rate changes from step to step."
    )
    class_weights: bool = setting(False, "Give every class the same weight in the loss.")
    augment: bool = setting(
        False, "Turn, shift, zoom, flip and relight each training image at random."
    )
    flips: bool = setting(True, "Let augmentation mirror images. Turn it off if sides matter.")
    best_by: Literal["accuracy", "auc", "loss", "last"] = setting(
        "accuracy", "The validation figure that chooses the epoch to keep."
    )
    patience: PositiveInt | None = setting(
        None, "Stop when this many epochs have passed since the best one.", Flag(metavar="N")
    )
    seed: NonNegativeInt = setting(
        0, "Seeds weights, batches, dropout and shots. Splits have their own seed.", lt=2**63
    )


class PlacementSettings(Schema, title="Where it runs"):
    """Where the epochs take place."""

    device: str = setting(
        "auto",
        "Torch's device: `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU if that could save the run "
        "over 10 s.",
    )
    device_epochs: NonNegativeInt = setting(
        0, "Train on the quantum device for the last N epochs.", Flag(metavar="N")
    )

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        if re.fullmatch(r"cuda:\d+", name):
            return name
        if is_device(name):
            raise InputError("`device` is torch's CPU or GPU. A quantum computer is a `backend`.")
        if name.lower() == "gpu":
            raise InputError("For a GPU, give `device='cuda'`.")
        return check_name("device", name, ["auto", "cpu", "cuda"])


class JobSettings(
    DataSettings,
    ModelSettings,
    PretrainedSettings,
    CircuitSettings,
    TrainingSettings,
    BackendSettings,
    PlacementSettings,
    DeviceSettings,
):
    """Every key of a job file, each at the default that it is declared with."""
