"""Writes small files of each format."""

from pathlib import Path

import numpy as np
import PIL.Image
import pydicom
import torch
from pydicom.uid import CTImageStorage, generate_uid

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
