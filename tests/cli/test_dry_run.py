import json
import stat
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from data.downloads import load, sheet
from data.samples import picture

from qiskit_qccnn.report.contact_sheet import contact_sheet


@pytest.fixture
def dataset():
    rows = [(f"{k}.png", f"U{k // 2}", ["normal", "$\\bad$ 肺"][k // 2 % 2]) for k in range(40)]
    for name, *_ in rows:
        picture(f"set/{name}")
    picture("set/spare.png")
    sheet("set/labels.csv", "file,Akte,label", rows)
    return "--dataset", "set", "--size", 4


def test_a_dry_run_shows_the_data_and_trains_nothing(dataset, command):
    code, out, err = command("run", *dataset, "--dry-run", "--out", "here/run")
    assert code == 0, err
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert "normal 12 (6) 4 (2) 4 (2)" in lines
    assert "All 24 (12) 8 (4) 8 (4)" in lines
    assert "Split by: patient (the column 'Akte')." in lines
    assert "Left out (1): Not in the sheet, so not used: spare.png." in lines
    (saved,) = [path for path in Path("here").rglob("*") if path.is_file()]
    assert lines[-1].endswith(str(saved))
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert PIL.Image.open(saved).format == "PNG"

    code, out, _ = command("run", *dataset, "--epochs", 1, "--out", "here/run", "--json")
    assert json.loads(out)["split_sizes"] == {"train": 24, "val": 8, "test": 8}


def test_json_has_the_same_data_on_a_device_beside_the_prices(dataset, command):
    local = json.loads(command("run", *dataset, "--dry-run", "--json")[1])
    priced = json.loads(
        command("run", *dataset, "--dry-run", "--json", "--backend", "ibm_kingston")[1]
    )
    assert priced["data"] == local["data"]
    assert (priced["images"], priced["plan"], priced["qpu_seconds"] > 0) == (8, "packed", True)
    assert local["data"]["splits"]["test"]["classes"]["normal"] == {"images": 4, "patients": 2}


def test_a_dry_run_refuses_what_the_run_would(dataset, command):
    code, _, err = command("run", *dataset, "--dry-run", "--kernel-size", 5)
    assert code == 1, err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("shape", "settings", "shown"),
    [
        ((6, 6), {}, (6, 6)),
        ((6, 6, 3), {"colour": True}, (6, 6, 3)),
        ((2, 6, 6), {"channel_axis": "first"}, (6, 12)),
        ((6, 7, 8), {}, (6, 7)),
    ],
)
def test_the_contact_sheet_shows_each_class_in_its_row(rng, shape, settings, shown):
    labels = np.arange(40) % 2
    images = rng.integers(50, size=(40, *shape)) + 200 * labels.reshape(-1, *[1] * len(shape))
    np.savez("set.npz", images=images.astype(np.uint8), labels=labels)
    drawn = contact_sheet(load("set.npz", **settings)).axes[0].images
    from_the_top = sorted(drawn, key=lambda image: image.get_extent()[3])
    tiles = [image.get_array() for image in from_the_top]
    assert {tile.shape for tile in tiles} == {shown}
    assert [round(tile.mean()) for tile in tiles] == [0] * 8 + [1] * 8


def test_with_folds_it_says_whose_counts_it_shows(dataset, command):
    code, out, err = command("run", *dataset, "--dry-run", "--folds", 3)
    assert code == 0, err
    assert "The counts are those of the first of 3 folds." in out
