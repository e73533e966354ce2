"""Writes small files of each format."""

from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pydicom
import torch
from pydicom.uid import CTImageStorage, generate_uid

from qiskit_qccnn.data import DataSettings
from qiskit_qccnn.data.pixels.sources import plan_steps
from qiskit_qccnn.data.pixels.survey import Survey

SPLITS = "train", "val", "test"


def picture(path, pixels=None, **options):
    """Noise that depends on the name, unless pixels are given."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixels is None:
        pixels = np.random.default_rng(list(bytes(path))).integers(256, size=(8, 8), dtype=np.uint8)
    PIL.Image.fromarray(pixels).save(path, **options)
    return path


def class_folders(root, names=("benign", "malignant"), count=6):
    return [picture(f"{root}/{name}/{name[0]}{k}.png") for name in names for k in range(count)]


def dicom(path, pixels, photometric="MONOCHROME2", bits=16, **tags):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    file = pydicom.Dataset()
    file.SOPClassUID = CTImageStorage
    file.set_pixel_data(pixels, photometric, bits)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)
    return path


def nifti(path, voxels, spacing=(1, 1, 1), units="mm"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    volume = nibabel.Nifti1Image(voxels.astype(np.float32), np.diag([*spacing, 1]))
    volume.header.set_xyzt_units(units)
    volume.to_filename(path)
    return path


def item(**tags):
    """A DICOM sequence of one item."""
    content = pydicom.Dataset()
    content.update(tags)
    return [content]


def lookup_table(entries, first=0, bits=16):
    table = item()
    table[0].add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    table[0].add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return table


def enhanced(path, stored, heights, slopes=None):
    """Enhanced CT, whose rescale and geometry are in functional groups."""
    shared = item(
        PixelMeasuresSequence=item(PixelSpacing=[1, 1]),
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
    )
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, height]),
            PixelValueTransformationSequence=item(RescaleSlope=slope, RescaleIntercept=-1024),
        )[0]
        for height, slope in zip(heights, slopes or [1] * len(heights), strict=True)
    ]
    return dicom(
        path,
        stored,
        Modality="CT",
        SOPClassUID=pydicom.uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=shared,
        PerFrameFunctionalGroupsSequence=frames,
    )


def series(folder, volume, spacing=(1, 1), heights=None, origin=(0, 0), **tags):
    """Hounsfield units (slice, row, column), with names and numbers that are out of order."""
    heights = range(len(volume)) if heights is None else heights
    tags = {
        "Modality": "CT",
        "SeriesInstanceUID": generate_uid(entropy_srcs=[str(folder)]),
        "StudyInstanceUID": generate_uid(entropy_srcs=[str(folder), "study"]),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": list(spacing),
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    } | tags
    numbers = np.random.default_rng(0).permutation(len(volume)).tolist()
    return [
        dicom(
            f"{folder}/{number}.dcm",
            (pixels + 1024).round().astype(np.int16),
            ImagePositionPatient=[*origin, float(height)],
            InstanceNumber=number,
            **tags,
        )
        for pixels, height, number in zip(volume, heights, numbers, strict=True)
    ]


def rows(data):
    """Each image's split and class, by name."""
    return {
        name: (split, data.task.classes[label] if isinstance(label, int) else label)
        for split in SPLITS
        for name, label in zip(
            getattr(data, split).names, getattr(data, split).labels.tolist(), strict=True
        )
    }


def raw(data):
    """Each image before normalisation, by name."""
    images = torch.cat([getattr(data, split).images for split in SPLITS])
    steps = data.preprocessing
    return dict(zip(rows(data), (images * steps.spread + steps.centre).numpy(), strict=True))


def splits_of(data, key):
    """The splits that the images with each key are in."""
    found = {}
    for name, (split, _) in rows(data).items():
        found.setdefault(key(name), set()).add(split)
    return found


def resized(paths, **settings):
    """Files after the steps before normalisation, as a training set of them would have it."""
    chosen = DataSettings(**settings)
    batches = Survey(plan_steps(chosen, paths), chosen).read(paths, progress=False)
    return np.concatenate([batch.pixels for batch in batches], dtype=np.float32)
