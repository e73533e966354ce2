"""The settings that say which network a job trains."""

from typing import Literal

from pydantic import PositiveInt

from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Flag, setting


class ModelSettings(Schema, title="Model"):
    """A network, whatever its data and its circuit."""

    model: str = setting(
        "qccnn",
        "One of `hybrid`, `qccnn`, `matic3d`, `kulkarni`, `melanoma`, `qcnn`, `linear`, or a .py "
        "file.",
    )
    classical: bool = setting(
        False,
        "Use its classical twin, which has an ordinary layer in place of the quantum one.",
        Flag("--classical/--quantum"),
    )
    random_features: bool = setting(
        False, "Use the twin whose layer gives fixed random Fourier features of each window."
    )
    trainable: bool = setting(
        True, "Train that layer, or keep its random weights.", Flag("--trainable/--frozen")
    )
    filters: int = setting(1, "Filters for each channel that reaches it.", ge=1, le=1024)
    kernel_size: PositiveInt = setting(2, "The side of a window.")
    stride: PositiveInt = setting(2, "The step between windows.")
    activation: Literal["relu", "tanh"] = setting(
        "relu", "What follows the ordinary layer in the twins of `hybrid` and `kulkarni`."
    )
    width: float = setting(1, "A factor on the sizes of the classical layers.", gt=0, le=16)
    backbone: str | None = setting(
        None,
        "A pretrained timm model, such as `resnet18.a1_in1k`, to go before the filter of `hybrid`.",
        Flag(metavar="NAME"),
        min_length=1,
        max_length=200,
    )
    fine_tune: bool = setting(False, "Train the backbone too.")
    fit_threshold: bool = setting(
        False, "Move the decision threshold so that the classes fare alike on the validation split."
    )


class PretrainedSettings(Schema, title="Model"):
    """Where a network's first weights come from. A model file does not record that."""

    backbone_weights: str | None = setting(
        None, "A file with the backbone's weights, in place of a download.", Flag(metavar="FILE")
    )
