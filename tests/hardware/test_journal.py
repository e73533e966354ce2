"""Journals that are damaged, lost, or of an earlier format."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from hardware.checks import refused

from qiskit_qccnn import QuantumLinear, get_backend
from qiskit_qccnn.hardware.journal.store import Journal

FIXTURES = Path(__file__).parent / "fixtures"
REMEDY = "qiskit-qccnn jobs repair"


def change(script, path=None):
    with closing(sqlite3.connect(path or Journal().path)) as database:
        database.executescript(script)


def flip(table, column):
    """Flip one bit of the first job's value, where it lies in the file."""
    path = Journal().path
    with closing(sqlite3.connect(path)) as database:
        (value,) = database.execute(f"SELECT {column} FROM {table}").fetchone()
    value = value.encode() if isinstance(value, str) else value
    content = bytearray(path.read_bytes())
    content[content.index(value[:40]) + min(len(value), 40) // 2] ^= 1
    path.write_bytes(content)


def cut(share):
    content = Journal().path.read_bytes()
    Journal().path.write_bytes(content[: int(share * len(content))])


DAMAGE = {
    "emptied": lambda: cut(0),
    "cut short": lambda: cut(0.6),
    "a key": lambda: flip("slots", "keys"),
    "a count": lambda: flip("results", "counts"),
    "a tile": lambda: change("UPDATE jobs SET tiles = replace(tiles, '[1, 2', '[2, 1')"),
    "no job": lambda: change("DELETE FROM jobs WHERE rowid = 1"),
    "no slots": lambda: change("DELETE FROM slots WHERE rowid = 1"),
    "no result": lambda: change("DELETE FROM results WHERE rowid = 1"),
    "no calibration": lambda: change("DELETE FROM calibrations"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_noticed_and_nothing_is_paid_again(ibm, predict, command, kind):
    first = predict(size=6)[1]
    DAMAGE[kind]()
    damaged, result = Journal().path.read_bytes(), predict(size=6)
    assert len(ibm.jobs) == 2
    refused(result, "damaged", REMEDY)
    repair = json.loads(command("jobs", "repair", "--json")[1])
    assert Path(repair["original"]).read_bytes() == damaged
    result = predict(size=6)
    if repair["kept"] == 2:
        assert (repair["to_fetch"], result[1]["logits"]) == (1, first["logits"])
    else:
        refused(result, "job0", "lacks", "--resubmit")
    assert len(ibm.jobs) == 2


def stored_layer(**options):
    """The layer whose rows the fixture holds, and its inputs."""
    backend = get_backend("ibm_heron", journal="journal.sqlite", **options)
    layer = QuantumLinear(2, 2, backend=backend)
    layer.weight.data = torch.tensor([[0.5, 2.0]])
    return layer, torch.linspace(-1, 1, 16).view(8, 2)


def everything(path):
    journal = Journal(path)
    (entry,) = journal.entries()
    outcome = journal.outcome(journal.entries(tag=entry.tag)[0])
    arrays = outcome.keys, outcome.counts, journal.marks(entry.task)
    return entry, outcome.snapshot, outcome.placements, [array.tolist() for array in arrays]


def test_no_flipped_bit_changes_what_is_read(ibm, rng):
    flips = int(os.environ.get("QCCNN_BIT_FLIPS", 150))
    layer, x = stored_layer(max_qpu_seconds=9)
    layer(x)
    content, expected = Path("journal.sqlite").read_bytes(), everything("journal.sqlite")
    used, noticed = np.flatnonzero(np.frombuffer(content, np.uint8)), 0
    for place in [*range(0, 100, 3), *rng.choice(used, flips)]:
        changed = bytearray(content)
        changed[place] ^= 1 << rng.integers(8)
        Path("copy.sqlite").write_bytes(changed)
        try:
            found = everything("copy.sqlite")
        except (OSError, ValueError) as error:
            found, noticed = str(error), noticed + 1
            Journal("copy.sqlite").file.repair().original.unlink()
            assert {entry.tag for entry in Journal("copy.sqlite").entries()} <= {expected[0].tag}
        assert found == expected or REMEDY in found, place
    assert noticed > flips / 2


def test_a_row_cannot_vanish_together_with_its_seal(ibm, predict):
    predict(size=100)
    change("DELETE FROM jobs; DELETE FROM seals WHERE name LIKE 'jobs/%'")
    refused(predict(size=100), "rows are missing")


@pytest.mark.parametrize("harm", ["emptied", "removed"])
def test_a_program_that_is_running_notices_too(ibm, harm):
    layer = QuantumLinear(1, 1, backend=get_backend("ibm_heron", max_qpu_seconds=60))
    layer(x := torch.rand(1, 1))
    cut(0) if harm == "emptied" else Journal().path.unlink()
    with pytest.raises(OSError, match="Restore it"):
        layer(x)
    assert len(ibm.jobs) == 1


def test_ibm_knows_the_jobs_of_a_lost_journal(ibm, predict, check, dataset):
    images = np.load(dataset)["test_images"]
    np.savez("few.npz", test_images=images[:6])
    np.savez("others.npz", test_images=images[6:])
    predict(images="few.npz", size=100)
    shutil.rmtree(Journal().path.parent)
    results = predict(images="few.npz", size=100), predict(size=100)
    assert len(ibm.jobs) == 1
    for result in results:
        refused(result, "job0", "lacks", "--resubmit")
    assert predict(images="others.npz", size=100)[0] == 0
    refused(predict("--resubmit", size=100, cap=1), "the cap is 1")
    refused(predict(size=100), "lacks")
    ibm.holding = True
    assert predict("--resubmit", "--no-wait", size=100)[0] == 75
    ibm.holding = False
    check(predict(size=100))


def test_and_those_that_an_older_copy_lacks(ibm, run):
    run("--seed", 1)
    older = Journal().path.read_bytes()
    run()
    Journal().path.write_bytes(older)
    code, _, err = run()
    assert (code, "job1" in err, len(ibm.jobs)) == (1, True, 2)


def test_repair_leaves_a_sound_journal_alone(command):
    shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite")
    assert "sound, with 1 job" in command("jobs", "repair", "--journal", "journal.sqlite")[1]
    assert Path("journal.sqlite").read_bytes() == (FIXTURES / "journal_1.sqlite").read_bytes()
    assert "does not exist" in command("jobs", "repair")[2]


def test_a_journal_of_format_1_still_answers_for_its_rows(command):
    """Without an account, so the keys of rows must also be what they were."""
    shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite")
    with closing(sqlite3.connect("journal.sqlite")) as database:
        (before,) = database.execute("SELECT * FROM jobs")
    layer, x = stored_layer()
    measured = layer(x)
    layer.backend = "torch"
    torch.testing.assert_close(measured, layer(x), atol=0.005, rtol=0)
    assert "done" in command("jobs", "--journal", "journal.sqlite")[1]
    (entry,) = Journal("journal.sqlite").entries()
    assert (entry[:15], entry.measured) == (before[:15], entry.created)


def test_and_keeps_its_cap(ibm):
    shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite")
    layer, x = stored_layer(max_qpu_seconds=5)
    layer(x)
    with pytest.raises(ValueError, match="spent or reserved 3"):
        layer(x + 0.05)


def test_and_opens_where_it_cannot_be_written(monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda name, **k: connect(name.replace("mode=rw", "mode=ro"), **k)
    )
    journal = Journal(shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite"))
    assert journal.outcome(journal.entries()[0]).counts[2].sum() == 12 * 1024
    assert journal.path.read_bytes() == (FIXTURES / "journal_1.sqlite").read_bytes()


@pytest.mark.parametrize(("old", "new"), [("lost", "doubtful"), ("superseded", "cancelled")])
def test_the_states_of_format_1_keep_their_charge(old, new):
    shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite")
    change(f"UPDATE jobs SET state = '{old}', billed = NULL; DELETE FROM results", "journal.sqlite")
    (entry,) = Journal("journal.sqlite").entries()
    assert (entry.state, entry.charge) == (new, 9)


def as_format_1(path):
    """Take from a journal all that format 1 did not hold."""
    columns = "ran_under", "measured", "turn", "opening", "replaces"
    script = [f"ALTER TABLE jobs DROP COLUMN {column}" for column in columns]
    script += [f"DROP TABLE {table}" for table in ("marks", "weights", "forgotten", "seals")]
    change(";".join([*script, "PRAGMA user_version = 1"]), path)


def test_a_run_of_format_1_that_trains_to_other_weights_is_not_paid_again(ibm, run, monkeypatch):
    assert run()[0] == 0
    as_format_1(Journal().path)
    with monkeypatch.context() as patch:
        patch.setattr("qiskit_qccnn.experiments.optimising.Optimiser.step", lambda _: None)
        code, _, err = run("--out", "other")
    assert (code, "same number of threads" in err, len(ibm.jobs)) == (1, True, 1)
    assert (run("--out", "same", cap=None)[0], len(ibm.jobs)) == (0, 1)
    assert (run("--out", "other", "--resubmit")[0], len(ibm.jobs)) == (0, 2)


@pytest.mark.parametrize(
    ("script", "said", "kept"),
    [
        ("PRAGMA user_version = 3", "Upgrade qiskit_qccnn", None),
        ("PRAGMA application_id = 0", "not a journal", 1),
        ("UPDATE results SET counts = x'00'", "damaged", 1),
        ("DELETE FROM results", "damaged", 1),
        ("DELETE FROM slots", "damaged", 0),
        ("DELETE FROM jobs", "damaged", 0),
        ("UPDATE calibrations SET snapshot = replace(snapshot, '0.02', '0.03')", "damaged", 0),
        (None, "cannot be used", 0),
    ],
)
def test_a_file_that_is_no_usable_journal_is_left_alone(script, said, kept):
    path = Path(shutil.copy(FIXTURES / "journal_1.sqlite", "journal.sqlite"))
    if script:
        change(script, path)
    else:
        path.write_bytes(np.arange(999).tobytes())
    before, (layer, x) = path.read_bytes(), stored_layer(max_qpu_seconds=9)
    with pytest.raises((ValueError, OSError), match=said):
        layer(x)
    assert path.read_bytes() == before
    if kept is not None:
        assert Journal(path).file.repair().kept == len(Journal(path).entries()) == kept


@pytest.mark.parametrize("action", ["list", "repair"])
def test_another_file_is_not_taken_for_a_damaged_journal(command, action):
    Path("labels.csv").write_text("file,label\n")
    code, _, err = command("jobs", action, "--journal", "labels.csv")
    assert (code, "is not a journal" in err, "repair" in err) == (1, True, False)
    assert Path("labels.csv").read_text() == "file,label\n"
    shutil.copy(FIXTURES / "journal_1.sqlite", "paid")
    assert command("jobs", action, "--journal", "paid")[0] == 0
