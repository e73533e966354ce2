"""The settings that say where a job's filters run. ``get_backend`` reads them."""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import COMMA_SEPARATED_NUMBERS, Flag, setting

Gradient = Literal["auto", "backprop", "shift", "spsa"]
Plan = Literal["packed", "grid", "fitted"]

DEFAULT_SHOTS = 1024
"""On a device."""


class BackendSettings(Schema, title="Where it runs"):
    """A back end."""

    backend: str = setting(
        "torch",
        "`torch`, `aer_simulator`, a device (`ibm_*`) or its rehearsal (`fake_*`).",
        Flag(metavar="NAME"),
    )
    shots: PositiveInt | None = setting(
        None,
        f"Shots for each window. Without it, values are exact, and a device takes {DEFAULT_SHOTS}.",
        lt=2**63,
    )
    calibration: str | None = setting(
        None, "Simulate the noise of this snapshot, as `ibm_fez`.", Flag(metavar="NAME_OR_PATH")
    )
    qubits: Annotated[tuple[NonNegativeInt, ...], COMMA_SEPARATED_NUMBERS] | None = setting(
        None, "Its qubits to use, as `0,1,2,3`. Without it, the best are taken."
    )
    mitigation: bool = setting(False, "Correct for its readout errors. It is on for devices.")
    gradient: Gradient = setting(
        "auto",
        "How gradients are found. `auto` backpropagates through the torch simulator without "
        "shots, and runs the shift rule on the back end with them.",
    )
    grid: bool | None = setting(
        None,
        "Run a few node windows, and interpolate the others exactly. Unless it is set, this is "
        "done without shots, wherever it saves work.",
    )
    plan: Plan = setting(
        "packed",
        "Which windows a device measures: all, the nodes of the exact grid, or a few hundred to "
        "which the others are fitted.",
    )
