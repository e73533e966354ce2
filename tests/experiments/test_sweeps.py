import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import distributed
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from qiskit_qccnn.data import load_dataset
from qiskit_qccnn.experiments import load_sweep
from qiskit_qccnn.experiments.workers import run_locally
from qiskit_qccnn.workflows import run, sweep, sweep_runs

SMALL = {"train_size": 64, "val_size": 30, "test_size": 30, "epochs": 2}
GRID = {"sweep": {"encoding": ["rx", "ry", "amplitude"]}, "seeds": 2, **SMALL}


def histories(result):
    assert not any(variant.failures for variant in result.variants)
    return {v.label: [(r.history, r.test) for r in v.runs] for v in result.variants}


@pytest.fixture
def trained(monkeypatch):
    """The jobs that are trained in this process."""
    jobs, real = [], sweep_runs.train_into

    def record(path, setup, snapshot):
        jobs.append(setup.job)
        real(path, setup, snapshot)

    monkeypatch.setattr(sweep_runs, "train_into", record)
    return jobs


def test_filters_share_the_controls_that_do_not_depend_on_them(trained):
    result = sweep(controls="classical,frozen,unentangled,linear", workers=1, **GRID)
    variants = {variant.label: variant for variant in result.variants}
    assert variants["encoding=ry"].controls == {
        "classical": "classical",
        "frozen": "frozen: encoding=ry",
        "unentangled": "unentangled: encoding=ry",
        "linear": "linear",
    }
    assert variants["encoding=amplitude"].controls["classical"] == "classical: encoding=amplitude"
    assert len(trained) == 2 * len(variants) == 2 * (3 + 2 + 3 + 3 + 1)
    assert len({tuple(r.history) for v in result.variants for r in v.runs}) == len(trained)
    alone = run(encoding="ry", trainable=False, seed=1, **SMALL)
    swept = variants["frozen: encoding=ry"].runs[1]
    np.testing.assert_allclose(swept.history, alone.history, rtol=1e-5)


