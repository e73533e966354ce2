"""What the ``run`` command does and says for a sweep."""

import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import counted, in_columns
from qiskit_qccnn.cli.flags import as_flags
from qiskit_qccnn.cli.preview import describe_data

if TYPE_CHECKING:
    from qiskit_qccnn.report.findings import Findings
    from qiskit_qccnn.workflows.preview import DataPreview
    from qiskit_qccnn.workflows.sweeping import SweepSize

_MOST_FAILURES = 10


def run_sweep(settings: dict[str, Any], as_json: bool) -> None:
    """Run a sweep, write its report, and print its table and verdict."""
    from qiskit_qccnn.report.findings import findings

    sizes: list[SweepSize] = []
    previews: list[DataPreview] = []

    def announce(size: SweepSize) -> None:
        sizes.append(size)
        print(
            f"{counted(size.variants, 'variant')}, {counted(size.runs, 'run')}, "
            f"{size.missing:,} of them still to do, in {size.folder}",
            file=sys.stderr,
        )

    result = workflows.sweep(
        on_checked=announce, on_preview=previews.append, progress=True, **settings
    )
    if result is None:
        _print_dry_run(sizes[0], previews, as_json)
        return
    found, page = findings(result), None
    try:
        if result.runs:
            page = workflows.report(result.folder, progress=True)
    finally:  # the results are shown even if the page cannot be written
        extra = {
            "ranking": result.ranking,
            "folder": str(result.folder),
            "report": page and str(page),
        }
        print(json.dumps(found.as_dict() | extra) if as_json else _summary(found, page))
    if failed := [(v.label, *failure) for v in result.variants for failure in v.failures.items()]:
        for label, seed, reason in failed[:_MOST_FAILURES]:
            print(f"Failed: {label}, seed {seed}: {reason}", file=sys.stderr)
        raise InputError(f"{len(failed)} of the runs failed. The same command tries them again.")


def _print_dry_run(size: SweepSize, previews: list[DataPreview], as_json: bool) -> None:
    if as_json:
        datasets = [preview.model_dump(mode="json") for preview in previews]
        print(json.dumps(size._asdict() | {"datasets": datasets}, default=str))
    else:
        print("\n\n".join(map(describe_data, previews)))


def _summary(found: Findings, page: Path | None) -> str:
    paragraphs = [found.alarm, found.table.text()]
    if found.sweep.measure == "val_auc" and (ranking := found.sweep.ranking):
        places = enumerate(ranking.items(), 1)
        rows = [[f"{place}.", label, f"{auc:.3f}"] for place, (label, auc) in places]
        paragraphs.append(f"By mean validation AUC:\n{in_columns(rows, [True, False, True])}")
    paragraphs.append(textwrap.fill(found.verdict, 100))
    remarks = [f"Split by: {split_by}." for split_by in found.splits_by]
    remarks += [f"Note: {as_flags(note)}" for note in found.notes]
    paragraphs.append("\n".join(remarks))
    if page:
        paragraphs.append(f"Report: {page}")
    return "\n\n".join(filter(None, paragraphs))
