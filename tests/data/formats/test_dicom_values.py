"""What a DICOM file shows, against the standard's formulas and against highdicom."""

import gzip
from pathlib import Path

import highdicom
import imagecodecs
import numpy as np
import pydicom
import pytest
from data.samples import dicom, enhanced, item, lookup_table, raw, resized
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.data.formats.registry import is_image, read_image


@pytest.fixture
def stored(rng):
    values = rng.integers(1, 4095, (80, 70), dtype=np.uint16)
    values[0, :2] = 0, 4095
    return values


def prepared(path, **settings):
    shape = read_image(path).pixels.shape[1:]
    return resized([path], size=shape, **settings)[0, 0]


@pytest.mark.parametrize("modality", ["DX", "MR"])
@pytest.mark.parametrize("own_window", [True, False])
@pytest.mark.parametrize("window", [None, "0,4095"])
def test_one_picture_is_the_same_however_it_is_stored(stored, modality, own_window, window):
    tags = {"Modality": modality}
    if own_window:
        tags |= {"WindowCenter": 2048, "WindowWidth": 4096}
    inverse = {"PresentationLUTShape": "INVERSE"}
    signed = stored.astype(np.int16) - 2000
    paths = [
        dicom("12.dcm", stored, bits=12, **tags),
        dicom("16.dcm", stored, **tags),
        dicom("one.dcm", 4095 - stored, "MONOCHROME1", **tags),
        dicom("shape.dcm", 4095 - stored, **inverse, **tags),
        dicom("both.dcm", 4095 - stored, "MONOCHROME1", 12, **inverse, **tags),
        dicom("signed.dcm", signed, RescaleIntercept=2000, **tags),
        dicom("slope.dcm", stored * 4, RescaleSlope=0.25, RescaleIntercept="", **tags),
        dicom(
            "table.dcm",
            4095 - stored,
            ModalityLUTSequence=lookup_table(range(4095, -1, -1)),
            **tags,
        ),
    ]
    expected = stored if window else stored / 4095 * 255
    for path in paths:
        assert_allclose(prepared(path, window=window), expected, atol=1e-3, err_msg=str(path))


