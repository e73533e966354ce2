"""Images that are given for prediction."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from data.samples import dicom, picture

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Preprocessing, load_images

GREY = Preprocessing(size=(8, 8))


def test_a_tensor_or_a_list_is_read_as_an_array_is(rng, caplog):
    images = rng.integers(256, size=(3, 8, 8), dtype=np.uint8)
    for given in images, torch.from_numpy(images), list(images):
        torch.testing.assert_close(
            load_images(given, GREY)[1][:, 0], torch.tensor(images) / 127.5 - 1
        )
    assert not caplog.text


def test_files_that_are_left_out_are_named(caplog):
    picture("new/a.png"), picture("new/b.gif"), Path("c.txt").write_text("words")
    assert load_images("new", GREY)[0] == ["new/a.png"]
    assert "not read as images: new/b.gif" in caplog.text
    with pytest.raises(InputError, match="not an image in any of the formats PNG, JPEG"):
        load_images("c.txt", GREY)


def test_each_frame_of_a_film_is_a_picture_for_a_model_of_pictures(rng):
    frames = rng.integers(256, size=(3, 8, 8), dtype=np.uint8)
    names, images = load_images(dicom("film.dcm", frames, bits=8), GREY)
    assert names == ["film.dcm[0]", "film.dcm[1]", "film.dcm[2]"]
    torch.testing.assert_close(images, load_images(frames, GREY)[1])


def test_predict_takes_the_sheet_of_its_run_and_one_without_labels(command):
    for k in range(12):
        picture(f"pictures/front/{k}.png"), picture(f"pictures/side/{k}.png")
    rows = [f"{k},{'ab'[k % 2]}\n" for k in range(13)]
    Path("sheets").mkdir()
    Path("sheets/all.csv").write_text("".join(["image,label\n", *rows]))
    Path("sheets/new.csv").write_text("image\n7\n2\n")
    flags = "--image-folder", "pictures", "--include", "front"
    training = "--dataset", "sheets/all.csv", "--missing-files", "drop", "--size", 4, "--epochs", 1
    code, _, err = command("run", *training, *flags, "--out", "run")
    assert code == 0, err

    def predicted(*arguments):
        code, out, err = command("predict", "run", *arguments, "--json")
        assert code == 0, err
        return dict(zip(json.loads(out)["images"], json.loads(out)["logits"], strict=True))

    expected = predicted("pictures/front")
    for sheet, numbers in (["sheets/all.csv"], range(12)), (["sheets/new.csv", *flags], [7, 2]):
        found = predicted(*sheet)
        assert list(found) == [f"pictures/front/{k}.png" for k in numbers]
        np.testing.assert_allclose(list(found.values()), [expected[x] for x in found], atol=1e-5)
