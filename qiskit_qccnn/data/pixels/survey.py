"""Gathers what is wrong with images as they are read, so that one message can say it all."""

from collections import defaultdict
from dataclasses import dataclass, field

from qiskit_qccnn._text import some
from qiskit_qccnn.data.formats.images import Bits, Image
from qiskit_qccnn.data.pixels.scales import MOST_NAMES, Extent, contrast, odd_in_set

GREY_PICTURE = "a picture in grey levels"
OWN_PICTURE = "a picture in its own units (such as Hounsfield's)"


def kind_of(dims: int, grey_levels: bool, separate_channels: int) -> str:
    """What all images of a model have in common. Grey and colour may be mixed."""
    picture = GREY_PICTURE if grey_levels else OWN_PICTURE
    kind = "a volume" if dims == 3 else picture
    return f"{kind} with {separate_channels} channels" if separate_channels else kind


def kind_of_image(image: Image) -> str:
    """``kind_of`` one image."""
    channels = len(image.pixels) if image.separate_channels else 0
    return kind_of(image.pixels.ndim - 1, image.grey_levels, channels)


@dataclass
class Survey:
    """What has been seen of a set of images.

    Attributes:
        measures_bytes: Whether 8-bit images get an extent. Training has no use for theirs.
        unreadable: A message for each file that could not be read.
        kinds: The names of the images of each kind.
        changed: The names of the images that a stored model would get other pixels of, by cause.
        extents: The values of the images that are of the right kind.
        eight_bit: The names of the 8-bit ones among those.
    """

    measures_bytes: bool = False
    unreadable: list[str] = field(default_factory=list)
    kinds: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    changed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    extents: list[Extent] = field(default_factory=list)
    eight_bit: list[str] = field(default_factory=list)

    def add(self, name: str, kind: str, bits: Bits, extent: Extent | None) -> None:
        """Record an image that could be read."""
        self.kinds[kind].append(name)
        if extent:
            self.extents.append(extent)
        if bits == 8:
            self.eight_bit.append(name)

    def faults_of_set(self, compare_scales: bool) -> list[str]:
        """What stands in the way of training on these images."""
        faults = list(self.unreadable)
        if len(self.kinds) > 1:
            groups = {f"files that are {kind}": names for kind, names in self.kinds.items()}
            faults.append(f"{contrast(groups)} All must be of one kind.{_remedy(*self.kinds)}")
        if compare_scales:
            faults += odd_in_set(self.extents, self.eight_bit)
        return faults

    def faults_for_model(self, kind: str) -> list[str]:
        """What stands in the way of a model of this ``kind``, apart from the images' scale."""
        faults = list(self.unreadable)
        for change, names in self.changed.items():
            faults.append(
                f"This model was trained by a release that read these files differently (now "
                f"{change}): {some(names, MOST_NAMES)}. Train it again with this release, by the "
                f"same command with a new --out."
            )
        for found, names in self.kinds.items():
            if found != kind:
                verb = "is" if len(names) == 1 else "are each"
                faults.append(
                    f"{some(names, MOST_NAMES)} {verb} {found}, but the model's images must all "
                    f"be {kind}.{_remedy(found, kind, can_resize=False)}"
                )
        return faults


def _remedy(*kinds: str, can_resize: bool = True) -> str:
    if set(kinds) == {GREY_PICTURE, OWN_PICTURE}:
        return (
            " Grey levels are uint8, from 0 for black to 255 for white. For other values, say "
            "which are black and white with --pixel-range LOW,HIGH."
        )
    if can_resize and "a volume" in kinds and any("picture" in kind for kind in kinds):
        return " A --size of two numbers, as 28x28, makes each DICOM slice a picture."
    return ""
