"""A decoding plugin for pydicom, by which imagecodecs decodes all JPEG but the 8-bit lossy kind.

pydicom's own plugins for lossless JPEG are pylibjpeg-libjpeg, which is under the GPL, and GDCM,
which lacks 12-bit JPEG and can end the process on a damaged file. Pillow fails on some JPEG 2000.
"""

from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

from qiskit_qccnn._checks import InputError

_PLUGIN = "qiskit_qccnn"
_JPEG = [uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1]
_JPEG_2000 = [
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
]
_SYNTAXES = [*_JPEG, *uid.JPEGLSTransferSyntaxes, *_JPEG_2000]
_END_OF_IMAGE = b"\xff\xd9"


def stored_values(file: Dataset, frame: int | None = None) -> np.ndarray:
    """One frame of a file, or all, as ``(frames, rows, columns, samples)``. Colour is RGB."""
    plugin = _plugin(file)
    try:
        stored = pixel_array(file, index=frame, decoding_plugin=plugin)
    except RuntimeError as error:
        cause = str(error).rpartition(f"{plugin}: ")[2] if plugin else error
        raise InputError(f"its pixels cannot be decoded: {cause}") from error
    return stored.reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel)


def _plugin(file: Dataset) -> str:
    """The plugin is always named, so that the pixels do not depend on what else is installed."""
    syntax = file.file_meta.TransferSyntaxUID
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and file.BitsStored <= 8:
        return "pillow"
    if syntax == uid.RLELossless:
        return "pydicom"
    return _PLUGIN if syntax in _SYNTAXES else ""


def is_available(syntax: str) -> bool:
    """Whether this plugin decodes a transfer syntax. pydicom asks by this name."""
    return syntax in _SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """The samples of one frame, pixel by pixel, in the colour space that they were encoded in."""
    import imagecodecs

    if _END_OF_IMAGE not in encoded:  # libjpeg would fill in the rest with grey
        raise InputError("the frame is cut short")
    shape = runner.rows, runner.columns, runner.samples_per_pixel
    # With a buffer to fill, a frame that claims to be larger than its header says is refused.
    room: Any = bytearray(4 * shape[0] * shape[1] * shape[2])
    if runner.transfer_syntax in _JPEG:
        # The same space on both sides stops libjpeg from converting, which is pydicom's task.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space, out=room)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(encoded, out=room)
    else:
        frame = imagecodecs.jpeg2k_decode(encoded, planar=False, out=room)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    if np.atleast_3d(frame).shape != shape:
        raise InputError(f"the frame has the shape {frame.shape}, and its header says {shape}")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    runner.set_option("planar_configuration", 0)
    return frame.tobytes()


for _syntax in _SYNTAXES:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
