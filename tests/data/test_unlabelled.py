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


def test_files_that_are_left_out_are_named(caplog):
    picture("new/a.png"), picture("new/b.gif"), Path("c.txt").write_text("words")
    assert load_images("new", GREY)[0] == ["new/a.png"]
    assert "not read as images: new/b.gif" in caplog.text
    with pytest.raises(ValueError, match="not a PNG, JPEG"):
        load_images("c.txt", GREY)
