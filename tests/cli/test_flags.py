"""Flags, their help and the page of settings all follow from one declaration."""

import runpy
from pathlib import Path

import pytest

from qiskit_qccnn import workflows
from qiskit_qccnn._settings import settings_of
from qiskit_qccnn.circuits.ansatze import ANSATZE
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.cli.flags import as_flags
from qiskit_qccnn.experiments import Job
from qiskit_qccnn.models import MODELS

DOCS = Path(__file__).parents[2] / "docs"


def test_every_key_of_a_job_is_declared_with_a_flag():
    assert {setting.name for setting in settings_of(Job)} == Job.model_fields.keys()


def test_the_page_of_settings_is_up_to_date():
    page = runpy.run_path(str(DOCS / "settings_page.py"))["page"]()
    assert (DOCS / "settings.md").read_text(encoding="utf-8") == page


@pytest.mark.parametrize(
    ("key", "names"), [("model", MODELS), ("encoding", ENCODINGS), ("ansatz", ANSATZE)]
)
def test_the_help_names_every_choice(key, names):
    assert [name for name in names if f"`{name}`" not in Job.model_fields[key].description] == []


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        ("Lower `batch_size`.", "Lower --batch-size."),
        ("Use `size=[4, 8]` or `trainable=False`.", "Use --size 4,8 or --frozen."),
        ("Use `patient_column='a b; c'`.", "Use --patient-column 'a b; c'."),
        ("Use `train_size=N`.", "Use --train-size N."),
        ("The file `nothing_known` is empty.", "The file `nothing_known` is empty."),
    ],
)
def test_a_setting_in_a_message_is_printed_as_its_flag(message, printed):
    assert as_flags(message) == printed


def test_bad_input_is_one_line_and_a_bug_keeps_its_traceback(command, monkeypatch):
    code, _, errors = command("run", "--epochs", 0)
    assert (code, errors.count("\n")) == (1, 1)
    monkeypatch.setattr(workflows, "run", lambda *_, **__: int("no number"))
    with pytest.raises(ValueError, match="invalid literal"):
        command("run")


@pytest.mark.parametrize("flag", ["--qubits", "--zne"])
def test_a_range_is_not_taken_for_a_list_of_numbers(command, flag):
    code, _, err = command("run", "--backend", "fake_manila", flag, "0-3")
    assert code == 1
    assert f"{flag} takes numbers separated by commas, got '0-3'" in err


def test_an_output_below_a_file_names_that_file(command):
    Path("labels.csv").touch()
    code, _, err = command("calibrate", "ibm_fez_2025-02-26", "--out", "labels.csv/fez.json")
    assert code == 1
    assert "labels.csv is a file, but a folder is needed" in err
