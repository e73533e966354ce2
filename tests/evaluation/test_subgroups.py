import numpy as np
import pytest

from qiskit_qccnn.evaluation.subgroups import find_column, group_by


def sizes(cells, patients=None):
    groups = group_by("x", cells, np.arange(len(cells)) if patients is None else patients)
    assert (np.sum(list(groups.values()), 0) == 1).all()
    return {title: members.sum() for title, members in groups.items()}


def test_spellings_join_and_rare_values_are_not_named():
    cells = ["F", " f"] * 5 + ["M"] * 6 + ["Jane Doe", "X", None, "NA", ""]
    assert sizes(cells) == {"F": 10, "M": 6, "(other values)": 2, "(blank)": 3}
    assert list(sizes(["10", "2.0", "2", "1"] * 5)) == ["1", "2.0", "10"]
    assert len(sizes([f"site {k % 30}" for k in range(300)])) == 21


def test_a_measurement_is_cut_at_round_numbers():
    ages = [f"{20.37 + 0.6 * k}" for k in range(100)] + ["unknown", "inf"]
    expected = {"under 40": 33, "40 to under 50": 17, "50 to under 60": 17, "60 or more": 33}
    assert sizes(ages) == expected | {"(other values)": 2}


def test_a_column_of_patients_is_refused_however_many_images_they_have():
    patients = np.arange(200) // 20
    with pytest.raises(ValueError, match="would name them"):
        sizes([f"P{each}" for each in patients], patients)


def test_columns_are_found_in_any_spelling():
    assert find_column("patient_sex", {"Patient Sex": 1}) == 1
    with pytest.raises(ValueError, match="Did you mean 'site'"):
        find_column("sight", {"site": 1})
    with pytest.raises(ValueError, match="no further columns"):
        find_column("site", {})
