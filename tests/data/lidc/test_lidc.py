import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from data.samples import dicom, series
from numpy.testing import assert_allclose
from scipy.ndimage import map_coordinates

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import DataSettings, load_dataset
from qiskit_qccnn.workflows import prepare

HEIGHTS = -100 + 8.0 * np.arange(12)
SPACING, ORIGIN = (2.5, 2.0), (-40, -30)
COLUMNS, ROWS = ORIGIN[0] + SPACING[1] * np.arange(48), ORIGIN[1] + SPACING[0] * np.arange(40)


def mark(rating, column=24, row=20, slices=(5, 6), radius=3, hole=0):
    """One radiologist's square outline."""
    rois = ""
    for k in slices:
        for half, inclusion in [(radius, "TRUE"), (hole, "FALSE")][: 1 + bool(hole)]:
            corners = half * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
            line = np.vstack([np.linspace(*corners[i : i + 2], 2 * half + 1) for i in range(4)])
            rois += f"<roi><imageZposition>{HEIGHTS[k]}</imageZposition>"
            rois += f"<imageSOP_UID>9.{k}</imageSOP_UID><inclusion>{inclusion}</inclusion>"
            for x, y in line.round().astype(int) + np.array([column, row]):
                rois += f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>"
            rois += "</roi>"
    rated = f"<characteristics><malignancy>{rating}</malignancy></characteristics>" * bool(rating)
    return f"<unblindedReadNodule><noduleID>1</noduleID>{rated}{rois}</unblindedReadNodule>"


def annotate(path, number, marks):
    sessions = "".join(f"<readingSession>{''.join(marks[k::4])}</readingSession>" for k in range(4))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        f'<?xml version="1.0"?><LidcReadMessage xmlns="http://www.nih.gov"><ResponseHeader>'
        f"<SeriesInstanceUid>1.2.{number}</SeriesInstanceUid></ResponseHeader>{sessions}"
        f"</LidcReadMessage>"
    )


def scan(marks, number=1, volume=None, heights=HEIGHTS, **tags):
    folder = f"LIDC-IDRI/LIDC-IDRI-{number:04}/study/series"
    annotate(f"{folder}/069.xml", number, marks)
    volume = np.zeros((len(heights), 40, 48)) if volume is None else volume
    tags |= {"SeriesInstanceUID": f"1.2.{number}", "PatientID": f"LIDC-IDRI-{number:04}"}
    return series(folder, volume, SPACING, heights, ORIGIN, SliceThickness=8, **tags)


def retag(path, **tags):
    file = pydicom.dcmread(path)
    file.update(tags)
    file.save_as(path)


def cut(size=(16, 16, 8), **options):
    return prepare("LIDC-IDRI", "out", size=size, **options)


def cube(result):
    """The first nodule's values, and the patient coordinates of each."""
    file = nibabel.load(result.sheet.parent / result.nodules[0].file)
    places = nibabel.affines.apply_affine(file.affine, np.moveaxis(np.indices(file.shape), 0, -1))
    return file.get_fdata(), np.moveaxis(places * [-1, -1, 1], -1, 0)


def test_the_papers_cube_holds_the_right_place_even_between_uneven_slices():
    def field(x, y, z):  # cubic splines reproduce a cubic
        return 3 * x + 0.2 * y**2 + 0.002 * (z + 50) ** 3

    heights = np.delete(HEIGHTS, 3)
    scan([mark(4)], volume=field(COLUMNS, ROWS[:, None], heights[:, None, None]), heights=heights)
    result = prepare("LIDC-IDRI", "out")
    values, places = cube(result)
    assert values.shape == (128, 128, 64)
    assert_allclose(places.mean((1, 2, 3)), (COLUMNS[24], ROWS[20], HEIGHTS[5:7].mean()), atol=1e-4)
    assert_allclose(np.ptp(places, axis=(1, 2, 3)) * [128 / 127, 128 / 127, 64 / 63], 60)
    assert_allclose(values, field(*places), atol=2)
    assert result.notes == [
        "Scans with gaps between slices, which were bridged (1): LIDC-IDRI-0001."
    ]


@pytest.mark.parametrize("direction", [1, -1])
def test_resampling_equals_scipys(rng, direction):
    volume = rng.integers(-500, 500, (1, 40, 48)).repeat(12, 0)
    scan([mark(4)], volume=volume, ImageOrientationPatient=[direction, 0, 0, 0, direction, 0])
    values, (x, y, _) = cube(cut())
    indices = direction * np.array([(y - ORIGIN[1]) / SPACING[0], (x - ORIGIN[0]) / SPACING[1]])
    assert_allclose(values, map_coordinates(volume[0].astype(float), indices, order=3), atol=1)


