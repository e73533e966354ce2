"""``evaluate`` spends as ``predict`` does, and only once its dataset is known to be sound."""

import json
from pathlib import Path

from hardware.checks import refused


def test_evaluate_keeps_the_cap_and_shares_jobs_with_predict(
    ibm, predict, command, model, dataset, monkeypatch
):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    evaluate = "evaluate", model, dataset, "--backend", "ibm_heron", "--job-seconds", 100, "--json"
    refused(command(*evaluate), "--max-qpu-seconds")
    refused(command(*evaluate, "--max-qpu-seconds", 1), "the cap is 1")
    refused(command(*evaluate, "--max-qpu-seconds", 60, "--by", "site"), "no further columns")
    refused(command(*evaluate, "--max-qpu-seconds", 60, "--split", "train"), "--keep-seen")
    assert not ibm.jobs

    assert predict(size=100)[0] == 0
    paid = len(ibm.jobs)
    code, out, errors = command(*evaluate, "--max-qpu-seconds", 60)
    assert (code, len(ibm.jobs)) == (0, paid), errors  # Grad-CAM sends nothing either.
    result = json.loads(out)
    assert "ran on ibm_heron, with 1,024 shots a window" in result["ran_on"]
    assert Path(result["folder"], "hardware.json").is_file()


def test_a_dry_run_has_the_price_of_predict(command, model, dataset):
    flags = model, dataset, "--backend", "fake_manila", "--dry-run", "--json"
    code, out, _ = command("evaluate", *flags)
    assert (code, out) == command("predict", *flags)[:2]
    assert json.loads(out)["images"] == 15
    assert not Path("evaluations").exists()
