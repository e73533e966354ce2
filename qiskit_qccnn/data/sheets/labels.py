"""Reads the labels in a sheet's columns, with the user's policy for blank and uncertain ones."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from qiskit_qccnn._text import counted, some
from qiskit_qccnn.data.cases import MISSING, Findings, Labels, label_key, read_labels
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.sheets.columns import Sheet

_FLAGS = {"0": 0, "1": 1, "no": 0, "yes": 1, "false": 0, "true": 1, "n": 0, "y": 1}
_UNCERTAIN = {"uncertain", "unsure", "unknown", "unlabelled", "unlabeled"}
_POLICIES = {
    "drop": "to leave such rows out",
    "negative": "to count them as 0",
    "positive": "to count them as 1",
    "keep": "to make them a class",
}
_NAME = re.compile(r"[^|;\s][^|;]*")


def sheet_labels(
    sheet: Sheet, columns: list[int], rows: list[int], settings: DataSettings, findings: Findings
) -> tuple[list[int], Labels]:
    """Those of ``rows`` that have a label, and their labels.

    A row whose label is a fault is left out too, so that the faults beyond it can be found.
    """
    cells = {column: {row: sheet.rows[row][column] for row in rows} for column in columns}
    dropped = _apply_policies(sheet, cells, settings, findings)
    rows = [row for row in rows if row not in dropped]
    if len(columns) == 1:
        return rows, read_labels(_class_names([cells[columns[0]][row] for row in rows]))
    flags = np.zeros((len(rows), len(columns)), np.int64)
    for place, column in enumerate(columns):
        texts = [cells[column][row] for row in rows]
        meanings = {text: _FLAGS.get(label_key(text)) for text in set(texts)}
        flags[:, place] = [meanings[text] or 0 for text in texts]
        wrong = [row for row, text in zip(rows, texts, strict=True) if meanings[text] is None]
        if wrong:
            findings.faults.append(
                f"{sheet.at(wrong[0])}: with several label columns each must be 0 or 1, but "
                f"{sheet.columns[column]!r} is {cells[column][wrong[0]]!r}{_also(sheet, wrong)}."
            )
    return rows, Labels.from_flags(flags, [sheet.columns[column] for column in columns])


def _apply_policies(
    sheet: Sheet, cells: dict[int, dict[int, str]], settings: DataSettings, findings: Findings
) -> set[int]:
    """Replace the blank and uncertain cells that have a meaning, and return the other rows.

    ``cells`` has each label column's text by row.
    """
    blank, uncertain, answers = [], [], {}
    for column, own in cells.items():
        keys = {text: label_key(text) for text in set(own.values())}
        blanks = {text for text, key in keys.items() if key in MISSING or not key.strip("|; ")}
        values = {key for text, key in keys.items() if text not in blanks}
        # Beside 1 alone, or among grades, -1 is a class like any other.
        is_flags = len(cells) > 1 or values == {"-1", "0", "1"} or (blanks and "1" in values)
        doubts = _UNCERTAIN | {"-1"} if is_flags and values <= {"-1", *_FLAGS} else _UNCERTAIN
        blank += [(row, column) for row, text in own.items() if text in blanks]
        uncertain += [(row, column) for row, text in own.items() if keys[text] in doubts]
        if values - doubts <= _FLAGS.keys():
            spelt = {_FLAGS[key]: key for key in sorted(values - doubts)}
            answers[column] = {"negative": spelt.get(0, "0"), "positive": spelt.get(1, "1")}
    are_flags = len(answers) == len(cells)
    for_blank = ["drop", "negative"] if are_flags else ["drop"]
    for_uncertain = ["drop", "negative", "positive"] if are_flags else ["drop"]
    if len(cells) == 1:
        for_uncertain.append("keep")
    dropped = set()
    for word, places, policy, allowed in [
        ("blank", blank, settings.blank_labels, for_blank),
        ("uncertain", uncertain, settings.uncertain_labels, for_uncertain),
    ]:
        rows = sorted({row for row, _ in places})
        lines = [f"line {sheet.line(row)}" for row in rows]
        these_rows = f"{counted(len(rows), 'row')} with {word} labels"
        if rows and policy not in allowed:
            dropped.update(rows)
            findings.faults.append(_refusal(sheet, word, min(places)[1], rows, allowed))
        elif policy == "drop":
            dropped.update(rows)
            findings.leave_out(f"Not used, {these_rows}", lines)
        elif rows and policy != "keep":
            for row, column in places:
                cells[column][row] = answers[column][policy]
            findings.remarks.append(f"In {these_rows}, they count as {policy}: {some(lines)}.")
    return dropped


def _refusal(sheet: Sheet, word: str, column: int, rows: list[int], allowed: list[str]) -> str:
    """Says that rows have "blank" or "uncertain" labels, and which policies would settle that."""
    cell = sheet.rows[rows[0]][column]
    state = "empty" if word == "blank" else word
    shown = f"{state} ({cell})" if cell else state
    remedies = ", or ".join(f"`{word}_labels={each!r}` {_POLICIES[each]}" for each in allowed)
    return (
        f"{sheet.at(rows[0])}: {sheet.columns[column]!r} is {shown}{_also(sheet, rows)}. "
        f"Give {remedies}."
    )


def _also(sheet: Sheet, rows: Sequence[int]) -> str:
    if len(rows) == 1:
        return ""
    return f"; likewise on line {some([str(sheet.line(row)) for row in rows[1:]])}"


def _class_names(cells: list[str]) -> list[list[str]]:
    """The classes in each cell. A stray remark, as in ``malignant; recheck``, is not a second."""
    counts = Counter(cells)
    names = {cell: _NAME.findall(cell) for cell in counts}
    alone = {label_key(own[0]) for own in names.values() if len(own) == 1}
    several = [cell for cell, own in names.items() if len(own) > 1]
    of_known = [cell for cell in several if len(alone & set(map(label_key, names[cell]))) > 1]
    are_common = sum(counts[cell] for cell in several) >= max(3, len(cells) / 10)
    uses_bars = any("|" in cell for cell in several)
    if are_common or sum(counts[cell] for cell in of_known) > (0 if uses_bars else 1):
        return [names[cell] for cell in cells]
    return [names[cell] if len(names[cell]) == 1 else [cell] for cell in cells]