def test_beyond_the_scan_is_air():
    scan([mark(4, slices=[11])])
    values, (*_, z) = cube(cut())
    assert_allclose(values, np.where(z > HEIGHTS[-1], -1024, 0))


@pytest.mark.parametrize(
    ("ratings", "label"),
    [([3], "benign"), ([3, 4], "malignant"), ([1, 4, 4], "malignant"), ([3, 3, 3, 5], "benign")],
)
def test_a_median_above_three_is_malignant(ratings, label):
    scan([mark(rating) for rating in ratings])
    assert [(nodule.label, nodule.readers) for nodule in cut().nodules] == [(label, len(ratings))]


def test_the_box_is_what_half_of_the_readers_agree_on():
    scan([mark(4, slices=slices) for slices in ([4], [4], [4, 5], [4, 5, 6, 7, 8])])
    assert cut().nodules[0].z_mm == HEIGHTS[4:6].mean()


def test_neighbours_are_told_apart_and_what_is_left_out_is_counted():
    neighbours = [mark(5, 8, 8)] * 3 + [mark(1, 17, 8)] * 2
    scan([*neighbours, mark(None, 40, 30), mark(2, 30, 30, hole=2), *[mark(2, 8, 30)] * 5])
    result = cut()
    assert [(each.label, each.readers) for each in result.nodules] == [
        ("malignant", 3),
        ("benign", 2),
    ]
    assert result.notes[::-1] == [
        "Nodules left out for lack of a consensus (1): LIDC-IDRI-0001.",
        "Groups of nodules too close to tell apart, left out (1): LIDC-IDRI-0001.",
    ]
    result.sheet.unlink()
    assert len(cut(min_readers=3).nodules) == 1


def test_a_download_as_it_comes():
    for number in 1, 2:
        paths = scan([mark(5)], number)
    shutil.rmtree("LIDC-IDRI/LIDC-IDRI-0001")
    paths[0].with_name("069.xml").unlink()
    repeated = pydicom.dcmread(paths[5])
    repeated.SOPInstanceUID, repeated.InstanceNumber = "9.5", 99
    repeated.save_as(paths[5].with_name("IM99"))
    dicom("LIDC-IDRI/x-ray/1.dcm", np.zeros((4, 4), np.uint16), Modality="DX")
    Path("LIDC-IDRI/x-ray/1.xml").write_text("<IdriReadMessage/>")
    with pytest.raises(InputError, match="`annotations"):
        cut()
    annotate("xml/1.xml", 1, [mark(5)])
    annotate("xml/2.xml", 2, [mark(5)])
    annotate("xml/161-resubmitted-correction.xml", 2, [mark(1)])
    result = cut(annotations="xml")
    assert [nodule.label for nodule in result.nodules] == ["benign"]
    assert result.notes[0] == "Annotated scans that are not in the download (1): xml/1.xml."
    assert "161-resubmitted" in result.notes[1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "annotated slice at z = -60 is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), r"Cannot read .*\d\.dcm"),
        (lambda path: annotate(path.with_name("069.xml"), 2, [mark(4, 900)]), "off the image"),
        (lambda path: annotate(path.with_name("069.xml"), 2, [mark("high")]), r"069\.xml"),
        (lambda path: retag(path, PixelSpacing=[0, 0]), "no valid place"),
        (lambda path: retag(path, Rows=20), "several sizes"),
    ],
)
def test_a_bad_scan_is_named_and_finished_volumes_are_kept(spoil, message):
    scan([mark(5)])
    spoil(scan([mark(5)], 2)[5])
    with pytest.raises(InputError, match=f"LIDC-IDRI-0002.*{message}"):
        cut()
    (finished,) = [path for path in Path("out").rglob("*") if path.is_file()]
    written = finished.stat().st_ino
    scan([mark(5)], 2)
    assert len(cut().nodules) == 2
    assert finished.stat().st_ino == written
    with pytest.raises(FileExistsError, match="nothing was overwritten"):
        cut()


def test_the_output_trains(command, rng):
    for number in range(6):
        scan([mark(1 + number % 2 * 4)], number, rng.integers(-900, 300, (12, 40, 48)))
    said = command("prepare", "LIDC-IDRI", "--out", "out", "--size", "8x8x4")[1]
    assert said.startswith("6 nodules, 3 of them malignant, from 6 scans.")
    data = load_dataset(DataSettings(dataset="out", size="8x8x4", normalisation="standard"))
    stored = nibabel.as_closest_canonical(nibabel.load(f"out/images/{data.test.names[0]}"))
    steps = data.preprocessing
    assert_allclose(data.test.images[0, 0] * steps.spread + steps.centre, stored.dataobj, atol=1e-3)
    code, out, _ = command(*said.splitlines()[-1].split()[1:], "--epochs", 1, "--json")
    assert (code, json.loads(out)["test"]["positive_class"]) == (0, "malignant")
