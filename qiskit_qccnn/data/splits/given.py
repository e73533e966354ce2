"""The splits that a dataset comes with, in a column or in the names of its folders and files."""

import re
from collections.abc import Sequence
from itertools import combinations, takewhile, zip_longest
from typing import NamedTuple

from qiskit_qccnn._tables import words
from qiskit_qccnn._text import assignment, some
from qiskit_qccnn.data.cases import MISSING, Column, Findings, Labels, choices, label_key
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.splits.names import is_only_a_split, split_named, splits_named

LEFT_OUT = ""
"""The split of an image that is in none."""

_MOST_VALUES = 12
_YES, _NO = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}


class Given(NamedTuple):
    """What one source says: a phrase for it, and each image's split or ``None``."""

    source: str
    splits: Sequence[str | None]


def column_splits(
    columns: Sequence[Column], settings: DataSettings, findings: Findings
) -> tuple[list[Given], list[Column]]:
    """The splits in the column that is named, or whose values say so, and the other columns."""
    if settings.split_column:
        key = label_key(settings.split_column)
        chosen = [column for column in columns if label_key(column.name) == key][:1]
        if not chosen:
            names = ", ".join(column.name for column in columns) or "nothing"
            findings.faults.append(
                f"Nothing is called {settings.split_column!r}. For `split_column`, see: {names}."
            )
    else:
        chosen = [column for column in columns if _holds_splits(column)]
        folds = [column.name for column in columns if {"fold", "kfold"} & {*words(column.name)}]
        if folds and not chosen:
            findings.remarks.append(
                f"A column of folds is used only with `split_column` and `split_names`, and "
                f"`folds` deals its own: {some(folds)}."
            )
    if settings.split_names and not (chosen or settings.split_column):
        findings.faults.append("`split_names` needs the column's name too, as `split_column`.")
    given = [
        Given(f"the {column.holder} {column.name!r}", _read(column, settings, findings))
        for column in chosen
    ]
    if len(chosen) == 1 and set((_yes_or_no(chosen[0]) or {}).values()) == {"train", None}:
        # Where one column marks the training images, the others are the test.
        pairs = zip(given[0].splits, chosen[0].cells, strict=True)
        splits = ["test" if own is None and cell is not None else own for own, cell in pairs]
        given = [Given(given[0].source, splits)]
    for first, second in combinations(given, 2):
        if any(a and b and a != b for a, b in zip(first.splits, second.splits, strict=True)):
            offer = choices("split_column", [column.name for column in chosen])
            findings.faults.append(f"Several columns give splits, and differ. Choose {offer}.")
    return given, [column for column in columns if not any(column is each for each in chosen)]


def path_splits(paths: Sequence[str], labels: Labels) -> list[Given]:
    """The splits that the images' folders are named after, or else the images themselves."""
    paths = _without_class_folders(paths, labels)
    folders = {path.rpartition("/")[0] for path in paths}
    named = split_folders(folders)
    by_folder: dict[str, str | None] = {}
    for folder in folders:
        on_the_way = [named[name] for name in folder.split("/") if name in named]
        held_out = [split for split in on_the_way if split != "train"]  # as in Training/val
        by_folder[folder] = next(iter(held_out or on_the_way), None)
    if len(set(by_folder.values())) > 1:
        return [Given("its folders", [by_folder[path.rpartition("/")[0]] for path in paths])]
    splits = list(takewhile(bool, (split_named(path.rpartition("/")[2]) for path in paths)))
    are_all_named = len(splits) == len(paths)
    return [Given("its files' names", splits)] if are_all_named and "train" in splits else []


def _without_class_folders(paths: Sequence[str], labels: Labels) -> list[str]:
    """A folder such as ``valid`` is no split if it is named after a class and holds all of that."""
    paths = list(paths)
    for number, name in enumerate(labels.classes):
        if labels.multilabel or not split_named(name):
            continue
        folder = re.compile(rf"(?<![^/]){re.escape(name)}/", re.IGNORECASE)
        rows = (labels.values == number).nonzero()[0]
        if all(folder.search(paths[row]) for row in rows):
            for row in rows:
                paths[row] = folder.sub("", paths[row], count=1)
    return paths


