"""Reads the calibration table that IBM's web console exports, in its 2025 and 2026 layouts."""

import datetime
import math
import re
from pathlib import Path

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._tables import plain, read_table
from qiskit_qccnn.noise.snapshot import Snapshot, make_snapshot

USUAL_GATE_LENGTHS = {"cz": 32e-9, "ecr": 60e-9, "cx": 35.6e-9}
"""The older layout has no length for one-qubit gates. These are usual on each kind of chip."""

# Each field's column, and the size of its unit.
_QUBIT_COLUMNS = {
    "t1": ("T1 (us)", 1e-6),
    "t2": ("T2 (us)", 1e-6),
    "sx_error": ("√x (sx) error", 1),
    "x_error": ("Pauli-X error", 1),
    "gate_length": ("Single-qubit gate length (ns)", 1e-9),
    "prob_meas0_prep1": ("Prob meas0 prep1", 1),
    "prob_meas1_prep0": ("Prob meas1 prep0", 1),
    "readout_length": ("Readout length (ns)", 1e-9),
}
_GATE_COLUMNS = {"CZ error": "cz", "ECR error": "ecr", "CNOT error": "cx"}
_OPERATIONAL = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_FILE_NAME = re.compile(r"(.+)_calibrations_(\d{4}-\d\d-\d\dT\d\d[_:]\d\d[_:]\d\d)Z")
_TIME_OF_DAY = re.compile(
    r"(\d+ days?, )?\d+:\d\d?([.,]\d{1,3}|:\d\d([.,]\d+)?)?( ?[AP]M)?|[\d.,eE+-]+"
)

Pairs = dict[tuple[int, int], float | None]


def read_console_csv(path: Path) -> Snapshot:
    """The snapshot in an export. Only the file's name says which device and day it is from."""
    export = _Export(path)
    errors_column = next(filter(export.has, _GATE_COLUMNS), "CZ error")
    gate = _GATE_COLUMNS[errors_column]
    assumptions, qubits, usual = [], [], USUAL_GATE_LENGTHS[gate]
    has_length = export.has(_QUBIT_COLUMNS["gate_length"][0])
    if not has_length:
        assumptions.append(f"One-qubit gates are taken to last {usual * 1e9:g} ns.")
    for row in range(len(export.rows)):
        qubit: dict[str, object] = {"gate_length": usual}
        for field, (column, unit) in _QUBIT_COLUMNS.items():
            if has_length or field != "gate_length":
                qubit[field] = export.number(export.cell(row, column), row, column, unit)
        state = export.cell(row, "Operational")
        if state.lower() not in _OPERATIONAL:
            raise export.fault(
                row, "Operational", f"must be Yes or No, got {state!r}. Is the file cut short?"
            )
        qubits.append(qubit | {"operational": _OPERATIONAL[state.lower()]})
    errors = export.pairs(errors_column, 1)
    lengths = export.pairs(
        "Gate time (ns)" if export.has("Gate time (ns)") else "Gate length (ns)", 1e-9
    )
    couplings = [
        {"gate": gate, "qubits": pair, "error": errors.get(pair), "length": lengths.get(pair)}
        for pair in sorted(errors | lengths)
    ]
    device, date = path.stem, None
    if named := _FILE_NAME.match(path.name):
        device, date = named[1], datetime.datetime.fromisoformat(named[2].replace("_", ":") + "Z")
    source = "CSV export of IBM Quantum's web console"
    fields = {"assumptions": assumptions, "qubits": qubits, "couplings": couplings}
    return make_snapshot(path, device=device, date=date, source=source, **fields)


class _Export:
    """The table's rows, in order of qubit."""

    def __init__(self, path: Path) -> None:
        table = read_table(path, lambda cells: len({"qubit", "t1us"} & set(map(plain, cells))))
        self.path, self.rows = path, table.rows
        # Spreadsheets spell the √ of "√x (sx) error" in several ways.
        names = [re.sub(r".*xsxerror", "xsxerror", plain(name)) for name in table.columns]
        self._columns = {name: place for place, name in enumerate(names)}
        if not self.rows:
            raise InputError(f"{path} lists no qubits.")
        numbers = [
            self.number(self.cell(row, "Qubit"), row, "Qubit", None)
            for row in range(len(self.rows))
        ]
        by_number = dict(zip(numbers, self.rows, strict=True))
        if absent := [number for number in range(len(numbers)) if number not in by_number]:
            raise InputError(
                f"{path} must have one row for each qubit, but has none for qubit {absent[0]}."
            )
        self.rows = [by_number[number] for number in range(len(numbers))]

    def has(self, column: str) -> bool:
        return plain(column) in self._columns

    def cell(self, row: int, column: str) -> str:
        if not self.has(column):
            raise InputError(
                f"{self.path} is not a calibration export: it has no column {column!r}."
            )
        return self.rows[row][1][self._columns[plain(column)]]

    def fault(self, row: int, column: str, problem: str) -> ValueError:
        return InputError(f"{self.path}, line {self.rows[row][0]}: {column!r} {problem}")

    def number(self, text: str, row: int, column: str, unit: float | None) -> float | None:
        """A cell's value, or ``None`` if it is blank. A unit of 1 marks an error rate."""
        if not text:
            return None
        if column.startswith("Readout") and re.fullmatch(r"\d\d?[.,\s]\d{3}", text):
            text = re.sub(r"\D", "", text)  # thousands, as no readout is shorter than 100 ns
        if column.endswith("error") and re.fullmatch(r"0[.,]0+", text):
            raise self.fault(row, column, f"is rounded to {text!r}. Save it with all its digits.")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not 0 <= value <= (1 if unit == 1 else 1e9):
            wanted = "a rate from 0 to 1" if unit == 1 else "a positive number"
            raise self.fault(row, column, f"must be {wanted}, got {text!r}.")
        return float(f"{value * (unit or 1):.9g}")  # no more digits than a spreadsheet keeps

    def pairs(self, column: str, unit: float) -> Pairs:
        """A column of ``first_second:value`` or ``partner:value`` entries."""
        found: Pairs = {}
        doubtful: dict[int, str] = {}
        undirected = False
        for row in range(len(self.rows)):
            text = self.cell(row, column)
            if _TIME_OF_DAY.fullmatch(text):
                doubtful[row] = text
                continue
            for entry in filter(str.strip, text.split(";")):
                if not (parts := re.fullmatch(r"(?:(\d+)_)?(\d+):(.*)", entry.strip())):
                    raise self.fault(row, column, f"must list qubit:value entries, got {entry!r}.")
                undirected |= not parts[1]
                found[int(parts[1] or row), int(parts[2])] = self.number(
                    parts[3], row, column, unit
                )
        # A spreadsheet takes a lone entry such as 1:68 for a time, and rewrites it. The partner's
        # row repeats the entry, so it is taken from there, or else only if the two rows agree.
        if undirected:
            found |= {(b, a): value for (a, b), value in found.items() if b in doubtful}
        for row, text in doubtful.items():
            partner, _, value = text.partition(":")
            mirrored = partner.isdecimal() and doubtful.get(int(partner)) == f"{row}:{value}"
            if mirrored and int(partner) != row:
                found[row, int(partner)] = self.number(value, row, column, unit)
        return found
