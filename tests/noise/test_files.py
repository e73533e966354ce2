"""Snapshot files and the console's CSV."""

import csv
import datetime
import json
import re
from pathlib import Path

import openpyxl
import pytest

from qiskit_qccnn import reuploading_circuit
from qiskit_qccnn.noise import Device, list_snapshots, load_snapshot

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = FIXTURES / "snapshot_format_1.json"
LAYOUT_2025 = FIXTURES / "made_up_eagle_calibrations_2025-03-01T10_20_30Z.csv"
LAYOUT_2026 = FIXTURES / "made_up_heron_calibrations_2026-05-06T07_08_09Z.csv"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def save(rows, name, **options):
    with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return name


def edited(qubit, column, text):
    rows = rows_of(LAYOUT_2026)
    rows[1 + qubit][rows[0].index(column)] = text
    return save(rows, LAYOUT_2026.name)


def as_a_spreadsheet_holds(cell):
    """Numbers keep 15 digits, and a lone pair such as 1:68 is taken for a time."""
    if pair := re.fullmatch(r"(\d+):(\d+)(\.\d+)?", cell):
        minutes = int(pair[1]) + float(cell.partition(":")[2]) / 60
        return datetime.timedelta(minutes=minutes if pair[3] else 60 * minutes)
    try:
        return float(f"{float(cell):.15g}")
    except ValueError:
        return {"true": True, "false": False}.get(cell, cell)


def as_a_spreadsheet_shows(cell, point):
    match as_a_spreadsheet_holds(cell):
        case datetime.timedelta() as time if "." in cell:
            return f"{time.seconds // 60 % 60:02}:{time.seconds % 60:02}{point}0"
        case datetime.timedelta() as time:
            return f"{time / datetime.timedelta(1):.9f}".replace(".", point)
        case float() as number:
            return f"{number:.15G}".replace(".", point)
        case bool() as flag:
            return str(flag).upper()
    return cell.replace("√", "v" if point == "," else "âˆš")


def check_survives_a_spreadsheet(path):
    clean, rows = load_snapshot(path), rows_of(path)
    for point, delimiter in ".,", ",;":
        shown = [[as_a_spreadsheet_shows(cell, point) for cell in row] for row in rows]
        assert load_snapshot(save(shown, path.name, delimiter=delimiter)) == clean
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([as_a_spreadsheet_holds(cell) for cell in row])
    book.save(f"{path.stem}.xlsx")
    assert load_snapshot(f"{path.stem}.xlsx") == clean


def test_a_snapshot_of_format_1_opens_and_is_saved_unchanged():
    snapshot = load_snapshot(FORMAT_1)
    assert snapshot.name == "made_up_heron_2026-05-06"
    assert (snapshot.qubits[1].t1, snapshot.qubits[1].prob_meas0_prep1) == (210.5e-6, 0.04)
    assert snapshot.usable_qubits() == [0, 1, 2, 4]
    snapshot.save("again.json")
    assert load_snapshot("again.json") == snapshot


@pytest.mark.parametrize("device", ["brisbane", "fez", "kingston"])
def test_shipped_snapshots_are_runtimes_and_say_so(device):
    shipped, fake = load_snapshot(f"ibm_{device}"), load_snapshot(f"fake_{device}")
    assert f"fake_{device} of qiskit-ibm-runtime" in shipped.source
    if shipped.date == fake.date:  # a later Runtime may carry a later calibration
        assert (shipped.qubits, shipped.couplings) == (fake.qubits, fake.couplings)