def split_folders(folders: set[str]) -> dict[str, str]:
    """The split of each name, on the way to these folders, that is a split's."""
    named: dict[str, str] = {}
    for level in zip_longest(*(folder.split("/") for folder in folders)):
        names = set(level) - {None}
        own = splits_named(sorted(names))
        # Among many folders, one called "TE" or "Val_17" is someone's.
        if len(names) > _MOST_VALUES and 2 * len(own) < len(names):
            own = {name: split for name, split in own.items() if is_only_a_split(name)}
        named |= own
    return named


def combine(sources: Sequence[Given], count: int) -> tuple[list[str] | None, str]:
    """Each image's split by the first source that gives it one, and a phrase for those sources.

    An image that none mentions is for training, unless the training images are listed too.
    """
    splits: list[str | None] = [None] * count
    used = []
    for source in sources:
        fuller = filled(splits, source.splits)
        if fuller != splits:
            used.append(source.source)
        splits = fuller
    if set(splits) <= {None, "train"} or len(set(splits)) == 1:
        return None, ""
    rest = LEFT_OUT if "train" in splits else "train"
    return [rest if split is None else split for split in splits], " and ".join(dict.fromkeys(used))


def filled(cells: Sequence[str | None], others: Sequence[str | None]) -> list[str | None]:
    """``cells``, with each ``None`` replaced by what ``others`` has in its place."""
    return [other if own is None else own for own, other in zip(cells, others, strict=True)]


def _values(column: Column) -> list[str]:
    return [cell for cell in dict.fromkeys(column.cells) if cell is not None]


def _yes_or_no(column: Column) -> dict[str, str | None] | None:
    """The meaning of each value in a column such as ``is_test``."""
    name = " ".join(word for word in words(column.name) if word not in ("is", "in", "for", "mask"))
    split, keys = split_named(name), {cell: label_key(cell) for cell in _values(column)}
    is_asked = words(column.name)[:1] in (["is"], ["in"]) and split != "val"
    if not (split and (is_asked or is_only_a_split(name))):
        return None
    if not (set(keys.values()) <= _YES | _NO | MISSING and _YES & set(keys.values())):
        return None
    return {cell: split if key in _YES else None for cell, key in keys.items()}


def _holds_splits(column: Column) -> bool:
    values = _values(column)
    if words(column.name) == ["split"]:
        return any(label_key(value) not in MISSING for value in values)
    if len(values) > _MOST_VALUES or len(values) < 2:
        return False
    if _yes_or_no(column) or {"split", "partition"} & {*words(column.name)}:
        return True
    named = set(splits_named(values).values())
    return len(named) > 1 or bool(named - {"val"})


def _read(column: Column, settings: DataSettings, findings: Findings) -> list[str | None]:
    values = _values(column)
    meanings = _yes_or_no(column) or dict[str, str | None](splits_named(values))
    if "train" not in meanings.values():  # only the held-out rows are marked
        meanings = {value: None for value in values if label_key(value) in MISSING} | meanings
    names = dict(pair.rsplit("=", 1) for pair in settings.split_names or [])
    present = {"*", *map(label_key, values)}
    absent = [value for value in names if label_key(value) not in present]
    # With a *, a mistyped value would silently put the held-out images among the others.
    if absent and "*" in names and not findings.ignore_unread:
        findings.faults.append(
            f"`split_names` has {some(absent)}, but the {column.holder} {column.name!r} holds only "
            f"{some(sorted(values), _MOST_VALUES)}."
        )
    names = {label_key(value): split.replace("drop", LEFT_OUT) for value, split in names.items()}
    for value in values:
        meaning = names.get(label_key(value), names.get("*"))
        if meaning is not None:
            meanings[value] = meaning
    unknown = [value for value in values if value not in meanings]
    if unknown:
        example = ",".join(f"{value}={meanings.get(value) or '…'}" for value in values[:6])
        findings.faults.append(
            f"In the {column.holder} {column.name!r} the split must be train, val or test, got "
            f"{some([repr(value) for value in unknown])}. Say which each is, or drop, with "
            f"{assignment('split_names', example)}."
        )
    return [None if cell is None else meanings.get(cell) for cell in column.cells]
