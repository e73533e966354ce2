"""The cap: what a run may still spend, and the time limit that this leaves each job."""

import math
from collections.abc import Callable

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.hardware.settings import Spending
from qiskit_qccnn.hardware.tariff import JOB_OVERHEAD, MAX_JOB_SECONDS

_MARGIN, _MARGIN_SECONDS = 1.5, 10
"""How far past its estimate a job may run, where the cap has room. A stopped job gives nothing."""

_SENT = {
    "packed": "The jobs' angles are the images' pixel values, and go to IBM; `grid` sends none.",
    "grid": "The grid sends no pixel values.",
    "fitted": "The pixel values of the nodes go to IBM as angles, but not their places.",
}


class Cap:
    """The most that a run may spend: what was given, or else what was agreed at the prompt.

    The back end's ``plan`` and ``shots`` let a refusal say what would fit.
    """

    def __init__(self, device: str, spending: Spending, plan: str, shots: int) -> None:
        self._device, self._spending, self._plan, self._shots = device, spending, plan, shots
        self._seconds = spending.max_qpu_seconds

    def admit(
        self, price: Price, *, spent: float, quota: float, account: Callable[[], str]
    ) -> float:
        """Check that ``price`` may be spent, asking if there is someone to ask.

        Args:
            price: The work.
            spent: What the run has spent or reserved.
            quota: What the IBM instance has left.
            account: Gives the name of the instance's plan with IBM.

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
                f"{self._what_fits(price, quota)}"
            )
        roomy = math.ceil(min(1.25 * seconds + _MARGIN_SECONDS, quota))
        prompted = self._spending.max_qpu_seconds is None
        if self._seconds is None or (prompted and spent + seconds > self._seconds):
            sent = _SENT[self._plan]
            question = f"{cost} (plan: {account()}). {sent} Spend up to {roomy:,} seconds?"
            if not (confirm and confirm(question)):
                raise InputError(
                    f"{cost}, and nothing is sent without a cap. To go ahead, give "
                    f"`max_qpu_seconds={math.ceil(spent + roomy)}`. {sent}"
                )
            self._seconds = spent + roomy
        left = self._seconds - spent
        if seconds > left:
            used = f", of which this run has spent or reserved {spent:,.0f}" if spent else ""
            raise InputError(
                f"{cost}, and the cap is {self._seconds:,g}{used}, so it was not sent. "
                f"{self._what_fits(price, left)} "
                f"For all of it, give `max_qpu_seconds={math.ceil(spent + seconds)}` or more; "
                f"{math.ceil(spent + roomy)} leaves room for a job that runs long."
            )
        return left

    def _what_fits(self, price: Price, seconds: float) -> str:
        """The fewer shots or images, or the cheaper plan, that ``seconds`` would pay for."""
        if self._plan == "fitted":
            return "A larger `fit_error`, or fewer `shots`, makes the fitted plan cheaper."
        # Each job is rounded up to a second. With fewer shots there are no more jobs.
        moving = price.qpu_seconds - JOB_OVERHEAD * price.jobs
        share = (seconds - (JOB_OVERHEAD + 1) * price.jobs) / moving
        if self._plan == "grid":
            fewer = int(share * self._shots) // price.tiles * price.tiles
            return f"`shots={fewer}` would fit." if fewer > 0 else "Nothing useful would fit."
        if (fewer := int(share * self._shots)) < 1:
            return "A dry run prices the fitted plan and the grid."
        return (
            f"`shots={fewer}` would fit, or about {share:.0%} of the images; a dry run prices the "
            f"fitted plan and the grid."
        )


def time_limit(estimate: int, share: float) -> int:
    """When IBM is to stop a job, if the cap has ``share`` times the work's estimate left."""
    most = min(_MARGIN * estimate + _MARGIN_SECONDS, MAX_JOB_SECONDS)
    return max(estimate, int(min(share * estimate, most)))
