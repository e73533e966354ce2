"""From rows of gate angles to the requests for a device, and from its answers back to values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.outcomes import Answer
from qiskit_qccnn.hardware.packing import Request, make_request, pack
from qiskit_qccnn.hardware.settings import TileRules
from qiskit_qccnn.hardware.tiles import Chip

Share = tuple[np.ndarray, np.ndarray]
"""Each row's value of each observable, and its variance."""


@dataclass(frozen=True)
class Requester:
    """Makes a request for each measurement and noise factor, and adds up their answers.

    Attributes:
        device: The device's name.
        rules: Where and how its tiles run.
        noise_factors: The weight of each factor in the extrapolation to zero noise.
    """

    device: str
    rules: TileRules
    noise_factors: dict[int, float]

    def shares(
        self,
        rows: dict[Measurement, np.ndarray],
        answer: Callable[[list[Request]], list[Answer]],
        *,
        shots: int,
        spread: bool,
        guess: bool,
        mitigation: bool,
    ) -> list[Share]:
        """Each measurement's share of the observables, extrapolated if that was asked for.

        Args:
            rows: Each measurement's rows of angles.
            answer: Runs or prices all the requests at once.
            shots: The shots of a row.
            spread: Whether each row runs on all tiles.
            guess: Whether a row that was only priced gets a value, in place of NaN.
            mitigation: Whether to correct for readout errors.
        """
        asked = {
            (measurement, factor): self._request(measurement, own, shots, spread, factor)
            for measurement, own in rows.items()
            for factor in self.noise_factors
            if len(own)
        }
        totals = {m: np.zeros((2, len(own), len(m.coefficients))) for m, own in rows.items()}
        answers = answer([request for request, _ in asked.values()]) if asked else []
        for (measurement, factor), found in zip(asked, answers, strict=True):
            _, places = asked[measurement, factor]
            known = found if guess else found._replace(guesses=None)
            (means, variances), weight = known.values(mitigation), self.noise_factors[factor]
            totals[measurement] += weight * means[places], weight**2 * variances[places]
        return [(means, variances) for means, variances in totals.values()]

    def packed_seconds(
        self,
        measurements: Sequence[Measurement],
        rows: int,
        shots: int,
        chip: Chip,
        job_seconds: float,
    ) -> int:
        """The QPU seconds of so many distinct rows by the packed plan."""
        seconds = 0
        for measurement in measurements:
            one_row = np.zeros((1, len(measurement.angles)))
            for factor in self.noise_factors:
                request, _ = self._request(measurement, one_row, shots, False, factor)
                loads = pack(request, np.zeros(rows, dtype=int), chip, job_seconds)
                seconds += sum(load.seconds for load in loads)
        return seconds

    def _request(
        self, measurement: Measurement, rows: np.ndarray, shots: int, spread: bool, factor: int
    ) -> tuple[Request, np.ndarray]:
        return make_request(
            measurement,
            rows,
            device=self.device,
            rules=self.rules,
            shots=shots,
            spread=spread,
            noise_factor=factor,
        )
