"""What ``predict`` refuses before it asks anything of a device."""

from pathlib import Path

import numpy as np
import pytest
from data.samples import picture

from qiskit_qccnn import workflows


def test_12_bit_pictures_cost_nothing_until_their_range_is_given(ibm, predict, check, dataset):
    for k, pixels in enumerate(np.load(dataset)["test_images"]):
        picture(f"new/{k:02}.png", pixels.astype(np.uint16) * 16)
    code, _, err = predict(images="new")
    assert (code, ibm.requests) == (1, [])
    assert "new/14.png. Say which values are black and white, as --pixel-range 0,4095" in err
    check(predict("--pixel-range", "0,4080", images="new", size=100))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["--out", "new/p.csv"], ["--out", "./new/../new/p.csv"]),
        (["--feature-maps", "maps.png"], ["--feature-maps", "maps.png"]),
        (["--out", "p.csv"], ["--out", "p.txt"]),  # they share p.hardware.json
        (["--out", "p.csv"], ["--feature-maps", "p.hardware.png"]),
    ],
)
def test_of_two_commands_with_one_output_the_second_is_refused(
    ibm, predict, monkeypatch, first, second
):
    real, refusals = workflows.predict, []

    def start_the_second_meanwhile(*arguments, **options):
        monkeypatch.setattr(workflows, "predict", real)
        ibm.requests.clear()
        refusals.append((*predict(*second, size=100), list(ibm.requests)))
        return real(*arguments, **options)

    monkeypatch.setattr(workflows, "predict", start_the_second_meanwhile)
    assert predict(*first, size=100)[0] == 0
    ((code, _, err, requests),) = refusals
    assert (code, requests, len(ibm.jobs)) == (1, [], 1)
    assert "Another command is writing" in err
    assert Path(first[1]).exists()
    assert not [path for path in Path().rglob(".*.lock") if "home" not in path.parts]


def test_an_output_is_free_again_after_a_failure(command, model, dataset):
    assert command("predict", model, "absent.png", "--out", "p.csv")[0] == 1
    Path(".p.csv.lock").touch()  # as a killed command leaves it
    assert command("predict", model, dataset, "--out", "p.csv")[0] == 0