def test_a_sweep_does_only_what_is_missing_or_half_written(trained):
    first = sweep(workers=1, **GRID)
    folders = [each.folder for variant in first.variants for each in variant.runs]
    for folder, name in zip(
        folders, ["run.json", "model.safetensors", "test_predictions.csv"], strict=False
    ):
        (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    assert sum(len(variant.failures) for variant in load_sweep(first.folder).variants) == 3
    trained.clear()
    assert histories(sweep(workers=1, **GRID)) == histories(first)
    assert len(trained) == 3
    trained.clear()
    sweep(workers=1, **GRID | {"seeds": 3})
    assert [job.seed for job in trained] == [2, 2, 2]


def test_the_key_follows_a_circuit_files_content(trained):
    text = "from qiskit_qccnn import reuploading_circuit as r\ncircuit = r(4, scale={})"
    for name, scale, runs in ("a.py", 1, 1), ("b.py", 1, 1), ("a.py", 2, 2):
        Path(name).write_text(text.format(scale))
        sweep(circuit=name, seeds=1, **SMALL)
        assert len(trained) == runs


def test_a_delay_makes_another_run_only_under_noise():
    for name, pause in ("plain", ""), ("slow", "circuit.delay(5, 0, 'us')"):
        Path(f"{name}.py").write_text(
            "from qiskit.circuit import ParameterVector, QuantumCircuit\n"
            "circuit, x = QuantumCircuit(1), ParameterVector('x', 1)\n"
            f"circuit.ry(x[0], 0)\n{pause}\ncircuit.h(0)"
        )
    sizes, both = [], {"sweep": {"circuit": ["plain.py", "slow.py"]}, "kernel_size": 1}
    for calibration in None, "ibm_fez":
        sweep(calibration=calibration, dry_run=True, on_checked=sizes.append, **both)
    assert [size.runs for size in sizes] == [1, 2]


def test_a_run_is_repeated_if_a_module_behind_its_model_has_changed(trained):
    Path("own.py").write_text(
        "import runpy\nfrom torch import nn\n"
        "def model(*_):\n"
        "    bend = runpy.run_path('part.py')['bend']\n"
        "    return nn.Sequential(nn.Flatten(), bend, nn.Linear(64, 10))"
    )
    for name, runs in ("Tanh", 1), ("Tanh", 1), ("Sigmoid", 2):
        Path("part.py").write_text(f"from torch import nn\nbend = nn.{name}()")
        sweep(model="own.py", seeds=1, **SMALL)
        assert len(trained) == runs


def test_one_failed_run_does_not_lose_the_others():
    rates = {"sweep": {"learning_rate": [1e30, 0.01]}, "optimiser": "sgd", "classical": True}
    bad, good = sweep(workers=1, **rates, **SMALL).variants
    assert (len(bad.runs), len(good.runs)) == (0, 1)
    assert "diverged" in bad.failures[0]


def test_a_process_that_dies_takes_only_its_own_task():
    code = {"dies": "__import__('os')._exit(1)", "raises": "1 / 0", "a": "1", "b": "2"}
    outcomes = dict(run_locally(eval, {name: (text, {}) for name, text in code.items()}, 2))
    assert "process died" in str(outcomes.pop("dies"))
    assert isinstance(outcomes.pop("raises"), ZeroDivisionError)
    assert outcomes == {"a": 1, "b": 2}


def test_processes_and_a_cluster_that_loses_a_worker_give_the_same_results(loopback):
    snapshot = Path(__file__).parents[1] / "noise/fixtures/snapshot_format_1.json"
    settings = GRID | {"calibration": snapshot, "shots": 64, "gradient": "backprop"}
    settings["sweep"] = {"encoding": ["rx", "ry"]}
    expected = histories(sweep(out="here", workers=1, **settings))
    assert histories(sweep(out="processes", workers=2, **settings)) == expected
    with (
        distributed.LocalCluster(
            n_workers=1,
            silence_logs="CRITICAL",
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            preload=[
                "import guard; guard = guard.SocketGuard(); guard.any_port = True; guard.install()"
            ],
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            while not killed and cluster.status.name == "running":
                busy = [worker for worker, tasks in client.processing().items() if tasks]
                if busy and any(Path("cluster/runs").glob("[!.]*")):
                    os.kill(processes[busy[0]], signal.SIGKILL)
                    killed.append(busy[0])
                time.sleep(0.01)

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        result = sweep(
            out="cluster", scheduler=cluster.scheduler_address, **settings | {"seeds": 4}
        )
    assert killed
    assert {label: runs[:2] for label, runs in histories(result).items()} == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sweep": {"encoding": ["rx", "rz"]}}, "Unknown encoding 'rz'"),
        ({"sweep": {"layer": [1]}}, "Did you mean 'layers'"),
        ({"sweep": {"layers": 2}}, "layers is under .sweep."),
        ({"sweep": {"layers": []}}, "no values for layers"),
        ({"sweep": {"kernel_size": [2, 9]}}, "too small|too wide"),
        ({"variants": [{}, {"dataset": "missing.npz"}]}, "does not exist"),
        ({"controls": ["twin"]}, "Unknown control"),
        ({"controls": ["bounded"]}, "only to 'hybrid' and 'kulkarni'"),
        ({"variants": [{"name": "a"}, {"name": "a", "layers": 2}]}, "Two variants are named 'a'"),
        ({"variants": [{"name": "two\nlines"}]}, "a line of 1 to 60 characters"),
        ({"variants": [{"name": 3}]}, "a line of 1 to 60 characters"),
        ({"seeds": 10**12}, "limit of 10,000"),
        ({"seeds": 0}, "seeds must be a whole number of at least 1"),
        ({"sweep": {"layers": [1], "controls": ["linear"]}}, "Move it above"),
        ({"seeds": 2, "layers": [1, 2]}, "put the key under"),
        ({"seeds": 2, "backend": "ibm_fez"}, "costs money"),
    ],
)
def test_a_sweep_is_checked_whole_before_its_first_run(settings, message, trained):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        sweep(workers=1, **settings)
    assert not trained
    assert not Path("runs").exists()


def test_flags_narrow_a_sweep():
    sizes = []
    for flags in {}, {"encoding": "ry"}, {"encoding": "ry", "seed": 7, "controls": ""}:
        sweep(
            "monnet_breastmnist", dataset="digits", dry_run=True, on_checked=sizes.append, **flags
        )
    assert [(size.variants, size.runs) for size in sizes] == [(23, 69), (7, 21), (5, 5)]


def test_a_dry_run_shows_each_dataset_and_trains_nothing(command, trained):
    Path("job.toml").write_text("seeds = 2\n[sweep]\ntrain_size = [20, 40]")
    result = json.loads(command("run", "job.toml", "--dry-run", "--json")[1])
    assert [each["splits"]["train"]["images"] for each in result["datasets"]] == [20, 40]
    assert len({Path(each["contact_sheet"]).read_bytes() for each in result["datasets"]}) == 2
    assert (result["missing"], trained, Path(result["folder"]).exists()) == (4, [], False)
    assert command("run", "job.toml", "--dry-run")[1].count("Split by: image") == 2


def test_a_sweep_keeps_out_of_other_folders():
    folder = run(**SMALL).folder
    with pytest.raises(FileExistsError, match="not a sweep's folder"):
        sweep(out=folder, **GRID)


def test_a_sweep_given_for_a_run_says_where_its_runs_are(command):
    result = sweep(seeds=1, controls="none", workers=1, **SMALL)
    for arguments in ["analyze"], ["robustness"], ["predict", "images"]:
        code, _, errors = command(arguments[0], result.folder, *arguments[1:])
        assert (code, "is a sweep. Name one of its runs" in errors) == (1, True)
    (variant,) = result.variants
    (variant.runs[0].folder / "run.json").write_text("{")
    assert "damaged" in load_sweep(result.folder).variants[0].failures[0]


def test_seed_and_seeds_together_are_refused():
    with pytest.raises(ValueError, match="not both"):
        sweep(seed=3, seeds=5)


def test_a_name_stands_for_its_variants_own_keys(trained):
    named = [{"name": "Plain", "layers": 1}, {"name": "Deep", "layers": 3}, {"layers": 2}]
    job = {"variants": named, "controls": ["frozen", "linear"], "workers": 1, **SMALL}
    labels = {v.label: v.values for v in sweep(sweep={"stride": [2]}, **job).variants}
    assert list(labels) == [
        "Plain, stride=2",
        "Deep, stride=2",
        "layers=2, stride=2",
        "frozen: Plain, stride=2",
        "linear",
        "frozen: Deep, stride=2",
        "frozen: layers=2, stride=2",
    ]
    assert labels["Deep, stride=2"] == {"layers": 3, "stride": 2}
    trained.clear()
    named[1]["name"] = "Renamed"
    assert sweep(**job).variants[1].label == "Renamed"
    assert sweep(**job | {"variants": named[1:2], "layers": 2}).variants[0].label == "model"
    assert not trained


def test_a_sweep_ranks_by_validation_auc(command, monkeypatch):
    monkeypatch.setattr("qiskit_qccnn.workflows.report", lambda *_, **__: None)
    Path("job.toml").write_text(
        "model = 'linear'\nepochs = 1\n[sweep]\nlearning_rate = [1e-5, 0.05, 0.002]"
    )
    flags = "run", "job.toml", "--measure", "val_auc", "--workers", 1
    assert "By mean validation AUC:\n1.  learning_rate=0.05 " in command(*flags)[1]
    study = load_sweep("runs/job")
    # A record from before runs had a validation AUC gets one from its stored predictions.
    path = study.runs[0].folder / "run.json"
    record = json.loads(path.read_text())
    del record["val_auc"]
    path.write_text(json.dumps(record))
    expected = {}
    for variant in study.variants:
        predictions, labels, _ = variant.runs[0].predictions("val")
        expected[variant.label] = roc_auc_score(
            labels, predictions.probabilities, multi_class="ovr"
        )
    ranking = json.loads(command(*flags, "--json")[1])["ranking"]
    assert ranking == pytest.approx(expected)
    assert list(ranking) == sorted(expected, key=expected.get, reverse=True)


def test_the_controls_of_hybrid_are_trained_as_it_is(monkeypatch):
    jobs = []
    monkeypatch.setattr(
        sweep_runs, "train_into", lambda _, setup, __: jobs.append(setup.job) or 1 / 0
    )
    controls = "classical,random_features,frozen,unentangled,linear,bounded"
    sweep(model="hybrid", variants=[{}, {"epochs": 20}], controls=controls, workers=1)
    assert len(jobs) == 2 * 7
    keys = "epochs optimiser learning_rate schedule augment class_weights fit_threshold best_by"
    recipes = [tuple(job.record()[key] for key in keys.split()) for job in jobs]
    assert recipes[0][0] > recipes[1][0] == 20
    assert recipes.count(recipes[0]) == recipes.count(recipes[1]) == 7


def test_a_model_without_a_window_gets_no_random_features():
    sizes = []
    sweep(model="qcnn", controls="random_features", dry_run=True, on_checked=sizes.append)
    assert sizes[0].variants == 1


@pytest.mark.parametrize("flags", [[], ["--folds", 2], ["--seeds", 2]])
def test_a_full_disk_gets_one_message_before_training(command, monkeypatch, flags):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    code, _, errors = command("run", *flags)
    assert (code, errors.count("\n"), "has 1 MiB free" in errors) == (1, 1, True)
    assert not Path("runs").exists()


def test_images_on_disk_go_to_a_cluster_as_pixels(monkeypatch, rng):
    np.savez("large.npz", images=rng.random((60, 8, 8)), labels=np.arange(60) % 2)
    expected = load_dataset("large.npz").train.images
    monkeypatch.setattr("qiskit_qccnn.data.pixels.sources.MEMORY_BYTES", 1)
    sent = []

    def send(function, tasks, address):
        sent.extend(data.train.images for data, _ in tasks.values())
        yield from ()

    monkeypatch.setattr(sweep_runs, "run_on_dask", send)
    sweep(dataset="large.npz", seeds=1, scheduler="unused")
    assert type(load_dataset("large.npz").train.images) is not type(sent[0]) is torch.Tensor
    assert torch.equal(sent[0], expected)
