"""Images that are given for prediction."""

from pathlib import Path

import numpy as np
import pytest
import torch
from data.samples import picture

from qiskit_qccnn.data import Preprocessing, load_images

GREY = Preprocessing(size=(8, 8))


def test_a_tensor_or_a_list_is_read_as_an_array_is(rng, caplog):
    images = rng.integers(256, size=(3, 8, 8), dtype=np.uint8)
    for given in images, torch.from_numpy(images), list(images):
        torch.testing.assert_close(
            load_images(given, GREY)[1][:, 0], torch.tensor(images) / 127.5 - 1
        )
    assert not caplog.text


def test_pixels_on_another_scale_are_pointed_out(rng, caplog):
    load_images(rng.integers(17, size=(3, 8, 8), dtype=np.uint8), GREY)
    assert "from 0 to 16" in caplog.text
    units = Preprocessing(size=(8, 8), grey_levels=False, centre=0.5, spread=0.5)
    load_images(rng.uniform(size=(3, 8, 8)), units)
    assert len(caplog.records) == 1
    load_images(255 * rng.uniform(size=(3, 8, 8)), units)
    assert len(caplog.records) == 2


def test_files_that_are_left_out_are_named(caplog):
    picture("new/a.png"), picture("new/b.gif"), Path("c.txt").write_text("words")
    assert load_images("new", GREY)[0] == ["new/a.png"]
    assert "not read as images: new/b.gif" in caplog.text
    with pytest.raises(ValueError, match="not a PNG, JPEG"):
        load_images("c.txt", GREY)
