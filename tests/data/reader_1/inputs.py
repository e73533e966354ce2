"""The files that the stored models of reader 1 were given. Nothing here may change."""

from pathlib import Path

import nibabel
import numpy as np
import tifffile
from data.samples import dicom, enhanced, lookup_table, nifti, picture, series


def pattern(shape, top, dtype=np.uint16):
    """Values from 0 to ``top`` that look like noise, from no generator that could change."""
    return (np.arange(np.prod(shape)) ** 2 * 7919 % (top + 1)).reshape(shape).astype(dtype)


def tilted(folder, volume):
    down = [0, 0.906308, 0.422618]
    series(folder, volume, ImageOrientationPatient=[1, 0, 0, *down])


def write_inputs(root):
    """One file or series of each kind, by name."""
    (root := Path(root)).mkdir()
    small, deep = pattern((12, 10), 255, np.uint8), pattern((12, 10), 4095)
    colour, volume = pattern((12, 10, 3), 255, np.uint8), pattern((6, 8, 8), 2000, np.int16) - 1000
    picture(root / "grey.png", small)
    picture(root / "colour.png", colour)
    picture(root / "16_bits.png", deep * 16)
    picture(root / "12_bits.png", deep)
    picture(root / "float.tif", deep.astype(np.float32) / 2 - 1000)
    tifffile.imwrite(root / "white_is_zero_8.tif", small, photometric="miniswhite")
    tifffile.imwrite(root / "white_is_zero_16.tif", deep * 16, photometric="miniswhite")

    window = {"WindowCenter": 100, "WindowWidth": 90}
    dicom(root / "8_bits.dcm", small, bits=8, Modality="US")
    dicom(root / "8_bits_one.dcm", small, "MONOCHROME1", 8, Modality="CR")
    dicom(root / "8_bits_window.dcm", small, bits=8, Modality="CR", **window)
    dicom(root / "8_bits_inverse.dcm", small, bits=8, PresentationLUTShape="INVERSE")
    dicom(root / "colour.dcm", colour, "RGB", 8, Modality="US")
    dicom(root / "x_ray.dcm", deep // 2, bits=12, Modality="DX")
    dicom(root / "mr_rescaled.dcm", deep, Modality="MR", RescaleSlope=0.5, RescaleIntercept=-1000)
    dicom(root / "table.dcm", deep, ModalityLUTSequence=lookup_table(np.arange(4096) // 4))
    ct = {"Modality": "CT", "RescaleSlope": 0.5, "RescaleIntercept": -1024, **window}
    dicom(root / "ct.dcm", deep, **ct)
    dicom(root / "ct_one.dcm", deep, "MONOCHROME1", 12, **ct)
    dicom(root / "ct_no_intercept.dcm", deep, Modality="CT", RescaleSlope=0.25)
    padded = np.where(deep < 300, -2000, deep.astype(np.int16))
    dicom(root / "ct_padded.dcm", padded, PixelPaddingValue=-2000, **ct)
    enhanced(root / "ct_enhanced.dcm", deep // 2, [0])
    nifti(root / "flat.nii", volume[0])
    nifti(root / "flat_mirrored.nii", volume[0], (-1, 1, 1))

    nifti(root / "volume.nii", volume, (1, -1, 2))
    sheared = np.eye(4)
    sheared[2, 1] = 0.4
    nibabel.Nifti1Image(volume, sheared).to_filename(root / "volume_tilted.nii")
    series(root / "series", volume, (0.7, 0.9), heights=np.arange(6) * 1.5)
    series(root / "series_uneven", volume, heights=[0, 1, 2, 3.2, 4.4, 5.6])
    series(root / "series_padded", np.where(volume < -800, -3024, volume), PixelPaddingValue=-2000)
    tilted(root / "series_tilted", volume)
    return {path.name: path for path in sorted(root.iterdir())}


def write_training_sets():
    """A set for each model, and the settings of its run."""
    for k in range(16):
        name, noise = f"{'ab'[k % 2]}/{k}", pattern((16, 6, 8, 8), 4095)[k]
        picture(f"grey/{name}.png", (noise[0] >> 4).astype(np.uint8))
        dicom(
            f"ct/{name}.dcm", noise[0] // 2, Modality="CT", RescaleSlope=1, RescaleIntercept=-1024
        )
        series(f"volumes/{name}", noise / 2 - 1000, (0.7, 0.9))
    return {
        "grey": {"dataset": "grey"},
        "grey_window": {"dataset": "grey", "window": "20,200", "normalisation": "standard"},
        "ct": {"dataset": "ct"},
        "ct_window": {"dataset": "ct", "window": "-900,500", "normalisation": "unit"},
        "volumes": {"dataset": "volumes"},
        "volumes_window": {"dataset": "volumes", "window": "-900,500"},
    }
