"""What a dry run says."""

import json
from typing import TYPE_CHECKING

from qiskit_qccnn._text import counted, in_columns, some
from qiskit_qccnn.cli import hardware
from qiskit_qccnn.cli.flags import as_flags

if TYPE_CHECKING:
    from qiskit_qccnn.workflows.preview import Counts, DataPreview, Preview


def print_preview(preview: Preview, as_json: bool, cap: float | None) -> None:
    """Print how the dataset was understood and, on a device, the prices."""
    from qiskit_qccnn.workflows.preview import PricesWithData

    data, prices = preview
    if not as_json:
        print(describe_data(data), end="\n\n" if prices else "\n")
    if prices:
        hardware.print_prices(PricesWithData(**dict(prices), data=data), as_json, cap)
    elif as_json:
        print(json.dumps({"data": data.model_dump(mode="json")}))


def describe_data(data: DataPreview) -> str:
    """The counts of each class and split, and all that a user should check before training."""

    def cell(counts: Counts) -> str:
        return f"{counts.images:,} ({counts.patients:,})"

    splits = data.splits.values()
    rows = [["Images (patients)", *data.splits]]
    for name in data.classes:
        title = f"{name} (positive)" if name == data.positive_class else name
        rows.append([title, *(cell(split.classes[name]) for split in splits)])
    rows.append(["All", *map(cell, splits)])
    if any(split.leaked for split in splits):
        rows.append(["Leaked from earlier splits", *(f"{split.leaked:,}" for split in splits)])

    channels, *sides = data.input_shape
    task = f"{len(data.classes)} {'labels' if data.multilabel else 'classes'}"
    shape = f"{'x'.join(map(str, sides))} with {counted(channels, 'channel')}"
    lines = [f"{data.dataset}: {task}, prepared as {shape}. Nothing was trained.", ""]
    lines += [in_columns(rows, [False, True, True, True]), "", f"Split by: {data.split_by}."]
    if data.folds:
        lines.append(f"The counts are those of the first of {data.folds} folds.")
    for reason, names in data.left_out.items():
        lines.append(f"Left out ({len(names):,}): {reason}: {some(names)}.")
    lines += [f"Note: {as_flags(note)}" for note in data.notes]
    if data.contact_sheet:
        lines.append(f"Contact sheet, which shows some of the images: {data.contact_sheet}")
    return "\n".join(lines)
