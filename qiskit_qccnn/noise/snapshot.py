"""A device's calibration on one day, and its file."""

import datetime
import json
import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import Schema, read_json, write_text

FORMAT_VERSION = 1

Probability = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=1)]


class Qubit(Schema):
    """One qubit. Times are in seconds, and ``None`` means that the device reported nothing."""

    t1: Seconds | None
    t2: Seconds | None
    sx_error: Probability | None
    x_error: Probability | None
    gate_length: Seconds | None
    prob_meas0_prep1: Probability | None
    prob_meas1_prep0: Probability | None
    readout_length: Seconds | None = None
    operational: bool = True

    @property
    def readout_error(self) -> float:
        """The mean of the two kinds of misreading, or NaN if either is not known."""
        flips = self.prob_meas0_prep1, self.prob_meas1_prep0
        return sum(math.nan if flip is None else flip for flip in flips) / 2

    @property
    def fault(self) -> str | None:
        """Why the qubit cannot be used, if it cannot."""
        if not self.operational:
            return "not operational"
        values = vars(self) | {"readout_length": 0}  # which the noise does not depend on
        if blank := [n for n, v in values.items() if v is None or (n in ("t1", "t2") and not v)]:
            return f"no value for {', '.join(blank)}"
        if max(values["sx_error"], values["x_error"]) >= 0.5:
            return "its gates are no better than chance"
        if self.readout_error >= 0.5:
            return "its readout is no better than chance"
        return None


class Coupling(Schema):
    """A two-qubit gate on an ordered pair of qubits."""

    gate: Literal["cx", "cz", "ecr"]
    qubits: tuple[NonNegativeInt, NonNegativeInt]
    error: Probability | None
    length: Seconds | None

    @property
    def fault(self) -> str | None:
        """Why the gate cannot be used, if it cannot."""
        if self.error is None or self.length is None:
            return f"no value for its {'error' if self.error is None else 'length'}"
        return f"an error of {self.error:g}" if self.error >= 0.75 else None


class Snapshot(Schema):
    """What a device reported, kept as it was: dead parts are set aside only when it is used.

    Attributes:
        device: The device's name.
        date: When it was calibrated, if known.
        source: Where the numbers came from.
        assumptions: What the source left out, and what stands in for it.
        repetition_delay: The seconds between shots, if known.
        qubits: The qubits, by number.
        couplings: The two-qubit gates.
    """

    format_version: int = FORMAT_VERSION
    device: str = Field(min_length=1)
    date: datetime.datetime | None
    source: str
    assumptions: tuple[str, ...] = ()
    repetition_delay: Seconds | None = None
    qubits: tuple[Qubit, ...] = Field(min_length=1)
    couplings: tuple[Coupling, ...]

    @model_validator(mode="after")
    def _check_couplings(self) -> Self:
        for pair in (coupling.qubits for coupling in self.couplings):
            if max(pair) >= len(self.qubits) or pair[0] == pair[1]:
                raise InputError(
                    f"couplings: the pair {pair} is not two of the {len(self.qubits)} qubits. "
                    f"Is the file cut short?"
                )
        counts = Counter((coupling.gate, coupling.qubits) for coupling in self.couplings)
        if twice := [pair for (_, pair), count in counts.items() if count > 1]:
            raise InputError(f"couplings: the pair {twice[0]} is listed twice.")
        return self

    @property
    def name(self) -> str:
        """The device and the day."""
        return f"{self.device}_{self.date:%Y-%m-%d}" if self.date else self.device

    def usable_qubits(self) -> list[int]:
        """The qubits without a fault."""
        return [number for number, qubit in enumerate(self.qubits) if not qubit.fault]

    def usable_couplings(self) -> list[Coupling]:
        """The two-qubit gates without a fault, between qubits without one."""
        usable = set(self.usable_qubits())
        return [each for each in self.couplings if not each.fault and usable >= set(each.qubits)]

    def caveats(self) -> list[str]:
        """What is assumed, set aside or changed when the snapshot is used."""
        lines = list(self.assumptions)
        for number, qubit in enumerate(self.qubits):
            if qubit.fault:
                lines.append(f"Qubit {number} is set aside: {qubit.fault}.")
            elif qubit.t1 and qubit.t2 and qubit.t2 > 2 * qubit.t1:
                lines.append(f"Qubit {number} has T2 above 2 T1, so 2 T1 is used instead.")
        dead = {tuple(sorted(each.qubits)): each.fault for each in self.couplings if each.fault}
        return lines + [
            f"Coupling {a}-{b} is set aside: {why}." for (a, b), why in sorted(dead.items())
        ]

    def save(self, path: str | Path) -> None:
        """Write the snapshot as JSON, with a line for each qubit and coupling."""

        def spell(value: object) -> str:
            if isinstance(value, list) and value:
                return "[\n" + ",\n".join(f"  {json.dumps(each)}" for each in value) + "\n ]"
            return json.dumps(value)

        fields = self.model_dump(mode="json").items()
        write_text(
            Path(path), "{\n" + ",\n".join(f' "{k}": {spell(v)}' for k, v in fields) + "\n}\n"
        )


def make_snapshot(origin: object, /, **fields: object) -> Snapshot:
    """A checked snapshot; a fault is reported with its field and the snapshot's ``origin``."""
    return Snapshot.checked(fields, f"{origin} is not a valid calibration.")


def read_snapshot(path: Path) -> Snapshot:
    """Read what ``Snapshot.save`` wrote."""
    fields = read_json(path, "calibration snapshot", FORMAT_VERSION)
    return make_snapshot(path, **fields)
