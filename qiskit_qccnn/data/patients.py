"""Works out which images come from one patient."""

import re
from collections import Counter
from pathlib import PurePosixPath

import numpy as np

from qiskit_qccnn._text import some
from qiskit_qccnn.data.cases import Cases

Patients = list[str | None]

_USUAL_NAMES = re.compile(
    r"(?<![a-z])(?:patient|person|subject|sub|case|lidc-idri)[-_ ]?\d+"
    r"|^(?:normal|bacteria|virus|cnv|dme|drusen|(?:normal2-)?im)-\d+(?=-\d+)",  # Kermany's sets
    re.IGNORECASE,
)


def known_patients(cases: Cases, pattern: str | None) -> Patients:
    """The patients that ``pattern`` finds in the files' names, or else those of the source."""
    if pattern is None:
        return cases.patients or [None] * len(cases.images)
    if isinstance(cases.images, np.ndarray):
        raise ValueError("patient_pattern applies to the names of image files, not to arrays.")
    patients: Patients = []
    for path in cases.images:
        if not (match := re.search(pattern, path.name)):
            raise ValueError(f"patient_pattern {pattern!r} does not match {path}.")
        patients.append(match[1 if match.lastindex else 0])
    return patients


def likely_patients(
    known: Patients, in_files: Patients, names: list[str]
) -> tuple[Patients, list[str]]:
    """Fill in unknown patients from DICOM headers or usual file names, and say what was guessed."""
    if len(set(in_files) - {None}) > 1:  # anonymisers may give all the same id
        known = [given or found for given, found in zip(known, in_files, strict=True)]
    if any(known):
        return known, []
    matches = [_USUAL_NAMES.search(PurePosixPath(n).name) or _USUAL_NAMES.search(n) for n in names]
    guesses = [match[0].casefold() if match else None for match in matches]
    counts = Counter(filter(None, guesses))
    if len(counts) < 2 or max(counts.values()) < 2:
        return known, []
    return guesses, [f"Patients were read from the file names: {some(list(counts))}."]
