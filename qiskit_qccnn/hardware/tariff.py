"""What IBM charges for a job, and how large it lets one be."""

MAX_EXECUTIONS = 10_000_000
"""IBM's limit on the bindings times the shots of one job."""

MAX_JOB_SECONDS = 10_800
"""IBM's limit on the QPU time of one job."""

MAX_JOB_VALUES = 4_000_000
"""Angles in one job. They take about 10 bytes each on the wire, and 64 MB was IBM's last limit."""

JOB_OVERHEAD, EXECUTION_SECONDS = 2, 0.00035
"""IBM's short rule for the QPU seconds of a job, and of each execution in it."""
