"""The names of devices: ``ibm_fez`` is the live one, and ``fake_fez`` its stand-in."""

from typing import Literal

LIVE, FAKE = "ibm_", "fake_"

Twirling = Literal["off", "gates", "readout", "all"]
Decoupling = Literal["off", "XX", "XpXm", "XY4"]


def is_live(name: str) -> bool:
    """Whether a back end's name is that of an IBM device, where work costs money."""
    return name.startswith(LIVE)


def is_device(name: object) -> bool:
    """Whether a back end's name is that of an IBM device, or of its rehearsal."""
    return str(name).startswith((LIVE, FAKE))


def live_name(name: str) -> str:
    """The device that a name stands for."""
    return name.replace(FAKE, LIVE, 1)


def fake_name(name: str) -> str:
    """The stand-in for a device."""
    return name.replace(LIVE, FAKE, 1)
