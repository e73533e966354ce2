"""What the ``run`` command does and says for a sweep."""

import json
import statistics
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiskit_qccnn.workflows.sweeping import SweepSize


def run_sweep(settings: dict[str, Any], as_json: bool) -> None:
    """Run a sweep, write its report, and print its table and verdict."""
    from qiskit_qccnn import workflows

    def announce(size: "SweepSize") -> None:
        print(
            f"{size.variants} variants, {size.runs} runs, {size.missing} of them still to do, "
            f"in {size.folder}",
            file=sys.stderr,
        )
        if as_json and settings.get("dry_run"):
            print(json.dumps(size._asdict(), default=str))

    result = workflows.sweep(on_checked=announce, progress=True, **settings)
    if result is None:
        return
    for variant in result.variants:
        print(
            variant.label,
            *(
                f"{statistics.mean(getattr(r, m) for r in variant.runs):.3f}"
                for m in ("val_accuracy", "test_accuracy", "test_auc")
                if variant.runs
            ),
            variant.failures or "",
        )
