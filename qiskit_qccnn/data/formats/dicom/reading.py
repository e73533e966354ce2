"""Reads a DICOM picture or volume as a viewer shows it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._text import some
from qiskit_qccnn.data.formats.dicom import values
from qiskit_qccnn.data.formats.dicom.codecs import stored_values
from qiskit_qccnn.data.formats.dicom.files import (
    Plane,
    count_frames,
    describe,
    find_plane,
    frame_header,
    main_stack,
    open_dicom,
    slice_heights,
    text_of,
    why_no_image,
)
from qiskit_qccnn.data.formats.images import (
    NEW_SCALE,
    DicomImage,
    Image,
    ImageSource,
    Range,
    Request,
    check_pixels,
    reading,
)

_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_CHANNEL_ORDER = (
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "EchoNumbers",
    "EffectiveEchoTime",
    "AcquisitionNumber",
    "InstanceNumber",
)
"""What orders the frames that share a position."""

_WIDEST_GAP = 3.05
"""A gap of more than this many times those beside it is a hole, and not a change of spacing."""


class _Frame(NamedTuple):
    """``stored`` is ``(rows, columns, samples)``."""

    stored: np.ndarray
    header: Dataset
    is_enhanced: bool


def read_dicom(source: ImageSource, request: Request) -> Image:
    """A picture, or a volume from a series or from a file of several frames."""
    if isinstance(source, Path):
        source = DicomImage(source, (source,))
    frames, window = _read_frames(source), request.window
    image = _picture(frames[0], window) if len(frames) == 1 else _volume(frames, window)
    return replace(image, tags=source.tags or describe(frames[0].header))


def slice_values(path: Path) -> np.ndarray:
    """The rows and columns of one slice, in the modality's units."""
    with reading(path):
        file = _open_image(path)
        return values.modality_values(stored_values(file)[0, ..., 0], frame_header(file, 0))


def _read_frames(source: DicomImage) -> list[_Frame]:
    frames, faults, seen = [], [], set()
    for path in source.files:
        try:
            with reading(path):
                if source.frame is None:
                    file = _open_image(path, copies=len(source.files))
                else:
                    file = _open_once(path, path.stat().st_mtime_ns)
                identity = text_of(file, "SOPInstanceUID"), str(file.get("ImagePositionPatient"))
                if identity[0] and identity in seen:  # a file that was copied twice is harmless
                    continue
                seen.add(identity)
                for number, stored in enumerate(stored_values(file, source.frame)):
                    header = frame_header(file, source.frame or number)
                    frames.append(_Frame(stored, header, header is not file))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(some(faults, separator=" "))
    return frames


def _open_image(path: Path, copies: int = 1) -> Dataset:
    """A file that holds pixels, unless ``copies`` of its size are more than an image may have."""
    file = open_dicom(path)
    if what := why_no_image(file):
        raise InputError(f"it is {what}")
    if "Rows" not in file or not any(name in file for name in _PIXEL_TAGS):
        raise InputError("it holds no pixels")
    if "TotalPixelMatrixRows" in file and count_frames(file) > 1:
        raise InputError("it holds the tiles of a whole slide; save the regions as pictures")
    check_pixels(copies * count_frames(file) * file.Rows * file.Columns)
    return file


@lru_cache(maxsize=2)
def _open_once(path: Path, modified: int) -> Dataset:
    """A file whose frames are read one by one, which would otherwise be parsed again for each."""
    return _open_image(path)


def _picture(frame: _Frame, window: Range | None) -> Image:
    header = frame.header
    # Reader 1 kept the units of these, and spread the stored bits of all others from 0 to 255.
    was_own_units = header.get("Modality") == "CT" or values.is_rescaled(header)
    if values.is_colour(header):
        if window and header.SamplesPerPixel > 1 and header.BitsStored > 8:
            return Image(frame.stored.transpose(2, 0, 1), False, changes=(NEW_SCALE,))
        pixels, bits = values.colours(frame.stored, header)
        return Image(
            pixels.transpose(2, 0, 1),
            True,
            bits=16 if header.BitsStored == bits == 16 else 8,
            changes=(NEW_SCALE,) if was_own_units else (),
        )
    if window or values.is_measurement(header):
        image = _in_own_units([frame], window)
        image = replace(image, pixels=image.pixels[0], grey_levels=image.bits == 8)
        if not (was_own_units or image.grey_levels):
            image = replace(image, changes=(*image.changes, NEW_SCALE))
        return image
    stored = frame.stored[..., 0]
    pixels = values.grey_levels(stored, header)
    is_as_before = values.is_plain_bytes(header) and np.allclose(
        pixels, 255 - stored if _is_monochrome1(header) else stored, atol=1e-3
    )
    return Image(pixels[None], True, bits=8, changes=() if is_as_before else (NEW_SCALE,))


