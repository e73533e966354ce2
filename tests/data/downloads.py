"""Writes datasets as they are downloaded, and reads them back."""

import ast
import csv
import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
from data.samples import splits_of

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset


def load(dataset="set", **settings):
    return load_dataset(DataSettings(dataset=dataset, **settings))


def sheet(path, header, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t" if path.endswith("tsv") else ",").writerows(
            [header.split(","), *rows] if header else rows
        )


def volume(path, voxels=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if voxels is None:
        voxels = np.random.default_rng(list(path.encode())).random((4, 4, 4))
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.float32), np.eye(4)), path)


def refusal(dataset="set", **settings):
    with pytest.raises(InputError, match=r".") as caught:
        load(dataset, **settings)
    return str(caught.value)


def offered(message, setting):
    """The values that a message offers for a setting, as text."""
    return [str(ast.literal_eval(value)) for value in re.findall(f"`{setting}=(.*?)`", message)]


def names(data):
    return [*data.train.names, *data.val.names, *data.test.names]


def assert_apart(data, patient):
    """``patient`` gives the patient for an image's name, or is a pattern that finds it."""
    key = patient if callable(patient) else lambda name: re.search(patient, name)[1]
    found = splits_of(data, key)
    assert len(found) < len(names(data)), "no patient has two images"
    assert {who: splits for who, splits in found.items() if len(splits) > 1} == {}
