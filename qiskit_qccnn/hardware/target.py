"""Where a device's back end sends its rows: to IBM, to a rehearsal, or to be priced."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Load, Price, Request
from qiskit_qccnn.hardware.payment import Payment
from qiskit_qccnn.hardware.tiles import Chip
from qiskit_qccnn.noise import Snapshot

Chance = Callable[[], np.random.Generator]
"""Gives the generator for simulated shots. Asking for it may draw from torch's generator."""


class Target(Payment, ABC):
    """Answers requests for rows on one device.

    Attributes:
        device: The device's name.
    """

    device: str

    @abstractmethod
    def chip(self) -> Chip:
        """The calibration that tiles are placed by."""

    def snapshot(self) -> Snapshot:
        """The calibration for local training and simulated gradients."""
        return self.chip().snapshot

    @abstractmethod
    def answer(self, requests: Sequence[Request], chance: Chance) -> list[Answer]:
        """What was measured for each request."""

    @abstractmethod
    def outstanding(self, request: Request, skip: np.ndarray) -> tuple[Answer, list[Load]]:
        """What is known of a request, and jobs for the rest but for the keys in ``skip``."""

    def bill(self, answers: Sequence[Answer]) -> dict[str, Any]:
        """The fields of a ``DeviceReport`` that say what these answers cost."""
        outcomes = [outcome for answer in answers for outcome in answer.outcomes]
        return {"estimated_seconds": sum(outcome.estimate for outcome in outcomes)}


class Quote(Target):
    """Adds up what another target would charge, for each row once, and sends nothing.

    Rows that have no result yet get random values, so that no rows of a later layer merge.

    Attributes:
        price: The jobs so far.
    """

    def __init__(self, source: Target) -> None:
        self.device, self.price, self._source = source.device, Price(), source
        self._rng = np.random.default_rng(0)
        self._priced: dict[str, np.ndarray] = {}  # the keys of each task's rows

    def chip(self) -> Chip:
        return self._source.chip()

    def snapshot(self) -> Snapshot:
        return self._source.snapshot()

    def outstanding(self, request: Request, skip: np.ndarray) -> tuple[Answer, list[Load]]:
        return self._source.outstanding(request, skip)

    def answer(self, requests: Sequence[Request], chance: Chance) -> list[Answer]:
        answers = []
        for request in requests:
            priced = self._priced.get(request.task, request.keys[:0])
            known, loads = self.outstanding(request, priced)
            self._priced[request.task] = np.union1d(priced, known.request.keys)
            self.price += Price.of(loads)
            shape = len(known.request.keys), len(request.measurement.coefficients)
            answers.append(known._replace(guesses=self._rng.uniform(-1, 1, shape)))
        return answers

    def apart(self, work: Callable[[], object]) -> Price:
        """The price of ``work`` alone. Its rows count again later, as with other weights."""
        total, priced = self.price, dict(self._priced)
        self.price = Price()
        work()
        own, self.price, self._priced = self.price, total, priced
        return own
