"""The steps of the hardware tutorial that need an account, as they are written there."""

from pathlib import Path

from hardware.chips import make_device
from pages import commands

from qiskit_qccnn.cli.hardware import PENDING


def test_submit_and_resume(ibm, command):
    submit, listing, resume = commands("docs/tutorials/5_hardware.md")
    ibm.devices["ibm_kingston"], ibm.holding = [make_device("ibm_kingston", "cz", 156)], True
    code, _, errors = command(*submit)
    assert code == PENDING, errors
    assert "queued" in command(*listing)[1]
    ibm.holding = False
    code, output, errors = command(*resume)
    assert code == 0, errors
    assert f"{ibm.billed} billed" in output
    assert (len(ibm.jobs), Path("runs/device/hardware.png").is_file()) == (1, True)
