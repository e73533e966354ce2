"""The cap: what a run may still spend, and the time limit that this leaves each job."""

import math
from collections.abc import Callable

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.hardware.settings import Spending
from qiskit_qccnn.hardware.tariff import JOB_OVERHEAD, MAX_JOB_SECONDS

_MARGIN, _MARGIN_SECONDS = 1.5, 10
"""How far past its estimate a job may run, where the cap has room. A stopped job gives nothing."""


class Cap:
    """The most that a run may spend: what was given, or else what was agreed at the prompt."""

    def __init__(self, device: str, spending: Spending) -> None:
        self._device, self._spending = device, spending
        self._seconds = spending.max_qpu_seconds

    def admit(
        self,
        price: Price,
        *,
        spent: float,
        quota: float,
        plan: Callable[[], str],
        shots: int,
        grid: bool,
    ) -> float:
        """Check that ``price`` may be spent, asking if there is someone to ask.

        Args:
            price: The work.
            spent: What the run has spent or reserved.
            quota: What the IBM instance has left.
            plan: Gives the name of the instance's plan.
            shots: The work's shots for each row.
            grid: Whether its rows are the grid's.

        Returns:
            The seconds that the cap has left.

        Raises:
            InputError: If the price is more than the cap or the quota has left.
        """
        seconds, confirm = price.qpu_seconds, self._spending.confirm
        cost = f"The work costs about {seconds:,} QPU seconds on {self._device}"
        if seconds > quota:
            raise InputError(
                f"{cost}, and your IBM quota has {quota:,.0f} left, so it was not sent. "
                f"{_what_fits(price, quota, shots, grid)}"
            )
        roomy = math.ceil(min(1.25 * seconds + _MARGIN_SECONDS, quota))
        prompted = self._spending.max_qpu_seconds is None
        if self._seconds is None or (prompted and spent + seconds > self._seconds):
            sent = (
                "The jobs' angles are the images' pixel values, and go to IBM; --grid sends none."
            )
            if grid:
                sent = "The grid sends no pixel values."
            question = f"{cost} (plan: {plan()}). {sent} Spend up to {roomy:,} seconds?"
            if not (confirm and confirm(question)):
                raise InputError(
                    f"{cost}, and nothing is sent without a cap. To go ahead, give "
                    f"--max-qpu-seconds {math.ceil(spent + roomy)}. {sent}"
                )
            self._seconds = spent + roomy
        left = self._seconds - spent
        if seconds > left:
            used = f", of which this run has spent or reserved {spent:,.0f}" if spent else ""
            raise InputError(
                f"{cost}, and the cap is {self._seconds:,g}{used}, so it was not sent. "
                f"{_what_fits(price, left, shots, grid)} "
                f"For all of it, give --max-qpu-seconds {math.ceil(spent + seconds)} or more; "
                f"{math.ceil(spent + roomy)} leaves room for a job that runs long."
            )
        return left


def time_limit(estimate: int, share: float) -> int:
    """When IBM is to stop a job, if the cap has ``share`` times the work's estimate left."""
    most = min(_MARGIN * estimate + _MARGIN_SECONDS, MAX_JOB_SECONDS)
    return max(estimate, int(min(share * estimate, most)))


def _what_fits(price: Price, seconds: float, shots: int, grid: bool) -> str:
    """The fewer shots or images that ``seconds`` would pay for."""
    # Each job is rounded up to a second. With fewer shots there are no more jobs.
    fixed, moving = (JOB_OVERHEAD + 1) * price.jobs, price.qpu_seconds - JOB_OVERHEAD * price.jobs
    share = (seconds - fixed) / moving
    step = price.tiles if grid else 1
    if (fewer := int(share * shots) // step * step) < 1:
        return "Nothing useful would fit." if grid else "Try --dry-run to price the grid."
    if grid:
        return f"--shots {fewer} would fit."
    return (
        f"--shots {fewer} would fit, or about {share:.0%} of the images; --dry-run prices the grid."
    )
