"""A real device, where rows cost money."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qiskit_qccnn.hardware.bill import bill
from qiskit_qccnn.hardware.dispatch import Dispatcher
from qiskit_qccnn.hardware.journal.holdings import recognise
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Load, Price, Request
from qiskit_qccnn.hardware.target import Chance, Target
from qiskit_qccnn.hardware.tiles import Chip
from qiskit_qccnn.hardware.weights import SentWeights, run_name
from qiskit_qccnn.noise import Snapshot


class Live(Target):
    """Sends rows to IBM through a dispatcher, which sends and collects the jobs."""

    needs_cpu = True

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.device, self.dispatcher = dispatcher.device, dispatcher
        self._journal = dispatcher.tracker.journal

    def chip(self) -> Chip:
        return self.dispatcher.chip()

    def snapshot(self) -> Snapshot:
        """A run keeps the calibration that it began with.

        Another would lead to other weights, and so to rows that have not been paid for.
        """
        if not (run := self.dispatcher.run):
            return self.chip().snapshot
        return self._journal.pinned(run) or self._journal.pin(run, self.chip().snapshot)

    def answer(self, requests: Sequence[Request], chance: Chance) -> list[Answer]:
        return self.dispatcher(requests)

    def outstanding(self, request: Request, skip: np.ndarray) -> tuple[Answer, list[Load]]:
        request, places = recognise(self._journal, request)
        loads = self.dispatcher.plan(request, skip)
        return Answer(request, places, self.dispatcher.holdings(request).outcomes()), loads

    def bill(self, answers: Sequence[Answer]) -> dict[str, Any]:
        return bill(self.dispatcher, answers)

    def authorise(self, price: Callable[[], Price]) -> None:
        with self._journal.lock():
            if (total := price()).jobs:
                self.dispatcher.authorise(total)

    def knows_run(self, key: str) -> bool:
        journal, name = self._journal, run_name(key)
        return bool(journal.entries(run=name) or journal.pinned(name) or journal.weights(key))

    def begin_run(self, key: str, price: Callable[[], Price], *, trains: bool) -> None:
        """A new run is authorised now, and the rest of an earlier one when it next needs a job."""
        dispatcher = self.dispatcher
        dispatcher.run = dispatcher.run or run_name(key)
        if self._journal.entries(run=dispatcher.run) and not trains:
            return  # only its test is left, which is priced exactly when it comes
        total = price()
        with self._journal.lock():
            if not self._journal.entries(run=dispatcher.run):
                dispatcher.authorise(total)
        dispatcher.planned = total.qpu_seconds

    def weight_store(self, key: str) -> SentWeights:
        return SentWeights(self.dispatcher, key)
