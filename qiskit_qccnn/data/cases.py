"""What every source of data comes down to."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qiskit_qccnn.data.labels import Labels

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Cases:
    """Labelled images, before they are split and prepared.

    Attributes:
        images: Files to read, or an array ``(N, channels, …)``.
        labels: The class or classes of each image.
        splits: The split that each image was given, or ``None`` if there are none.
        patients: The patient of each image, where known.
        notes: What the user should know about how the source was read.
        unread: The settings that this kind of source does not read.
    """

    images: list[Path] | np.ndarray
    labels: Labels
    splits: list[str] | None = None
    patients: list[str | None] | None = None
    notes: list[str] = field(default_factory=list)
    unread: tuple[str, ...] = ("file_column", "label_column", "patient_column")


def raise_faults(faults: list[str]) -> None:
    """Report several bad files at once, so that they can be mended in one go."""
    if faults:
        raise ValueError(
            "\n".join(faults[:1000] + [f"And {len(faults) - 1000} more."] * (len(faults) > 1000))
        )
