"""The ``report`` command."""

from pathlib import Path
from typing import Annotated

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn.cli.options import option

By = Annotated[
    list[str] | None,
    option("Score each group of this column. Repeat it for more.", metavar="COLUMN"),
]
Images = Annotated[
    bool, option("Show single images of your own data. Default: averages.", None, "--images")
]


def report(
    folder: Annotated[Path, typer.Argument(help="A sweep's or a run's folder.")],
    out: Annotated[Path | None, option("The page's folder. Default: FOLDER/report.")] = None,
    by: By = None,
    images: Images = False,
) -> None:
    """Write one HTML page of results, with vector figures and CSV and LaTeX tables beside it."""
    print(workflows.report(folder, out=out, by=by or (), images=images, progress=True))
