"""Which images of a dataset belong together: the copies of one, and those of one patient."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from qiskit_qccnn._checks import InputError, unknown_name
from qiskit_qccnn._tables import plain
from qiskit_qccnn._text import assignment, some
from qiskit_qccnn.data.cases import NONE, Cases, Column, Findings, Labels, grouped, joined
from qiskit_qccnn.data.formats.images import IDENTIFYING_TAGS
from qiskit_qccnn.data.patients.choice import Patients, find_patients
from qiskit_qccnn.data.patients.clues import Clue, Kind, column_clue, kind_by_name
from qiskit_qccnn.data.patients.path_clues import folder_names, path_clues
from qiskit_qccnn.data.pixels.likeness import Likeness
from qiskit_qccnn.data.pixels.sources import Source
from qiskit_qccnn.data.settings import PATIENT_SETTINGS, DataSettings


class Ties(NamedTuple):
    """The groupings of equal images, of those and their near-copies, and by patient."""

    equal: np.ndarray
    copies: np.ndarray
    patients: Patients


def declared_patients(cases: Cases, settings: DataSettings, findings: Findings) -> Clue | None:
    """The patients that the settings name, unless those are in a DICOM tag."""
    asked = settings.changed(PATIENT_SETTINGS)
    if len(asked) > 1 and not findings.ignore_unread:
        findings.faults.append(f"Give only one of `{'` and `'.join(asked)}`.")
    with findings.gathering():
        if cases.are_files and (settings.patient_pattern is not None or settings.patient_folder):
            return _by_paths(cases.paths, settings)
        if settings.patient_column:
            is_tag = plain(settings.patient_column) in map(plain, IDENTIFYING_TAGS)
            may_fail = (is_tag and cases.are_files) or findings.ignore_unread
            return _by_column(cases.columns, settings, may_fail)
    return None


def find_ties(
    cases: Cases,
    source: Source,
    given: np.ndarray,
    declared: Clue | None,
    settings: DataSettings,
    findings: Findings,
) -> Ties:
    """Find the copies, and the patients unless the user has named them."""
    likeness, equal = Likeness(source.sketches), grouped(source.digests)[0]
    copies = joined(equal, _near_copies(likeness, cases.labels))
    tags = _tag_columns(source.tags)
    columns = [*cases.columns, *tags]
    if declared is None and settings.patient_column:
        declared = _by_column(columns, settings, may_fail=findings.ignore_unread)
    if settings.no_patients:
        _note_overruled(columns, copies, findings)
        return Ties(equal, copies, Patients(copies))
    if declared:
        patients = Patients(joined(copies, declared.groups), [declared])
        for clue in [column_clue(tag) for tag in tags if tag.name == "PatientID"]:
            # A file's own word fills in what the user's column leaves blank.
            groups = np.where(declared.groups == NONE, clue.groups, NONE)
            if len(clue.values) > 1 and (groups != NONE).any():
                patients.certain.append(replace(clue, groups=groups))
                patients.ties = joined(patients.ties, groups)
        _note_overruled(columns, patients.ties, findings)
        return Ties(equal, copies, patients)
    clues = [column_clue(column) for column in columns if _may_group(column)]
    if cases.are_files:
        clues += path_clues(cases.paths, cases.labels.groups(), grouped(given.tolist())[0])
    return Ties(equal, copies, find_patients(clues, copies, cases.labels, given, likeness))


def _note_overruled(columns: Sequence[Column], ties: np.ndarray, findings: Findings) -> None:
    """Say so if the user's settings part images that a column calls one patient's."""
    for column in columns:
        if kind_by_name(column.name) is not Kind.PATIENT:
            continue
        clue = column_clue(column)
        # An anonymiser may give all images the same patient.
        if len(clue.values) > 1 and joined(ties, clue.groups).max() < joined(ties).max():
            findings.remarks.append(
                f"The settings part images that are one patient's by {clue.source}, so a patient "
                f"may be in two splits. To keep them together, give {clue.setting} instead."
            )


def _near_copies(likeness: Likeness, labels: Labels) -> np.ndarray:
    """If most of a class match one another, as drawings do, that is its look and no copying."""
    groups, classes = likeness.near_copies(), labels.groups()
    pairs, counts = np.unique(classes * len(groups) + groups, return_counts=True)
    class_of_pair, group_of_pair = np.divmod(pairs, len(groups))
    is_most = counts > np.maximum(2, np.bincount(classes)[class_of_pair] / 2)
    return np.where(np.isin(groups, group_of_pair[is_most]), NONE, groups)


def _may_group(column: Column) -> bool:
    return kind_by_name(column.name) is Kind.PATIENT or len(set(column.cells)) < len(column.cells)


def _tag_columns(tags: Sequence[Mapping[str, str]]) -> list[Column]:
    columns = [
        Column(name, [own.get(name) for own in tags], "DICOM tag", name != "PatientBirthDate")
        for name in IDENTIFYING_TAGS
    ]
    return [column for column in columns if any(column.cells)]


def _by_column(columns: Sequence[Column], settings: DataSettings, may_fail: bool) -> Clue | None:
    name = settings.patient_column or ""
    for column in sorted(columns, key=lambda each: each.name != name):
        if plain(column.name) == plain(name):
            return column_clue(column._replace(holds_cases=True))
    if may_fail:
        return None
    if columns:
        unknown = unknown_name("column", name, [column.name for column in columns])
        raise InputError(f"{settings.dataset}, for `patient_column`: {unknown}")
    raise InputError(
        f"{settings.dataset} has no sheet, array or DICOM tag for "
        f"{assignment('patient_column', name)}. Patients in the names of folders or files take "
        f"`patient_folder` or `patient_pattern`."
    )


def _by_paths(paths: Sequence[str], settings: DataSettings) -> Clue:
    """A pattern is searched in each file's name or, if it is not found there, in its path."""
    pattern, level = settings.patient_pattern, settings.patient_folder or 0
    if pattern is None:
        source, setting = f"the folders at level {level}", assignment("patient_folder", level)
        fault = f"For `patient_folder`, these have no folder at level {level}:"
        patients = folder_names(paths, level)
    else:
        source, setting = "a pattern in the files' names", assignment("patient_pattern", pattern)
        fault, search = f"{setting} does not match", re.compile(pattern).search
        matches = (search(path.rpartition("/")[2]) or search(path) for path in paths)
        patients = [match and match[1 if match.lastindex else 0] for match in matches]
    groups, names = grouped(patients)
    if NONE in groups:
        raise InputError(f"{fault} {some(list(compress(paths, groups == NONE)))}.")
    return Clue(source, setting, Kind.PATIENT, groups, names, in_path=True, is_declared=True)
