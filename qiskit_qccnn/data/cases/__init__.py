"""What every dataset comes down to: images with labels, their groupings, and what was found.

All the folders above speak in these terms, so they are listed here.
"""

from qiskit_qccnn.data.cases.cases import SPLITS, Cases, Column, raise_faults
from qiskit_qccnn.data.cases.findings import Findings, choices
from qiskit_qccnn.data.cases.groups import (
    NONE,
    effective_count,
    first_members,
    grouped,
    joined,
    linked,
    merged,
    sizes,
    spans,
    thinned,
)
from qiskit_qccnn.data.cases.labels import MISSING, Labels, label_key, read_labels

__all__ = [
    "MISSING",
    "NONE",
    "SPLITS",
    "Cases",
    "Column",
    "Findings",
    "Labels",
    "choices",
    "effective_count",
    "first_members",
    "grouped",
    "joined",
    "label_key",
    "linked",
    "merged",
    "raise_faults",
    "read_labels",
    "sizes",
    "spans",
    "thinned",
]
