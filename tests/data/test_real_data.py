import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from data.samples import splits_of

from qiskit_qccnn.data import load_dataset

SOURCES = {
    "chest_xray": "chest_xray/test",
    "ham10000_jpeg/labels.csv": "ham10000_jpeg/images",
    "lidc_nodules/labels.csv": "lidc_nodules/images",
    "vesselmnist3d.npz": "vesselmnist3d.npz",
}
PREDICT = """
import json, sys
from qiskit_qccnn.cli import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""


def logits(path):
    with open(path, newline="") as file:
        return {
            re.split("[/:]", row["image"])[-1].replace("_images[", "["): [
                float(value) for column, value in row.items() if column.startswith("logit_")
            ]
            for row in csv.DictReader(file)
        }


def test_each_kind_trains_and_then_predicts_the_same_in_a_new_process(real_data, command):
    calls = []
    for k, (dataset, images) in enumerate(SOURCES.items()):
        small = ["--train-size", 16, "--val-size", 8, "--size", 8] * dataset.endswith("npz")
        small += ["--size", 8] * dataset.startswith("lidc")
        code, _, err = command(
            "run", "--dataset", real_data(dataset), "--epochs", 1, "--out", k, *small
        )
        assert code == 0, err
        calls.append(["predict", str(k), str(real_data(images)), "--out", f"{k}.csv"])
    subprocess.run([sys.executable, "-c", PREDICT, json.dumps(calls)], check=True)
    for k in range(len(SOURCES)):
        trained, predicted = logits(f"{k}/test_predictions.csv"), logits(f"{k}.csv")
        assert len(trained) > 1
        for name, values in trained.items():
            assert predicted[name] == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize(
    ("dataset", "patient"),
    [("chest_xray", r"[A-Z]+-\d+"), ("lidc_nodules", r"LIDC-IDRI-\d+")],
)
def test_no_real_patient_is_in_two_splits(real_data, dataset, patient):
    data = load_dataset(real_data(dataset))
    found = splits_of(data, lambda name: re.match(patient, Path(name).name)[0])
    assert {len(splits) for splits in found.values()} == {1}
