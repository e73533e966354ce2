"""Reads and resizes images, and gathers what is wrong with them so that one message says it all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._text import some
from qiskit_qccnn._threads import thread_pool
from qiskit_qccnn.data.formats.axes import ChannelAxis, as_images, axis_for_model
from qiskit_qccnn.data.formats.images import NEW_SCALE, Image, ImageSource
from qiskit_qccnn.data.formats.registry import read_image
from qiskit_qccnn.data.pixels.preprocessing import Preprocessing
from qiskit_qccnn.data.pixels.scales import MOST_NAMES, Extent, contrast, odd_in_set

_GREY_PICTURE = "a picture in grey levels"
_OWN_PICTURE = "a picture in its own units (such as Hounsfield's)"


class Survey:
    """Takes images through the steps before normalisation, and remembers what it has seen.

    Args:
        steps: The steps.
        measures_bytes: Whether 8-bit files get an extent. Training has no use for theirs.

    Attributes:
        unreadable: A message for each file that could not be read.
        extents: The values of the images that are of the right kind.
        eight_bit: The names of the 8-bit images.
    """

    def __init__(self, steps: Preprocessing, measures_bytes: bool = False) -> None:
        self.steps, self._measures_bytes = steps, measures_bytes
        self.unreadable: list[str] = []
        self.extents: list[Extent] = []
        self.eight_bit: list[str] = []
        self._kind = _kind(
            len(steps.size), steps.grey_levels, steps.channels, steps.separate_channels
        )
        self._names_by_kind: dict[str, list[str]] = defaultdict(list)
        self._names_by_change: dict[str, list[str]] = defaultdict(list)

    def read_files(self, sources: Sequence[ImageSource], progress: bool) -> Iterator[Image]:
        """Each file that suits the steps, resized. The others are recorded as faults."""
        with thread_pool() as pool:
            results = tracked(pool.map(self._read, sources), len(sources), "Reading", progress)
            for result, source in zip(results, sources, strict=True):
                if isinstance(result, str):
                    self.unreadable.append(result)
                elif self._admit(str(source), *result):
                    yield result[0]

    def resize_files(self, sources: Sequence[ImageSource], progress: bool = False) -> np.ndarray:
        """What ``read_files`` gives, as one array. It is whole only if there are no faults."""
        resized = self.steps.allocate(len(sources))
        for row, image in enumerate(self.read_files(sources, progress)):
            resized[row] = image.pixels
        return resized

    def read_array(self, array: np.ndarray, name: str, axis: ChannelAxis | None) -> np.ndarray:
        """The images of an array resized, or none of them if they do not suit the steps."""
        steps = self.steps
        trained = steps.trained_on.channel_axis if steps.trained_on else None
        axis = axis or axis_for_model(array.shape, len(steps.size), steps.channels, trained)
        images = as_images(array, name, axis)
        example = Image.from_array(images[0])
        if len(example.pixels) == 3:  # an array does not say whether three channels are colours
            example = replace(example, separate_channels=steps.separate_channels)
        if not self._admit(name, example, self._kind_of(example), None):
            return steps.allocate(0)
        resized = steps.resize_arrays(images)
        whole = replace(example, pixels=images.swapaxes(0, 1))
        self.extents.append(self._extent(name, whole, resized.swapaxes(0, 1)))
        return resized

    def faults_of_set(self) -> list[str]:
        """What stands in the way of training on these images."""
        faults, kinds = list(self.unreadable), self._names_by_kind
        if len(kinds) > 1:
            groups = {f"files that are {kind}": names for kind, names in kinds.items()}
            faults.append(f"{contrast(groups)} All must be of one kind.{_remedy(*kinds)}")
        if not (self.steps.window or self.steps.pixel_range):
            faults += odd_in_set(self.extents, self.eight_bit)
        return faults or self.faults_for_model()

    def faults_for_model(self) -> list[str]:
        """What stands in the way of a model with these steps, apart from the images' scale."""
        faults = list(self.unreadable)
        for change, names in self._names_by_change.items():
            faults.append(
                f"This model was trained by a release that read these files differently (now "
                f"{change}): {some(names, MOST_NAMES)}. Train it again with this release, by the "
                f"same command with a new `out`."
            )
        for found, names in self._names_by_kind.items():
            if found != self._kind:
                verb = "is" if len(names) == 1 else "are each"
                faults.append(
                    f"{some(names, MOST_NAMES)} {verb} {found}, but the model's images must all "
                    f"be {self._kind}.{_remedy(found, self._kind, can_resize=False)}"
                )
        return faults

    def _read(self, source: ImageSource) -> tuple[Image, str, Extent | None] | str:
        """A file's image, kind and extent, or why it cannot be read. Threads call this."""
        steps = self.steps
        window, flat = steps.pixel_range or steps.window, len(steps.size) == 2
        size = steps.size if flat and not window else None
        try:
            image = read_image(
                source, size=size, colour=steps.channels > 1, window=window, flat=flat
            )
        except InputError as error:
            return str(error)
        kind, extent = self._kind_of(image), None
        if kind != self._kind:
            return image, kind, extent
        resized = steps.resize(image.pixels[None], image.bits, image.spacing)[0]
        if image.bits != 8 or self._measures_bytes:
            extent = self._extent(str(source), image, resized)
        resized = np.broadcast_to(resized, (steps.channels, *steps.size))
        return replace(image, pixels=resized), kind, extent

    def _admit(self, name: str, image: Image, kind: str, extent: Extent | None) -> bool:
        """Record an image that could be read, and tell whether it suits the steps."""
        changes = [
            each for each in image.changes if each != NEW_SCALE or not self.steps.pixel_range
        ]
        if changes and self.steps.reader == 1:
            self._names_by_change[" and ".join(changes)].append(name)
            return False
        self._names_by_kind[kind].append(name)
        if extent:
            self.extents.append(extent)
        if image.bits == 8 and kind == self._kind:
            self.eight_bit.append(name)
        return kind == self._kind

    def _kind_of(self, image: Image) -> str:
        # A range of pixels gives any image the model's units.
        grey_levels = self.steps.grey_levels if self.steps.pixel_range else image.grey_levels
        return _kind(image.pixels.ndim - 1, grey_levels, len(image.pixels), image.separate_channels)

    def _extent(self, name: str, image: Image, resized: np.ndarray) -> Extent:
        # An extent is in the file's units, which a range of pixels takes from the resized image.
        in_own_units = image.pixels if self.steps.pixel_range else resized
        return Extent.of(name, image.bits, image.pixels, in_own_units)


def _kind(dims: int, grey_levels: bool, channels: int, are_separate: bool) -> str:
    """What all images of a model have in common, in words. Grey and colour may be mixed."""
    picture = _GREY_PICTURE if grey_levels else _OWN_PICTURE
    kind = "a volume" if dims == 3 else picture
    return f"{kind} with {channels} channels" if are_separate else kind


def _remedy(*kinds: str, can_resize: bool = True) -> str:
    if set(kinds) == {_GREY_PICTURE, _OWN_PICTURE}:
        return (
            " Grey levels are uint8, from 0 for black to 255 for white. For other values, say "
            "which are black and white with `pixel_range='LOW,HIGH'`."
        )
    if can_resize and "a volume" in kinds and any("picture" in kind for kind in kinds):
        return " A `size` of two numbers, as 28x28, makes each DICOM slice a picture."
    return ""
