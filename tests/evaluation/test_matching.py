import pytest

from qiskit_qccnn.data import Task
from qiskit_qccnn.data.cases.labels import read_labels
from qiskit_qccnn.evaluation.matching import match_classes

PLAIN = Task(classes=("malignant", "normal, benign"))
SEVERAL = Task(classes=("mass", "nodule", "oedema"), multilabel=True)


def matched(cells, task, **class_map):
    return match_classes(read_labels([cell.split("|") for cell in cells]), task, class_map)


def test_classes_are_matched_by_name_and_may_be_joined():
    benign = dict.fromkeys(["benign", "normal"], "normal, benign")
    assert matched(["benign", "Malignant", "normal"], PLAIN, **benign).values.tolist() == [1, 0, 1]
    assert matched(["Normal,  benign"], PLAIN).values.tolist() == [1]


@pytest.mark.parametrize(
    ("cells", "class_map", "words"),
    [
        (["0", "1"], {}, "other classes than the model. The dataset has '0', '1', and the model"),
        (["malignant", "cyst"], {}, "other classes"),
        (["malignant"], {"cyst": "malignant"}, "got 'cyst=malignant'"),
        (["cyst"], {"cyst": "benign"}, "got 'cyst=benign'"),
        (["b", "m"], {"m": "malignant"}, "leaves out 'b'"),
        (["malignant|cyst"], {}, "several labels"),
    ],
)
def test_other_classes_are_refused(cells, class_map, words):
    with pytest.raises(ValueError, match=words):
        matched(cells, PLAIN, **class_map)


def test_labels_that_the_dataset_lacks_are_not_taken_for_absent():
    for cells, flags in (["oedema", "mass"], [[0, 1], [1, 0]]), (["edema|mass"], [[1, 1]]):
        found = matched(cells, SEVERAL, **({"edema": "oedema"} if "|" in cells[0] else {}))
        assert (found.classes, found.values.tolist()) == (("mass", "oedema"), flags)
