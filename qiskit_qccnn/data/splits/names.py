"""The ways in which people write "train", "val" and "test"."""

import re
from functools import lru_cache

from qiskit_qccnn._tables import plain, words

_SUFFIX = "(?:s|sets?|data|list|split)?"
_WORDS = {
    "train": re.compile(rf"train(?:ing|val|valid)?{_SUFFIX}"),
    "val": re.compile(rf"(?:val|valid|validate|validation|dev|tune|tuning){_SUFFIX}"),
    "test": re.compile(rf"(?:test|testing|holdout|heldout){_SUFFIX}"),
}
_ALONE = {
    **dict.fromkeys(["tr", "trn", "learn", "learning"], "train"),
    **dict.fromkeys(["va", "vl", "development"], "val"),
    **dict.fromkeys(["te", "ts", "tst", "eval", "evaluation"], "test"),
}
"""These mean a split only as a whole name, and only beside another split's."""


@lru_cache(2**12)
def split_named(name: str) -> str | None:
    """The split that a name speaks of.

    Example:
        >>> [split_named(name) for name in ("a. Training Set", "train_val_list", "train_test")]
        ['train', 'train', None]
    """
    parts = words(re.sub(r"(?i)(?<=h[eo]ld)[\W_]out", "out", name))
    found = {split for split, word in _WORDS.items() if any(map(word.fullmatch, parts))}
    if found == {"train", "val"}:  # such a list has all that is not for testing
        return "train"
    return found.pop() if len(found) == 1 else None


def is_only_a_split(name: str) -> bool:
    """Whether a name says nothing besides, as ``test_set`` does and ``stress_test`` does not."""
    return any(word.fullmatch(plain(name)) for word in _WORDS.values())


def splits_named(names: list[str]) -> dict[str, str]:
    """The split of each of some alternatives, such as a column's values, that speaks of one."""
    found = {name: split for name in names if (split := split_named(name))}
    has_test = "test" in found.values()
    short = {name: _ALONE[plain(name)] for name in names if plain(name) in _ALONE}
    for name, split in short.items():
        # Evaluation is the test, unless there is one beside it.
        found[name] = "val" if has_test and plain(name).startswith("eval") else split
    if len(set(found.values())) < 2:
        return {name: split for name, split in found.items() if is_only_a_split(name)}
    return found
