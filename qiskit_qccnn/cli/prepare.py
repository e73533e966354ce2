"""The ``prepare`` command."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn.cli.flags import as_flags
from qiskit_qccnn.cli.options import Json, given, option


def prepare(
    download: Annotated[Path, typer.Argument(help="A download of LIDC-IDRI: DICOM and XML files.")],
    out: Annotated[Path, option("The folder to write. Default: lidc.")] = Path("lidc"),
    annotations: Annotated[Path | None, option("The XML files, if they are elsewhere.")] = None,
    size: Annotated[str | None, option("Voxels in the 6 cm cube. Default: 128x128x64.")] = None,
    min_readers: Annotated[
        int | None, option("Radiologists who must have outlined a nodule. Default: 1.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Cut the lung nodule dataset of Matic et al. out of LIDC-IDRI."""
    options = given(annotations=annotations, size=size, min_readers=min_readers)
    result = workflows.prepare(download, out, progress=True, **options)
    counts = {
        "scans": result.scans,
        "nodules": len(result.nodules),
        "malignant": sum(nodule.label == "malignant" for nodule in result.nodules),
    }
    if as_json:
        print(json.dumps({"sheet": str(result.sheet), **counts, "notes": result.notes}))
        return
    print(
        "{nodules:,} nodules, {malignant:,} of them malignant, from {scans:,} scans.".format(
            **counts
        )
    )
    for note in result.notes:
        print(f"Note: {as_flags(note)}")
    sheet, shape = shlex.quote(str(result.sheet)), "x".join(map(str, result.size))
    print(f"\nNext:\n  qiskit-qccnn run --dataset {sheet} --size {shape} --normalisation standard")
