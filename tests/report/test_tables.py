import csv

from qiskit_qccnn.analysis import Estimate
from qiskit_qccnn.report.tables import Chance, Interval, Spread, Table

TABLE = Table(
    "50% of α",
    ["Model", "Score", "Interval", "Metric", "p"],
    [
        [
            "[a_b] #1",
            Spread.of([0.1, 0.3]),
            Interval(-0.25, 0.5),
            Estimate(1.23456, 0.1),
            Chance(1e-9),
        ],
        [r"\input{x}", Spread.of([0.5]), None, None, None],
    ],
)


def test_cells_are_rounded_for_reading_and_whole_in_csv():
    assert TABLE.rows == [
        ["[a_b] #1", "0.200 ± 0.141", "−0.250 to 0.500", "1.235 ± 0.100", "< 0.001"],
        [r"\input{x}", "0.500", "–", "–", "–"],
    ]
    header, first, second = map(tuple, csv.reader(TABLE.csv().splitlines()))
    assert header[1:3] + header[5:7] == (
        "Score mean",
        "Score sd",
        "Metric",
        "Metric standard error",
    )
    assert tuple(map(float, first[3:])) == (-0.25, 0.5, 1.23456, 0.1, 1e-9)
    assert second[1:] == ("0.5", *[""] * 6)


def test_latex_is_plain_ascii_in_which_text_stays_text():
    latex = TABLE.latex()
    assert latex.isascii()
    assert r"{}[a\_b] \#1 & " in latex
    assert r"\input" not in latex
    assert r"\begin{tabular}{lrrrr}" in latex
    assert "longtable" in Table("", ["n"], [[n] for n in range(100)]).latex()
