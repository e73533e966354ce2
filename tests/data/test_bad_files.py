"""What a library rejects with a ValueError of its own still reaches the user as bad input."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from data.downloads import load, refusal, sheet
from data.samples import picture

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Preprocessing, load_images


@pytest.mark.parametrize("cell", ['t="n"><v>x</v>', 't="s"><v>99</v>'])
def test_a_workbook_with_a_damaged_cell(cell):
    book = openpyxl.Workbook()
    book.active.append([7])
    book.save("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("set.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(b't="n"><v>7</v>', cell.encode()))
    assert "not an xlsx workbook" in refusal("set.xlsx")


def test_numbers_of_more_digits_than_python_converts():
    huge = "9" * 5000
    rows = [(picture(f"set/{k}.png").name, [1, huge][k % 2], huge + str(k % 3)) for k in range(12)]
    sheet("set/labels.csv", "file,label,code", rows)
    Path("set/splits.json").write_text(huge)
    data = load()
    assert data.task.classes == ("1", huge)
    assert any("splits.json is not JSON" in note for note in data.notes)


def test_arrays_of_bytes_and_of_records(rng):
    images, records = rng.random((12, 4, 4)), np.zeros(12, "i4,f4")
    labels = np.array(["bénin".encode(), b"malin"] * 6)
    np.savez("set.npz", images=images, labels=labels, records=records)
    assert load("set.npz").task.classes == ("bénin", "malin")
    np.savez("set.npz", images=images, labels=records)
    assert "whole numbers or text" in refusal("set.npz")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_pixels_beyond_32_bits(rng):
    np.savez("set.npz", images=1e300 * rng.random((12, 4, 4)), labels=np.arange(12) % 2)
    assert "too large" in refusal("set.npz")


def test_images_of_several_shapes_in_one_list():
    with pytest.raises(InputError, match="as one array"):
        load_images([np.zeros((4, 4)), np.zeros((5, 5))], Preprocessing(size=(4, 4)))
