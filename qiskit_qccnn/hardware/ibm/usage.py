"""Bills and quotas, which IBM gives in seconds, in resource units, or in both."""

import math
from collections.abc import Callable, Mapping
from typing import Any

SECONDS_A_UNIT = 60
"""The rate in the example of IBM's guide, for an instance that has no bill to tell its own."""


def billed_seconds(usage: Mapping[str, Any]) -> float | None:
    """The QPU seconds in a job's ``usage``, unless they may still change or are not given."""
    if usage.get("status", "pending") == "pending":
        return None
    if (seconds := usage.get("qpu_charge_time_seconds")) is not None:
        return seconds
    # A job's only metric is its QPU time, which is counted in seconds.
    if details := usage.get("details"):
        return sum(detail["metric"]["value"] for detail in details)
    return 0 if usage.get("value") == 0 else None


def remaining_seconds(usage: Mapping[str, Any], seconds_a_unit: Callable[[], float]) -> float:
    """What an instance's limit has left. An allocation only sets its priority, and is no limit."""
    if usage.get("usage_limit_reached"):
        return 0
    if (limit := usage.get("usage_limit_seconds")) is not None:
        return max(limit - (usage.get("usage_consumed_seconds") or 0), 0)
    if (limit := usage.get("usage_limit_ru")) is not None:
        return max(limit - (usage.get("usage_consumed_ru") or 0), 0) * seconds_a_unit()
    return math.inf
