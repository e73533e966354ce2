"""Tells masks from images, by their pixels, their names, and the images that they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data.cases import thinned
from qiskit_qccnn.data.files.selection import Kind, Kinds, Owner
from qiskit_qccnn.data.formats.registry import image_stem, read_image
from qiskit_qccnn.data.splits.names import split_named

_MASK = {"mask", "masks"}
_MAYBE_MASK = {"seg", "segs", "segmentation", "segmentations", "gt", "groundtruth"}
_PROBES, _MOST_LEVELS, _MOST_KINDS = 5, 16, 200


def find_masks(root: Path, paths: Sequence[str], has_class_folders: bool) -> set[str]:
    """The masks among image files.

    Files are judged a kind at a time, such as all that end in ``_roi``. A kind is masks on any two
    of three signs: its files hold only a few values, they pair up with other files that hold many,
    and their names say so.

    Args:
        root: The folder that the paths start from.
        paths: The image files.
        has_class_folders: Whether two top folders may be classes that number their images alike.
    """
    kinds = Kinds(paths, always=[*_MASK, *_MAYBE_MASK])
    members: dict[Kind, list[tuple[str, Owner]]] = defaultdict(list)
    parted_folder = cache(kinds.parted)
    for path in paths:
        folder, _, name = path.rpartition("/")
        stem = image_stem(name)
        kind, whose = kinds.parted(stem)
        members[*parted_folder(folder)[0], *kind, name[len(stem) :].lower()].append((path, whose))
    if len(members) < 2:
        return set()

    unnamed: dict[Owner, list[tuple[Kind, str]]] = defaultdict(list)
    for kind, own in members.items():
        if not _says_mask(kind):
            for path, whose in own:
                unnamed[whose].append((kind, path))
    masks: set[str] = set()
    for kind in sorted(members, key=lambda each: -len(members[each]))[:_MOST_KINDS]:
        own = members[kind]
        probes = dict(own[:: 1 + (len(own) - 1) // _PROBES])
        # A blood cell's class may be called SEG, so that word alone does not reach across folders.
        anywhere = not has_class_folders and _MAYBE_MASK.isdisjoint(kind)
        partners = [
            found
            for path, whose in probes.items()
            if (found := _partners(path, kind, unnamed.get(whose, []), anywhere))
        ]
        is_paired = 2 * len(partners) >= len(probes)
        if _says_mask(kind):
            is_mask = is_paired or (bool(unnamed) and _are_flat(root, probes))
        else:  # in a set of drawings, the partners hold few values too
            is_mask = is_paired and _are_flat(root, probes) and not _are_flat(root, partners[0])
        if is_mask:
            masks.update(path for path, _ in own)
    return masks


def _partners(
    path: str, kind: Kind, namesakes: list[tuple[Kind, str]], anywhere: bool
) -> list[str]:
    """One file of each other kind that may be of the same image."""
    found: dict[Kind, str] = {}
    for its_kind, other in namesakes:
        is_new_kind = its_kind != kind and its_kind not in found
        if is_new_kind and (anywhere or _share_a_folder(path, other)):
            found[its_kind] = other
    return list(found.values())


def _says_mask(kind: Kind) -> bool:
    return not (_MASK | _MAYBE_MASK).isdisjoint(kind)


def _share_a_folder(first: str, second: str) -> bool:
    own, other = first.split("/")[:-1], second.split("/")[:-1]
    return own == other or any(not split_named(name) for name in {*own} & {*other})


def _are_flat(root: Path, paths: Iterable[str]) -> bool:
    """Whether each file holds only a few values, but for the ripples of a JPEG."""
    for path in paths:
        try:
            pixels = thinned(read_image(root / path).pixels[0].ravel(), 2**20)
        except InputError:
            return False  # it stays an image, so that reading it names the fault
        if len(np.unique(pixels)) > min(_MOST_LEVELS, 1 + pixels.size // 8):
            black, *greys, white = np.histogram(pixels, 4)[0]
            if 4 * sum(greys) > min(black, white):
                return False
    return True
