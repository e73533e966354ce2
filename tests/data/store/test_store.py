"""A dataset on disk gives what it gives in memory, and its store is never stale or exposed."""

import errno
import os
import pickle
import shutil
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from data.downloads import load, refusal, sheet
from data.samples import SPLITS, class_folders, nifti, picture, raw, series

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import load_images
from qiskit_qccnn.data.pixels import sources, survey
from qiskit_qccnn.data.store import folder
from qiskit_qccnn.data.store.tensor import StoredImages


def folders(rng):
    class_folders("set")
    picture("set/benign/deep.png", rng.integers(2**16, size=(8, 8), dtype=np.uint16))
    return {"size": 8}  # bytes and 32-bit numbers in one store


def colour_sheet(rng):
    for k in range(16):
        picture(f"set/{k}.jpg", rng.integers(256, size=(12, 12, 3), dtype=np.uint8))
    sheet("set/labels.csv", "file,label,patient", [[k, k // 2 % 2, k // 2] for k in range(16)])
    return {"colour": True, "normalisation": "standard", "train_size": 4}


def dicom_series(rng):
    for k in range(8):
        series(f"set/{'ab'[k % 2]}/{k}", rng.normal(0, 300, (3, 4, 4)), PatientID=f"P{k}")
    return {"size": 4, "window": "lung"}


def volumes(rng):
    for k in range(8):
        nifti(f"set/{'ab'[k % 2]}/{k}.nii.gz", rng.normal(size=(4, 5, 6, 2)))
    return {"size": 4, "normalisation": "standard"}


def arrays(rng):
    images = np.asfortranarray(rng.integers(256, size=(10, 6, 6), dtype=np.uint8))
    others = rng.integers(256, size=(30, 6, 6), dtype=np.uint8)
    labels = np.arange(30) % 2
    np.savez_compressed(
        "set.npz", x_train=others, y_train=labels, x_test=images, y_test=labels[:10]
    )
    return {"dataset": "set.npz", "size": 5}


def digits(rng):
    return {"dataset": "digits"}


def assert_same(first, second):
    for field in "digest", "preprocessing", "origins", "notes", "split_by":
        assert getattr(first, field) == getattr(second, field)
    for split in SPLITS:
        own, other = getattr(first, split), getattr(second, split)
        assert own.names == other.names
        assert torch.equal(own.images[:], other.images[:])


@pytest.mark.parametrize("write", [folders, colour_sheet, dicom_series, volumes, arrays, digits])
def test_a_store_gives_what_memory_does(write, rng, on_disk, monkeypatch):
    settings = write(rng)
    in_memory = load(**settings)
    on_disk()
    monkeypatch.setattr(sources, "_BATCH_VALUES", 400)
    monkeypatch.setattr(survey, "_BATCH_VALUES", 400)
    stored = load(**settings)
    assert isinstance(stored.train.images, StoredImages)
    assert_same(stored, in_memory)
    assert_same(pickle.loads(pickle.dumps(stored)), in_memory)
    monkeypatch.setattr(survey, "_decoded", None)  # nothing may be decoded again
    assert_same(load(**settings), in_memory)


def test_only_the_owner_can_read_a_store(on_disk, caplog):
    class_folders("set")
    place = on_disk()
    load()
    (store,) = place.glob("*.pixels")
    assert (place.stat().st_mode & 0o777, store.stat().st_mode & 0o777) == (0o700, 0o600)
    assert str(place) in caplog.text


def test_other_splits_share_a_store_and_another_size_has_its_own(on_disk):
    class_folders("set")
    place = on_disk()
    load()
    (store,) = place.glob("*.pixels")
    load(os.path.abspath("set"), train_size=2, split_seed=3, normalisation="unit")
    assert list(place.glob("*.pixels")) == [store]
    assert load(size=4).train.images.shape[2:] == (4, 4)
    assert len(list(place.glob("*.pixels"))) == 2


def test_a_changed_file_is_decoded_again_though_its_size_and_date_are_the_same(on_disk):
    class_folders("set")
    path = picture("set/malignant/x.bmp", np.full((8, 8), 10, np.uint8))
    place, before = on_disk(), path.stat()
    running = load()
    picture(path, np.full((8, 8), 200, np.uint8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert raw(load())["malignant/x.bmp"] == pytest.approx(200, abs=1e-3)
    # The earlier store stays for as long as a run, or a worker of it, may read it.
    assert raw(pickle.loads(pickle.dumps(running)))["malignant/x.bmp"] == pytest.approx(
        10, abs=1e-3
    )
    del running
    load()
    assert len(list(place.glob("*.pixels"))) == 1


def test_a_store_that_was_cut_short_is_made_again_and_a_damaged_one_gives_no_pixels(on_disk):
    class_folders("set")
    place, expected = on_disk(), load().digest
    (store,) = place.glob("*.pixels")
    os.truncate(store, 1000)
    assert load().digest == expected
    with store.open("r+b") as file:
        file.write(bytes(28 * 28 * 12))
    with pytest.raises(OSError, match="damaged on disk"):
        load()
    assert load().digest == expected


def test_a_fault_or_an_interruption_leaves_no_store(on_disk, monkeypatch):
    class_folders("set")[-1].write_text("no image")
    place = on_disk()
    assert "Cannot read" in refusal()

    def interrupted(file, batches):
        file.write(b"some pixels")
        raise KeyboardInterrupt

    monkeypatch.setattr(folder, "write_images", interrupted)
    with pytest.raises(KeyboardInterrupt):
        load()
    assert {path.suffix for path in place.iterdir()} <= {".lock"}


def test_any_run_removes_old_stores_and_what_a_killed_one_left(on_disk, monkeypatch):
    class_folders("set")
    place = on_disk()
    load()
    (old,) = place.glob("*.pixels")
    load(size=4)
    os.utime(old, (0, time.time() - (folder.KEPT_DAYS + 1) * 86400))
    (place / "killed-0.part").write_bytes(b"some pixels")
    monkeypatch.setattr(sources, "MEMORY_BYTES", 2**30)
    load()
    assert not old.exists()
    assert [path.suffix for path in place.glob("*-*")] == [".pixels"]


def test_runs_that_start_together_decode_once(on_disk, monkeypatch):
    class_folders("set")
    on_disk()
    write, calls = folder.write_images, []

    def slowly(file, batches):
        calls.append(file)
        time.sleep(0.2)
        write(file, batches)

    monkeypatch.setattr(folder, "write_images", slowly)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(load, ["set"] * 3)
    assert len(calls) == 1
    for other in others:
        assert_same(other, first)


def test_too_small_a_disk_is_refused_before_the_images_are_read(on_disk, monkeypatch, command):
    class_folders("set")[-1].write_text("never opened")
    on_disk()
    usage = shutil.disk_usage(".")._replace(free=2**27)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    code, _, errors = command("run", "--dataset", "set")
    assert code
    assert "0.1 GiB free" in errors
    assert "QCCNN_CACHE_DIR" in errors
    assert "never opened" not in errors
    assert not Path("runs").exists()


def test_a_disk_that_fills_up_gets_one_message(on_disk, monkeypatch):
    class_folders("set")
    place = on_disk()

    def full(file, batches):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(folder, "write_images", full)
    assert "became full" in refusal()
    assert not list(place.glob("*-*"))


def test_loading_holds_only_a_few_images_at_a_time(on_disk, monkeypatch, rng):
    images = rng.integers(256, size=(400, 128, 128), dtype=np.uint8)
    np.savez("set.npz", images=images, labels=np.arange(400) % 2)
    on_disk()
    load("set.npz", size=8)  # imports
    monkeypatch.setattr(sources, "_BATCH_VALUES", 2**16)
    monkeypatch.setattr(survey, "_BATCH_VALUES", 2**16)
    tracemalloc.start()
    try:
        load("set.npz")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < images.nbytes / 2


def test_a_run_and_its_predictions_are_the_same_from_disk(on_disk):
    class_folders("set")
    settings = {"dataset": "set", "size": 8, "epochs": 1}
    workflows.run(out="in-memory", **settings)
    expected = workflows.predict("in-memory", "set").logits
    place = on_disk()
    workflows.run(out="on-disk", **settings)
    kept = set(place.iterdir())
    assert torch.equal(workflows.predict("on-disk", "set").logits, expected)
    assert set(place.iterdir()) == kept


@pytest.fixture
def both(on_disk):
    """The same images on disk and in memory."""
    class_folders("set")
    in_memory = load(size=4)
    on_disk()
    return load(size=4).train.images, in_memory.train.images


@pytest.mark.parametrize(
    "use",
    [
        lambda images: images[3],
        lambda images: images[-1, 0, 1:],
        lambda images: images[torch.tensor([5, 0, 5])],
        lambda images: images[torch.arange(8) > 4],
        lambda images: images[[1, 2], :, [0, 3]],
        lambda images: images[..., 0],
        lambda images: images[:0],
        lambda images: images.split(3)[1] + 1,
        lambda images: torch.stack(list(images)),
        lambda images: torch.cat([images, images]).mean(0),
        lambda images: images.data,
        lambda images: torch.from_numpy(np.asarray(images)),
        lambda images: torch.tensor(images.shape),
        lambda images: images.to(torch.float64),
    ],
)
def test_stored_images_act_as_a_tensor(both, use):
    stored, plain = both
    assert torch.equal(use(stored), use(plain))


def test_stored_images_refuse_to_be_changed(both):
    stored, _ = both
    with pytest.raises(InputError, match="cannot be changed"):
        stored.mul_(2)
    with pytest.raises(InputError, match="cannot be changed"):
        stored /= 2
    with pytest.raises(InputError, match="cannot be changed"):
        stored[0] = 1


def test_new_images_on_disk_are_checked_as_in_memory(on_disk):
    class_folders("set")
    steps = load().preprocessing
    on_disk()
    Path("set/broken.png").write_text("no image")
    with pytest.raises(InputError, match=r"broken\.png"):
        load_images("set", steps)
