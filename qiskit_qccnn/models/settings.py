"""The settings that say which network a job trains."""

from typing import Literal

from pydantic import PositiveInt

from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Flag, setting


class ModelSettings(Schema, title="Model"):
    """A network, whatever its data and its circuit."""

    model: str = setting(
        "qccnn",
        "One of `qccnn`, `matic3d`, `kulkarni`, `melanoma`, `qcnn`, `linear`, or a .py file.",
    )
    classical: bool = setting(
        False,
        "Use its classical twin, which has an ordinary layer in place of the quantum one.",
        Flag("--classical/--quantum"),
    )
    trainable: bool = setting(
        True, "Train that layer, or keep its random weights.", Flag("--trainable/--frozen")
    )
    filters: int = setting(1, "Filters for each channel that reaches it.", ge=1, le=1024)
    kernel_size: PositiveInt = setting(2, "The side of a window.")
    stride: PositiveInt = setting(2, "The step between windows.")
    activation: Literal["relu", "tanh"] = setting(
        "relu", "What follows the ordinary layer in the twin of `kulkarni`."
    )
    width: float = setting(1, "A factor on the sizes of the classical layers.", gt=0, le=16)
