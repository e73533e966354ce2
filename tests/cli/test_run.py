import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qiskit_qccnn.experiments import load_run

QUICK = "--train-size", 40, "--epochs", 1


def test_the_main_job():
    command = [
        sys.executable,
        "-W",
        "error",
        "-m",
        "qiskit_qccnn.run",
        "--backend",
        "aer_simulator",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("Epoch") for line in done.stderr.splitlines())
    (folder,) = Path("runs").iterdir()
    result = load_run(folder)
    usage = result.execution.usage
    assert result.test_accuracy >= 0.88
    assert 0 < usage.jobs < usage.rows < usage.windows
    assert f"{usage.rows:,} rows in {usage.jobs:,} jobs" in done.stdout
    assert "--dataset breastmnist" in done.stdout
    assert {"curves.png", "history.csv", "model.safetensors"} < {p.name for p in folder.iterdir()}


def test_help_imports_nothing_heavy():
    script = """
import sys, typer
from qiskit_qccnn import cli
for name in typer.main.get_command(cli.app).commands:
    cli.app([name, "--help"], standalone_mode=False)
print(sorted({"torch", "qiskit", "numpy", "matplotlib"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, encoding="utf-8")
    assert "--encoding" in output
    assert output.splitlines()[-1] == "[]"


def loaded_by(*arguments):
    """The modules that a command has imported when it ends, in a process of its own."""
    script = "import sys\nfrom qiskit_qccnn import cli\n"
    script += "cli.app(sys.argv[1:], standalone_mode=False)\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], encoding="utf-8")
    return set(output.splitlines()[-1].split())


def test_a_command_imports_only_what_it_uses(rng):
    images, labels = rng.integers(256, size=(20, 6, 6), dtype="uint8"), np.arange(20) % 2
    np.savez("breastmnist.npz", images=images, labels=labels)
    hybrid = "--model", "hybrid", "--epochs", "1"  # It has a schedule, and fits a threshold.
    training = loaded_by("run", "--dataset", "breastmnist.npz", *hybrid, "--out", "run")
    assert "torch" in training
    slow = {"torch._dynamo", "sklearn", "scipy.stats", "qiskit_ibm_runtime"}
    assert not slow & training
    assert not (slow | {"matplotlib"}) & loaded_by("predict", "run", "breastmnist.npz")
    assert "torch" not in loaded_by("jobs")
    assert "torch" not in loaded_by("calibrate", "fake_manila")


def test_flags_override_the_job_file_and_json_is_one_object(command):
    Path("job.toml").write_bytes(b'\xef\xbb\xbfencoding = "ry"\r\nlayers = 3\r\n')
    code, output, _ = command("run", "job.toml", "--layers", 2, "--json", *QUICK)
    result = json.loads(output)
    assert (code, result["settings"]["encoding"], result["settings"]["layers"]) == (0, "ry", 2)
    assert all(0 <= result[key] <= 1 for key in ("val_accuracy", "test_accuracy", "test_auc"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--encoding", "higher-order"], "Did you mean 'higher_order'"),
        (["--backend", "aer"], "Did you mean 'aer_simulator'"),
        (["--dataset", ""], "dataset.*at least 1 character"),
        (["empty.toml"], "sets nothing"),
        (["--dataset", "brestmnist"], "Did you mean 'breastmnist'"),
        (["--model", "kulkarny"], "Did you mean 'kulkarni'"),
        (["--circuit", "missing.py"], "missing.py does not exist"),
        (["breastmnst"], "Did you mean 'breastmnist'"),
        (["typo.toml"], "Did you mean 'epochs'"),
        (["broken.toml"], "not valid TOML.*needs quotes"),
        (["--epochs", 0], "epochs.*greater than 0"),
        (["--kernel-size", 9, "--encoding", "amplitude"], "too small"),
        (["--kernel-size", 6, "--layers", 4, "--encoding", "ry"], "too wide"),
        (["--kernel-size", 100], "limit is 256"),
        (["--device", "cuda:99"], "no such GPU"),
        (["scans.npz"], "Use --dataset scans.npz"),
        (["--backend", "ibm_kingstn", "--dry-run"], "Did you mean 'ibm_kingston'"),
        (["--seed", "1", "--seeds", "2"], "but not both"),
        (["--workers", 2], "apply to sweeps"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(command, arguments, message):
    Path("typo.toml").write_text("epoch = 3")
    Path("empty.toml").touch()
    Path("scans.npz").touch()
    Path("broken.toml").write_text("encoding = ry")
    code, output, errors = command("run", *arguments)
    assert (code, output) == (1, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", errors)
    assert not Path("runs").exists()


def test_predict_refuses_one_file_for_the_table_and_the_picture(command):
    code, _, err = command("predict", "run", "a.png", "--out", "b.png", "--feature-maps", "./b.png")
    assert code != 0
    assert "must be different files" in err