@pytest.mark.parametrize("side", [8, 80], ids=["each pixel", "each value"])
def test_the_modality_table_comes_first_then_the_window_then_inversion(stored, side):
    stored = stored[:side, :side].copy()
    entries = (np.arange(4096) ** 2 // 4096).astype(np.uint16)
    tags = {"WindowCenter": [1000, 5], "WindowWidth": [801, 5]}
    path = dicom(
        "a.dcm", stored, "MONOCHROME1", 12, ModalityLUTSequence=lookup_table(entries), **tags
    )
    values = entries[stored].astype(float)
    windowed = ((values - 999.5) / 800 + 0.5).clip(0, 1)  # PS3.3, C.11.2.1.2.1
    assert_allclose(prepared(path), 255 * (1 - windowed), atol=1e-3)
    assert_allclose(prepared(path, window="100,900"), 1000 - values.clip(100, 900))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("shape", [None, "IDENTITY", "INVERSE"])
@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID", "table"])
def test_a_picture_equals_highdicoms(stored, photometric, shape, function):
    tags = {"RescaleSlope": 1, "RescaleIntercept": -100, "WindowCenter": 1500, "WindowWidth": 900}
    if function == "table":
        tags["VOILUTSequence"] = lookup_table(np.sqrt(np.arange(3000)) * 900 + 7, first=200)
    else:
        tags["VOILUTFunction"] = function
    if shape:
        tags["PresentationLUTShape"] = shape
    path = dicom("a.dcm", stored, photometric, 12, Modality="MG", **tags)
    theirs = highdicom.imread(path).get_frame(1, apply_voi_transform=True)
    assert_allclose(prepared(path), 255 * theirs, atol=1e-2)


@pytest.mark.parametrize("bits", [8, 12])
def test_a_window_table_of_any_depth(stored, bits):
    entries = np.arange(4096) >> (12 - bits)
    path = dicom("a.dcm", stored, VOILUTSequence=lookup_table(entries, bits=bits))
    assert_allclose(prepared(path), entries[stored] / entries.max() * 255, atol=1e-3)


def test_signed_values_that_span_their_type(rng):
    stored = rng.integers(-(2**15), 2**15, (300, 300), dtype=np.int16)
    expected = (stored - float(stored.min())) / np.ptp(stored.astype(float)) * 255
    assert_allclose(
        prepared(dicom("a.dcm", stored, WindowCenter=0, WindowWidth=0)), expected, atol=1e-3
    )


@pytest.mark.parametrize(
    ("values", "tags"),
    [
        ([-2000], [("PixelPaddingValue", "SS", -2000)]),
        ([-32768], [("PixelPaddingValue", "SS", -32768)]),
        ([-2000], [("PixelPaddingValue", "US", 63536)]),
        ([30000], [("PixelPaddingValue", "SS", 30000)]),
        ([-9, -20, -14], [("PixelPaddingValue", "SS", -9), ("PixelPaddingRangeLimit", "SS", -20)]),
    ],
)
def test_padding_is_black_and_sets_no_scale(stored, values, tags):
    signed = stored.astype(np.int16)
    signed[1:4, :3] = values
    stored[1:4, :3] = 0
    for modality, expected in ("CT", stored - 1024.0), ("MG", stored / 4095 * 255):
        file = pydicom.dcmread(dicom("a.dcm", signed, Modality=modality, RescaleIntercept=-1024))
        for tag in tags:
            file.add_new(*tag)
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.save_as("a.dcm")
        assert_allclose(prepared(Path("a.dcm")), expected, atol=1e-3)
        assert (prepared(Path("a.dcm"), window="-1500,0")[1:4, :3] == -1500).all()


def test_mr_from_two_scanners_is_one_set(rng):
    stored = rng.integers(1500, size=(24, 8, 8), dtype=np.uint16)
    slopes = [1, 1, 1.7] * 8
    for k, slope in enumerate(slopes):
        tags = {"RescaleSlope": slope, "RescaleIntercept": 0} if slope != 1 else {}
        dicom(f"set/{'ab'[k % 2]}/{k}.dcm", stored[k], Modality="MR", **tags)
    assert len(raw(load_dataset("set"))) == 24
    data = load_dataset(DataSettings(dataset="set", size=8, window="0,1500"))
    assert (data.preprocessing.centre, data.preprocessing.spread) == (750, 750)
    for name, pixels in raw(data).items():
        k = int(Path(name).stem)
        assert_allclose(pixels[0], (stored[k] * slopes[k]).clip(0, 1500), atol=1e-2)


def test_a_padding_value_among_the_tissues_is_ignored():
    units = np.arange(-8, 8, dtype=np.int16).reshape(4, 4)
    assert_array_equal(prepared(dicom("a.dcm", units, Modality="CT", PixelPaddingValue=0)), units)


def test_enhanced_ct_has_each_frames_rescale(stored):
    assert_array_equal(prepared(enhanced("one.dcm", stored, [0])), stored - 1024.0)
    path = enhanced("three.dcm", np.stack([stored] * 3), [4, 0, 2], slopes=[3, 1, 2])
    upright = np.stack([stored * slope - 1024.0 for slope in (1, 2, 3)]).T[::-1, ::-1]
    assert_array_equal(read_image(path).pixels, [upright])
    assert read_image(path).spacing == (1, 1, 2)


@pytest.mark.parametrize(
    ("name", "dtype"), [("FloatPixelData", "<f4"), ("DoubleFloatPixelData", "<f8")]
)
def test_float_pixels_keep_their_units(rng, name, dtype):
    values = rng.normal(size=(6, 5)).astype(dtype)
    file = pydicom.dcmread(dicom("a.dcm", np.zeros((6, 5), np.uint16), Modality="MR"))
    del file.PixelData, file.BitsStored, file.HighBit, file.PixelRepresentation
    file.update({name: values.tobytes(), "BitsAllocated": 8 * values.itemsize})
    file.save_as("a.dcm")
    assert_allclose(prepared(Path("a.dcm")), values, rtol=1e-6)


def compressed(path, syntax, frame):
    file = pydicom.dcmread(path)
    file.file_meta.TransferSyntaxUID = syntax
    file.PixelData = encapsulate([bytes(frame)])
    file["PixelData"].is_undefined_length, file["PixelData"].VR = True, "OB"
    file.save_as("packed.dcm")
    return Path("packed.dcm")


def lossless_jpeg(predictor):
    def encode(pixels, bits):
        unsigned = pixels.view(f"u{pixels.itemsize}") & (2**bits - 1)
        space = {"colorspace": "RGB", "outcolorspace": "RGB"} if pixels.ndim == 3 else {}
        return imagecodecs.jpeg8_encode(
            unsigned, lossless=True, predictor=predictor, bitspersample=bits, **space
        )

    return encode


ENCODERS = {
    uid.JPEGLosslessSV1: lossless_jpeg(1),
    uid.JPEGLossless: lossless_jpeg(6),
    uid.JPEG2000Lossless: lambda pixels, bits: imagecodecs.jpeg2k_encode(
        pixels, codecformat="J2K", reversible=True, bitspersample=bits, mct=False
    ),
    uid.HTJ2KLossless: lambda pixels, _: imagecodecs.htj2k_encode(pixels, reversible=True),
    uid.JPEGLSLossless: None,
    uid.RLELossless: None,
}


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("kind", ["8", "12", "signed 12", "signed 16", "RGB 8", "RGB 16"])
def test_a_lossless_codec_gives_the_plain_files_pixels(stored, syntax, kind):
    bits = int(kind.split()[-1])
    pixels = (stored >> 4).astype(np.uint8) if bits == 8 else stored
    if "signed" in kind:
        pixels = stored.astype(np.int16) - 2048
    if "RGB" in kind:
        pixels = np.dstack([pixels, pixels[::-1], pixels[:, ::-1]])
    photometric = "RGB" if "RGB" in kind else "MONOCHROME2"
    plain = dicom("plain.dcm", pixels, photometric, bits, Modality="CT")
    if ENCODERS[syntax]:
        compressed(plain, syntax, ENCODERS[syntax](pixels, bits))
    else:
        file = pydicom.dcmread(plain)
        file.compress(syntax)
        file.save_as("packed.dcm")
    assert_array_equal(read_image(Path("packed.dcm")).pixels, read_image(plain).pixels)


def test_a_damaged_frame_is_refused(stored):
    plain, encode = dicom("plain.dcm", stored, bits=12), ENCODERS[uid.JPEGLosslessSV1]
    whole = bytes(encode(stored, 12))
    for frame in whole[:-500], whole[:9] + whole[60:], encode(np.tile(stored, (3, 3)), 12):
        with pytest.raises(InputError, match=r"^Cannot read packed\.dcm: \w"):
            read_image(compressed(plain, uid.JPEGLosslessSV1, frame))


@pytest.mark.parametrize("encoding", ["implicit", "explicit", "meta only", "zipped"])
def test_a_file_without_its_preamble_is_found_and_read(stored, encoding):
    plain, path = dicom("plain.dcm", stored, Modality="CT"), Path("IM1")
    if encoding == "zipped":
        (path := Path("a.dcm.gz")).write_bytes(gzip.compress(plain.read_bytes()))
    elif encoding == "meta only":
        path.write_bytes(plain.read_bytes()[132:])
    else:
        bare = item()[0]
        bare.update(pydicom.dcmread(plain))
        pydicom.dcmwrite(path, bare, implicit_vr=encoding == "implicit", little_endian=True)
        assert b"DICM" not in path.read_bytes()[:132]
    assert is_image(path)
    assert_array_equal(read_image(path).pixels, [stored])


def test_other_files_without_an_extension_are_not_dicom(rng):
    for content in b"", b"README", bytes(500), rng.bytes(500):
        Path("other").write_bytes(content)
        assert not is_image(Path("other"))
