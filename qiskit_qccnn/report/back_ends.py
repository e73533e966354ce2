"""Where and how a model's circuits ran, in phrases for a methods section."""

from collections.abc import Mapping
from typing import Any

from qiskit_qccnn._text import listed
from qiskit_qccnn.noise.names import FAKE

_OPTIONS = {
    "mitigation": "readout mitigation",
    "zne": "zero-noise extrapolation from the factors {}",
    "twirling": "twirling (“{}”)",
    "decoupling": "dynamical decoupling (“{}”)",
    "fractional_gates": "fractional gates",
    "hidden_errors": "added errors of size {} that the calibration does not show",
}


def noise(source: str | None) -> str:
    """The noise of a simulation."""
    return f"the noise of {source}" if source else "no noise"


def sampling(shots: int | None) -> str:
    """How a window's values were found."""
    return f"{shots:,} shots a window" if shots else "exact expectation values"


def on_device(settings: Mapping[str, Any]) -> str:
    """A device, its plan and its options, from a job's keys. Older records lack some of those."""
    name, shots = settings["backend"], settings.get("shots")
    where = f"{name}, a local rehearsal of a device" if name.startswith(FAKE) else name
    if settings.get("plan") == "fitted":
        error = settings.get("fit_error")
        aim = f"an RMS error of {error:g}" if error else f"the error of {sampling(shots)}"
        plan = f"a sample of windows measured and the others fitted to those, for {aim}"
    elif settings.get("plan") == "grid" or settings.get("grid"):
        plan = f"{shots:,} shots for each node of a grid from which all windows were interpolated"
    else:
        plan = sampling(shots)
    options = [
        phrase.format(settings[key])
        for key, phrase in _OPTIONS.items()
        if settings.get(key) and settings[key] != "off"
    ]
    return f"on {where}, with {plan}" + (f", and with {listed(options)}" if options else "")
