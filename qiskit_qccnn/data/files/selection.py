"""Which files to take: the patterns that choose them, and the kinds to choose between."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from qiskit_qccnn.data.cases import choices, thinned
from qiskit_qccnn.data.formats.registry import image_stem

_MOST_KINDS = 12
# T1 and T2 are words, while the digits of scan1 and scan2 only count.
_TOKEN = re.compile(r"(?<![^\W_])t[12](?!\d)[a-z]*|[^\W\d_]+|\d+")

Kind = tuple[str, ...]
Owner = tuple[str, ...]


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a pattern matches the end of a path, or a folder on it, in any case.

    Example:
        >>> matches = matcher(["*_t1w.nii", "jpeg"])
        >>> [matches(path) for path in ("a/1_T1w.nii", "jpeg/a/1.jpg", "dicom/1.dcm")]
        [True, True, False]
    """
    globs = [
        pattern.replace("\\", "/").strip().removeprefix("./").strip("/") for pattern in patterns
    ]
    globs += [glob.replace("[", "[[]") for glob in globs if "[" in glob]  # a name may have brackets
    either = "|".join(fnmatch.translate(f"*/{glob}/*") for glob in globs)
    match = re.compile(either, re.IGNORECASE).match
    return lambda path: bool(globs) and match(f"/{path}/") is not None


class Kinds:
    """Sorts paths into kinds by the words that many of them have, such as ``masks`` or ``T1w``.

    What is left of a path, such as its numbers, says whose image it is.
    """

    def __init__(self, paths: Sequence[str], always: Sequence[str] = ()) -> None:
        sample = thinned(paths, 2000)
        counts = Counter(word for path in sample for word in set(_TOKEN.findall(path.casefold())))
        least = max(3, len(sample) / 50)
        self._common = {w for w, count in counts.items() if count >= least and not w.isdecimal()}
        self._common.update(always)

    def parted(self, path: str) -> tuple[Kind, Owner]:
        """A path's common words, and the rest of it."""
        tokens = _TOKEN.findall(path.casefold())
        kind = tuple(token for token in tokens if token in self._common)
        return kind, tuple(token for token in tokens if token not in self._common)


def mixed_kinds(paths: Sequence[str], owners: Sequence[Hashable], kinds: Sequence[Kind]) -> str:
    """If most owners have images of several kinds, the settings that choose one."""
    of_owner, of_kind = defaultdict(set), defaultdict(list)
    for owner, kind in zip(owners, kinds, strict=True):
        of_owner[owner].add(frozenset(kind))
    if len(of_owner) < 2 or 2 * sum(len(own) > 1 for own in of_owner.values()) < len(of_owner):
        return ""
    # A word that all of an owner's images have, such as their class, is no part of their kind.
    shared = {owner: frozenset.intersection(*own) for owner, own in of_owner.items()}
    for path, owner, kind in zip(paths, owners, kinds, strict=True):
        if len(of_owner[owner]) > 1:
            of_kind[frozenset(kind) - shared[owner]].append(path)
    largest = sorted(of_kind.values(), key=len, reverse=True)[:_MOST_KINDS]
    largest.sort(key=lambda own: own[0].lower().endswith(".dcm"))  # slowest to read, so last
    globs = dict.fromkeys(_glob_for(own, paths) for own in largest)
    return choices("include", globs)


def _glob_for(own: Sequence[str], everything: Sequence[str]) -> str:
    """The pattern that takes ``own``, and fewest of the others."""
    own, everything = thinned(own, 200), thinned(everything, 997)
    *folders, name = own[0].split("/")
    ending = name
    while not all(path.endswith(ending) for path in own):
        ending = ending[1:]
    extension = name[len(image_stem(name)) :]
    globs = [*folders, f"*{extension}", f"*{ending}"]
    globs += [f"*{word}*" for word in re.findall(r"[^\W_]+", own[0])]
    globs += [f"{folder}/*{ending}" for folder in folders]

    def merit(glob: str) -> tuple[int, int]:
        matches = matcher([glob])
        return sum(map(matches, own)), -sum(map(matches, everything))

    return max(globs, key=merit)
