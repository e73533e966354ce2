"""Users' text stays text on a terminal."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ODD = "\x1b[2J\x07\x9b\u202e"


def has_controls(*texts):
    return any(character in text for text in texts for character in "\x1b\x07\x9b\u202e")


def test_no_command_prints_the_control_characters_in_a_name(command, rng):
    for name in "ill", f"well{ODD}":
        Path("set", name).mkdir(parents=True)
        for letter in "abcdef":
            pixels = rng.integers(256, size=(8, 8), dtype=np.uint8)
            Image.fromarray(pixels).save(f"set/{name}/{letter}{name}{ODD}.png")
    Path(f"set/ill/notes{ODD}.txt").write_text("Not an image.")
    code, *printed = command("run", "--dataset", "set", "--epochs", 1, "--out", f"run{ODD}")
    assert (code, has_controls(*printed)) == (0, False)
    assert r"notes\u001b[2J" in printed[0]

    code, *printed = command("predict", f"run{ODD}", "set")
    assert (code, has_controls(*printed)) == (0, False)
    output = command("predict", f"run{ODD}", "set", "--json")[1]
    assert all(name.endswith(f"{ODD}.png") for name in json.loads(output)["images"])
    command("predict", f"run{ODD}", "set", "--out", "table.csv")
    assert f"{ODD}.png" in Path("table.csv").read_text(encoding="utf-8")

    Path(f"set/ill/broken{ODD}.png").write_text("Not an image.")
    code, *printed = command("run", "--dataset", "set")
    assert (code, has_controls(*printed)) == (1, False)
    assert r"broken\u001b[2J" in printed[1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_does_not_cost_a_run_its_results(command, rng):
    for name in "ill", "well":
        Path("set", name).mkdir(parents=True)
        for letter in "abcdef":
            pixels = rng.integers(256, size=(8, 8), dtype=np.uint8)
            Image.fromarray(pixels).save(f"set/{name}/{letter}{name}\udce9.png")
    Path("set/ill/r\udce9sum\udce9.txt").touch()
    assert command("run", "--dataset", "set", "--epochs", 1, "--out", "run")[0] == 0
    assert r"\udce9.png" in Path("run/test_predictions.csv").read_text(encoding="utf-8")
