"""From the stored values of a DICOM frame to what a viewer shows (PS3.4, N.2).

The order is the standard's: the modality's rescale or table, then the window, then inversion.
pydicom does the arithmetic of the first two.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing

from qiskit_qccnn.data.formats.images import Range

_MEASURING = ("CT", "PT", "RTDOSE")
"""Modalities whose values mean the same in every file, which a window for each would undo."""

_CACHED_PIXELS = 2**15
"""Looking pixels up in parts that fit the processor's cache takes half the time."""


def is_measurement(header: Dataset) -> bool:
    """Whether a grey frame keeps its own units unless the user gives a window."""
    has_floats = "FloatPixelData" in header or "DoubleFloatPixelData" in header
    return has_floats or header.get("Modality") in _MEASURING or header.get("RescaleType") == "HU"


def is_colour(header: Dataset) -> bool:
    """Whether a frame has colours, in its samples or through a palette."""
    return header.SamplesPerPixel > 1 or header.PhotometricInterpretation == "PALETTE COLOR"


def is_rescaled(header: Dataset) -> bool:
    """Whether the modality's values differ from the stored ones."""
    return bool(header.get("ModalityLUTSequence")) or _rescale(header) != (1, 0)


def is_plain_bytes(header: Dataset) -> bool:
    """Whether the stored values are grey levels from 0 to 255 already."""
    is_bytes = header.get("BitsStored") == 8 and not header.get("PixelRepresentation")
    return is_bytes and not is_rescaled(header) and not is_measurement(header)


def is_inverted(header: Dataset) -> bool:
    """Whether the lowest value is shown as white. Where both tags say so, that happens once."""
    if shape := header.get("PresentationLUTShape"):
        return shape == "INVERSE"
    return header.PhotometricInterpretation == "MONOCHROME1"


def own_window(header: Dataset) -> Range | None:
    """The values that the frame's first window shows as black and as white."""
    if (found := _centre_and_width(header)) is None:
        return None
    centre, width = found
    return centre - width / 2, centre + width / 2 - 1


def colours(stored: np.ndarray, header: Dataset) -> tuple[np.ndarray, int]:
    """Red, green and blue from 0 to 255 along the last axis, and the bits that they had."""
    bits = header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored[..., 0], header)[..., :3]
        bits = 8 * stored.itemsize
    return stored.astype(np.float32) * np.float32(255 / (2**bits - 1)), bits


def modality_values(stored: np.ndarray, header: Dataset) -> np.ndarray:
    """The values in the modality's units, such as Hounsfield's."""
    if header.get("ModalityLUTSequence"):
        stored = stored.astype(np.int64)  # pydicom's indices into the table would overflow
    elif _rescale(header) == (1, 0):
        return stored.astype(np.float32)
    elif not (header.get("RescaleSlope") and header.get("RescaleIntercept")):
        # pydicom needs both, and files leave one out or empty.
        header.RescaleSlope = header.get("RescaleSlope") or 1
        header.RescaleIntercept = header.get("RescaleIntercept") or 0
    return apply_modality_lut(stored, header).astype(np.float32)


def find_padding(stored: np.ndarray, header: Dataset) -> np.ndarray | None:
    """Which pixels only fill the frame around the field of view, if any do."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    value = header.get(f"{prefix}PixelPaddingValue")
    if not isinstance(value, int | float):
        return None
    limit = header.get(f"{prefix}PixelPaddingRangeLimit")
    # Files give -2000 as 63536 and the like, which the cast to the pixels' type undoes.
    ends = np.array([value, limit if isinstance(limit, int | float) else value])
    low, high = np.sort(ends.astype(stored.dtype))
    # The standard puts padding outside the range of the image. A value inside it is a mistake of
    # the header, such as 0 in a signed CT, where that is water.
    if stored.min() < low and stored.max() > high:
        return None
    padding = (stored >= low) & (stored <= high)
    return padding if padding.any() else None


def grey_levels(stored: np.ndarray, header: Dataset) -> np.ndarray:
    """A grey frame from 0 to 255, through its own window or else from its lowest to its highest."""
    padding = find_padding(stored, header)

    def show(levels: np.ndarray) -> np.ndarray:
        values = modality_values(levels, header)
        if header.get("VOILUTSequence"):
            shown = _through_table(values, header)
        elif window := _centre_and_width(header):
            screen = _screen(*window, header.get("VOILUTFunction") or "LINEAR")
            with np.errstate(over="ignore"):  # the far tail of a sigmoid
                shown = apply_windowing(values, screen)
        elif is_plain_bytes(header):
            shown = values
        else:
            measured = stored if padding is None or padding.all() else stored[~padding]
            in_use = values[(levels >= measured.min()) & (levels <= measured.max())]
            shown = _stretched(values, in_use)
        return (255 - shown if is_inverted(header) else shown).astype(np.float32)

    shown = _once_for_each_value(show, stored)
    if padding is not None:
        shown[padding] = 0
    return shown


def _once_for_each_value(
    function: Callable[[np.ndarray], np.ndarray], stored: np.ndarray
) -> np.ndarray:
    """``function(stored)``. A radiograph has millions of pixels, but only thousands of values."""
    low, high = int(stored.min()), int(stored.max())
    if high - low >= stored.size:
        return function(stored)
    table = function(np.arange(low, high + 1))
    result = np.empty(stored.shape, np.float32)
    values, targets = stored.reshape(-1), result.reshape(-1)
    for start in range(0, len(values), _CACHED_PIXELS):
        part = slice(start, start + _CACHED_PIXELS)
        table.take(values[part].astype(np.intp) - low, out=targets[part], mode="clip")
    return result


@lru_cache(maxsize=64)
def _screen(centre: float, width: float, function: str) -> Dataset:
    """A header of 8 bits, since pydicom maps a window onto the range of the stored bits."""
    screen = Dataset()
    screen.PhotometricInterpretation = "MONOCHROME2"
    screen.BitsStored, screen.PixelRepresentation = 8, 0
    screen.WindowCenter, screen.WindowWidth = f"{centre:.9g}", f"{width:.9g}"
    screen.VOILUTFunction = "LINEAR_EXACT" if function == "LINEAR" and width < 1 else function
    return screen


def _through_table(values: np.ndarray, header: Dataset) -> np.ndarray:
    table = header.VOILUTSequence[0]
    count, first, _ = table.LUTDescriptor
    # pydicom keeps the indices in the entries' type, where those of an 8-bit table would overflow.
    table.LUTDescriptor[2] = 16
    inputs = first + np.arange(count or 2**16)
    entries = apply_voi(inputs, header).astype(np.float32)
    return np.interp(values, inputs, _stretched(entries, entries))


def _stretched(values: np.ndarray, in_use: np.ndarray) -> np.ndarray:
    """``values`` on the scale where ``in_use`` runs from 0 to 255."""
    return (values - in_use.min()) * (255 / (float(np.ptp(in_use)) or 1))


def _rescale(header: Dataset) -> tuple[float, float]:
    return float(header.get("RescaleSlope") or 1), float(header.get("RescaleIntercept") or 0)


def _centre_and_width(header: Dataset) -> tuple[float, float] | None:
    centres, widths = header.get("WindowCenter"), header.get("WindowWidth")
    if centres in (None, "") or not widths:
        return None
    centre, width = float(np.ravel(centres)[0]), float(np.ravel(widths)[0])
    return (centre, width) if width > 0 else None
