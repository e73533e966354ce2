"""What every source of data comes down to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases.labels import Labels
from qiskit_qccnn.data.formats.arrays import ImageArray
from qiskit_qccnn.data.formats.images import ImageSource

SPLITS = ("train", "val", "test")

_MOST_FAULTS = 1000


class Column(NamedTuple):
    """A column of a sheet, an array or a DICOM tag.

    Attributes:
        name: Its name.
        cells: Its cell for each image, or ``None`` where it has none.
        holder: What it is, in a word.
        holds_cases: Whether each value is known to be one case, whatever the name says.
    """

    name: str
    cells: Sequence[str | None]
    holder: str = "column"
    holds_cases: bool = False


@dataclass(frozen=True)
class Cases:
    """Labelled images, before they are split and prepared.

    Attributes:
        images: A file for each image, or arrays that hold them one after another.
        labels: The class or classes of each image.
        paths: Each file's path below the dataset's folder, or each array image's name.
        splits: The split that each image was given, or ``None`` if there are none.
        given_by: Where those splits come from, as a phrase.
        columns: The columns and arrays that have no other use, and so may be the patients.
    """

    images: list[ImageSource] | list[ImageArray]
    labels: Labels
    paths: list[str]
    splits: list[str] | None = None
    given_by: str = ""
    columns: list[Column] = field(default_factory=list)

    @property
    def are_files(self) -> bool:
        """Whether each image has a path, which may tell its patient."""
        return not isinstance(self.images[0], ImageArray)

    def only(self, chosen: np.ndarray) -> Cases:
        """Those cases for which ``chosen`` is true."""
        images: list = list(compress(self.images, chosen))
        if not self.are_files:
            arrays = cast(list[ImageArray], self.images)
            parts = np.split(chosen, np.cumsum(list(map(len, arrays)))[:-1])
            pairs = zip(arrays, parts, strict=True)
            images = [replace(array, chosen=own) for array, own in pairs if own.any()]
        return replace(
            self,
            images=images,
            labels=replace(self.labels, values=self.labels.values[chosen]),
            paths=list(compress(self.paths, chosen)),
            splits=self.splits and list(compress(self.splits, chosen)),
            columns=[own._replace(cells=list(compress(own.cells, chosen))) for own in self.columns],
        )

    def cells(self) -> dict[str, list[str | None]]:
        """The cells of each column, by its name. Of two of one name, the label sheet's wins."""
        found: dict[str, list[str | None]] = {}
        for column in self.columns:
            found.setdefault(column.name, list(column.cells))
        return found


def raise_faults(faults: list[str]) -> None:
    """Report several faults at once, a line for each, so that they can be mended in one go."""
    if len(faults) > _MOST_FAULTS:
        faults = [*faults[:_MOST_FAULTS], f"And {len(faults) - _MOST_FAULTS:,} more."]
    if faults:
        raise InputError("\n".join(faults))