def _in_own_units(frames: Sequence[_Frame], window: Range | None) -> Image:
    """Grey frames as ``(frames, 1, rows, columns)`` in the modality's units, with NaN as padding.

    Their own windows are not applied, since those often change from one slice to the next.
    """
    pixels = np.empty((len(frames), 1, *frames[0].stored.shape[:2]), np.float32)
    changes = set()
    for target, (samples, header, is_enhanced) in zip(pixels[:, 0], frames, strict=True):
        has_half_a_rescale = ("RescaleSlope" in header) != ("RescaleIntercept" in header)
        if (is_enhanced or has_half_a_rescale) and values.is_rescaled(header):
            changes.add("every rescale is applied")
        target[:] = values.modality_values(samples[..., 0], header)
        if (padding := values.find_padding(samples[..., 0], header)) is not None:
            if not window or target[padding].max() > window[0]:
                changes.add("padding is made black")
            target[padding] = np.nan
    first = frames[0].header
    if values.is_inverted(first) or _is_monochrome1(first):
        changes.add("inversion comes after the window")
    if values.is_inverted(first):
        black, white = window or values.own_window(first) or (np.nanmin(pixels), np.nanmax(pixels))
        np.subtract(black + white, pixels, out=pixels)
    is_bytes = values.is_plain_bytes(first)
    if is_bytes:
        np.nan_to_num(pixels, copy=False)  # black is 0
    return Image(pixels, False, bits=8 if is_bytes else None, changes=tuple(sorted(changes)))


def _is_monochrome1(header: Dataset) -> bool:
    return header.PhotometricInterpretation == "MONOCHROME1"


def _volume(frames: list[_Frame], window: Range | None) -> Image:
    stack = main_stack([find_plane(frame.header) for frame in frames])
    if not stack:  # a film, whose frames follow each other in time
        image = _stacked(frames, window)
        return replace(image, pixels=image.pixels.transpose(1, 2, 3, 0))

    from qiskit_qccnn.data.formats.volumes import upright_volume

    slices = _sort_slices([(frames[number], plane) for number, plane in stack.items()])
    image = _stacked([frame for channels in slices for frame, _ in channels], window)
    rows, columns = image.pixels.shape[2:]
    voxels = image.pixels.reshape(len(slices), -1, rows, columns).transpose(1, 3, 2, 0)
    image = replace(image, pixels=voxels, separate_channels=len(slices[0]) > 1)

    first, last = slices[0][0][1], slices[-1][0][1]
    step = (last.corner - first.corner) / (len(slices) - 1)
    corners = np.array([channels[0][1].corner for channels in slices])
    places = (corners - first.corner) @ first.normal / (step @ first.normal)
    strays = np.linalg.norm(corners - first.corner - np.outer(places, step), axis=1)
    if strays.max() > max(1, np.linalg.norm(first.across)):
        raise InputError(f"its slices are shifted against each other by {strays.max():.3g} mm")
    affine = np.eye(4)
    affine[:3] = np.column_stack([first.across, first.down, step, first.corner])
    return upright_volume(image, np.diag([-1, -1, 1, 1]) @ affine, places)


def _stacked(frames: Sequence[_Frame], window: Range | None) -> Image:
    """The frames as ``(frames, colours, rows, columns)``."""
    if not values.is_colour(frames[0].header):
        return _in_own_units(frames, window)
    pixels = np.stack([values.colours(frame.stored, frame.header)[0] for frame in frames])
    return Image(pixels.transpose(0, 3, 1, 2), False, bits=8)


def _sort_slices(
    placed: list[tuple[_Frame, Plane]],
) -> list[list[tuple[_Frame, Plane]]]:
    """The frames at each position from the lowest up, whatever their names.

    Several frames at every position, such as echoes or phases of contrast, are channels.
    """
    at_height = defaultdict(list)
    for height, pair in zip(slice_heights([plane for _, plane in placed]), placed, strict=True):
        at_height[height].append(pair)
    heights = np.array(sorted(at_height))
    slices = [at_height[height] for height in heights]
    if len({len(channels) for channels in slices}) > 1:
        raise InputError("some of its slices are at the same position, and others are not")
    if len(slices[0]) > 1:
        slices = [sorted(channels, key=_channel_rank) for channels in slices]
    gaps = np.diff(heights)
    beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1]))
    holes = gaps[gaps > _WIDEST_GAP * beside]
    if len(gaps) > 1 and holes.size:
        raise InputError(
            f"its slices are {np.median(gaps):g} mm apart but for a gap of {holes.max():g} mm, "
            f"so some are missing"
        )
    return slices


def _channel_rank(placed: tuple[_Frame, Plane]) -> list[float]:
    return [float(np.ravel(placed[0].header.get(name) or 0)[0]) for name in _CHANNEL_ORDER]