def test_a_devices_name_stands_for_its_latest_snapshot():
    later = load_snapshot(FORMAT_1).model_copy(update={"device": "ibm_fez"})
    later.save(f"calibrations/{later.name}.json")
    assert {"ibm_fez_2025-02-26", "ibm_fez_2026-05-06"} <= list_snapshots().keys()
    assert load_snapshot("ibm_fez") == later
    assert len(load_snapshot("ibm_fez_2025-02-26").qubits) == 156
    with pytest.raises(ValueError, match=r"Did you mean 'ibm_fez'\?"):
        load_snapshot("ibm_fes")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        load_snapshot("absent.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["qubits"][2].update(sx_error=1.5), r"qubits\.2\.sx_error.*equal to 1"),
        (lambda s: s["couplings"][0].update(error=-0.1), r"couplings\.0\.error.*equal to 0"),
        (lambda s: s["qubits"][0].update(t1=120), r"qubits\.0\.t1"),
        (lambda s: s["qubits"][0].update(t1=""), r"qubits\.0\.t1"),
        (lambda s: s["qubits"][0].update(t2=float("nan")), r"qubits\.0\.t2"),
        (lambda s: s["qubits"][0].pop("x_error"), r"qubits\.0\.x_error"),
        (lambda s: s["qubits"].pop(), "not two of the 4 qubits"),
        (lambda s: s["couplings"].append(s["couplings"][0]), r"\(0, 1\) is listed twice"),
        (lambda s: s.update(format_version=2), "format 2.*Upgrade"),
        (lambda s: s.pop("format_version"), "not a calibration snapshot"),
    ],
)
def test_a_bad_snapshot_is_refused_by_field(change, message):
    fields = json.loads(FORMAT_1.read_text())
    change(fields)
    Path("bad.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=message):
        load_snapshot("bad.json")


def test_the_2026_layout():
    snapshot = load_snapshot(LAYOUT_2026)
    assert snapshot.date == datetime.datetime(2026, 5, 6, 7, 8, 9, tzinfo=datetime.UTC)
    assert tuple(dict(snapshot.qubits[1]).values()) == (
        *(210.5e-6, 180e-6, 0.0003, 0.00031, 24e-9, 0.04, 0.01, 1560e-9, True),
    )
    pairs = {each.qubits: (each.gate, each.error, each.length) for each in snapshot.couplings}
    assert pairs[0, 1] == pairs[1, 0] == ("cz", 0.007125, 68e-9)
    assert snapshot.caveats() == [
        "Qubit 3 is set aside: no value for t1, t2, sx_error, x_error.",
        "Coupling 2-3 is set aside: no value for its error.",
    ]


def test_the_2025_layout():
    snapshot = load_snapshot(LAYOUT_2025)
    assert tuple(dict(snapshot.qubits[0]).values()) == (
        *(250.25e-6, 70e-6, 0.0002, 0.00021, 60e-9, 0.03, 0.01, 1300e-9, True),
    )
    assert [(each.gate, each.qubits, each.error, each.length) for each in snapshot.couplings] == [
        ("ecr", (1, 0), 0.006, 660e-9),
        ("ecr", (1, 2), 0.009, 780e-9),
        ("ecr", (3, 2), 1, 660e-9),
    ]
    assert snapshot.caveats()[:2] == [
        "One-qubit gates are taken to last 60 ns.",
        "Qubit 3 is set aside: not operational.",
    ]
    assert Device(snapshot).qubits(reuploading_circuit(3)) == [0, 1, 2]


@pytest.mark.parametrize("path", [LAYOUT_2025, LAYOUT_2026], ids=["2025", "2026"])
def test_an_export_loads_the_same_after_a_spreadsheet(path):
    check_survives_a_spreadsheet(path)
    header, *rows = rows_of(path)
    resorted = [row[::-1] for row in [header, *rows[::-1]]]
    assert load_snapshot(save(resorted, path.name)) == load_snapshot(path)


@pytest.mark.parametrize("text", ["1,560", "1.560", "1\xa0560", "1560.000"])
def test_a_readout_length_with_a_thousands_separator(text):
    assert load_snapshot(edited(0, "Readout length (ns)", text)) == load_snapshot(LAYOUT_2026)


@pytest.mark.parametrize(("device", "usable"), [("fez", 154), ("kingston", 152)])
def test_real_exports(real_data, device, usable):
    (path,) = real_data("calibration_csv").glob(f"ibm_{device}_*.csv")
    snapshot = load_snapshot(path)
    assert (len(snapshot.qubits), len(snapshot.couplings)) == (156, 352)
    assert len(snapshot.usable_qubits()) == usable
    assert len(Device(snapshot).qubits(reuploading_circuit(4))) == 4
    check_survives_a_spreadsheet(path)


@pytest.mark.parametrize(
    "column", ["T1 (us)", "T2 (us)", "√x (sx) error", "Pauli-X error", "Prob meas1 prep0"]
)
def test_a_blank_cell_is_never_zero(column):
    snapshot = load_snapshot(edited(1, column, ""))
    assert 1 not in snapshot.usable_qubits()
    assert list(dict(snapshot.qubits[1]).values()).count(None) == 1


def test_a_blank_gate_error_is_never_zero():
    snapshot = load_snapshot(edited(1, "CZ error", "2:;0:0.007125"))
    assert (1, 2) not in [each.qubits for each in snapshot.usable_couplings()]


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("Pauli-X error", "1.2", "line 3: 'Pauli-X error' must be a rate from 0 to 1, got '1.2'"),
        ("CZ error", "2:-0.1;0:0.1", "line 3: 'CZ error' must be a rate"),
        ("Pauli-X error", "0.00", "is rounded to '0.00'"),
        ("CZ error", "broken", "must list qubit:value entries"),
        ("CZ error", "9:0.1;0:0.1", r"pair \(1, 9\) is not two of the 5 qubits"),
        ("T1 (us)", "nan", r"'T1 \(us\)' must be a positive number"),
        ("Operational", "", "must be Yes or No"),
        ("Qubit", "0", "none for qubit 1"),
    ],
)
def test_a_bad_cell_is_refused_by_line_and_column(column, text, message):
    with pytest.raises(ValueError, match=message):
        load_snapshot(edited(1, column, text))


@pytest.mark.parametrize("path", [LAYOUT_2026, FORMAT_1], ids=["csv", "json"])
def test_a_file_cut_short_anywhere_is_refused(path):
    text, cut = path.read_text(encoding="utf-8").rstrip().rstrip('"'), Path(path.name)
    ends = {*range(0, len(text), 7), *(line.end() for line in re.finditer("\n", text))}
    for end in ends:
        cut.write_text(text[:end], encoding="utf-8")
        with pytest.raises(ValueError, match=re.escape(path.name)):
            load_snapshot(cut)
