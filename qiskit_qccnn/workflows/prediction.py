"""What ``qiskit-qccnn predict`` does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qiskit.primitives import BaseEstimatorV2

from qiskit_qccnn._checks import check_name
from qiskit_qccnn._progress import working
from qiskit_qccnn.data import DataSettings, load_images
from qiskit_qccnn.data.files.listing import SHEETS
from qiskit_qccnn.data.unlabelled import Images
from qiskit_qccnn.evaluation import Predictions
from qiskit_qccnn.experiments import load_model, load_run
from qiskit_qccnn.experiments.running.classifying import classify, placed_for
from qiskit_qccnn.experiments.running.dry_run import PriceList, list_prices, require_rehearsal
from qiskit_qccnn.hardware.record import DeviceReport
from qiskit_qccnn.nn.backends import answering_for, as_estimator
from qiskit_qccnn.nn.placement import ready_to_pay

_CHOOSING_KEYS = ("file_column", "image_folder", "include", "exclude", "series", "missing_files")
READING_KEYS = ("pixel_range", "channel_axis", *_CHOOSING_KEYS)
"""The keys of ``DataSettings`` that bear on new images. The model file holds the preprocessing."""


@dataclass(frozen=True)
class DevicePredictions(Predictions):
    """Predictions from a device or its rehearsal, with the jobs and errors behind them."""

    hardware: DeviceReport


def predict(
    model: str | Path,
    images: Images,
    *,
    backend: str | BaseEstimatorV2 = "torch",
    model_code: str | Path | None = None,
    split: str | None = None,
    feature_maps: str | Path | None = None,
    progress: bool = False,
    **reading: Any,
) -> Predictions:
    """Classify images with a saved model, preparing them as its training images were.

    Args:
        model: A model file or a run folder.
        images: Image files, folders of them, DICOM series, label sheets or ``.npz`` files; or raw
            images as an array or tensor in the layout of such a file, or as a list of arrays.
        backend: Where the filter runs. For a device, the result is a ``DevicePredictions``.
        model_code: For a network of your own, its code, as ``FILE.py`` or ``FILE.py:NAME``.
        split: Which images of an ``.npz`` file to take. The default is ``"test"``.
        feature_maps: Where to save a picture of the first images' feature maps.
        progress: Show progress on standard error.
        **reading: How to read the images, by the keys of ``READING_KEYS``. ``pixel_range`` gives
            the values of black and white in images that are on another scale than the model's.
            For the dataset of a run folder, those that choose files default to the run's.
    """
    if feature_maps:
        from qiskit_qccnn.report import figures  # importing Matplotlib takes a while

        figures.check_format(Path(feature_maps))
    chosen, local = answering_for(as_estimator(backend))
    classifier = load_model(model, local, model_code=model_code)
    settings = _settings(model, images, reading)
    names, inputs = load_images(
        images, classifier.preprocessing, split=split, settings=settings, progress=progress
    )
    # Made locally first, so that a model with no maps is refused before anything is spent.
    maps = classifier.feature_maps(inputs[: figures.MAX_ROWS]) if feature_maps else None
    logits, report = classify(classifier, inputs, chosen, progress)
    result = Predictions(names, logits, classifier.task)
    if report:
        result = DevicePredictions(names, logits, classifier.task, report)
        if feature_maps:  # the same batch again gives the very rows that have been paid for
            network = classifier.network
            with ready_to_pay(network, chosen), placed_for(network, inputs, chosen):
                maps = classifier.feature_maps(inputs)
    if feature_maps and maps is not None:
        picture = figures.feature_maps(names, inputs[: figures.MAX_ROWS].numpy(), maps.numpy())
        figures.save_figure(picture, Path(feature_maps))
    return result


def price_prediction(
    model: str | Path,
    images: Images,
    *,
    backend: str | BaseEstimatorV2,
    model_code: str | Path | None = None,
    split: str | None = None,
    progress: bool = False,
    **reading: Any,
) -> PriceList:
    """What ``predict`` would cost on a device by each plan, and the error of its logits.

    It works from a snapshot, and does not contact IBM.
    """
    device = require_rehearsal(answering_for(as_estimator(backend))[0])
    classifier = load_model(model, model_code=model_code)
    settings = _settings(model, images, reading)
    _, inputs = load_images(
        images, classifier.preprocessing, split=split, settings=settings, progress=progress
    )
    with working("Pricing", progress):
        prices = list_prices(classifier.network, inputs, device, trained=True)
    assert prices
    return prices


def _settings(model: str | Path, images: Images, reading: dict[str, Any]) -> DataSettings:
    """How to read the images. In a run's own dataset, files are chosen as that run chose them."""
    for key in reading:
        check_name("key", key, READING_KEYS)
    folder = Path(model) if Path(model).is_dir() else Path(model).parent
    only = images[0] if isinstance(images, list | tuple) and len(images) == 1 else images
    if isinstance(only, str | Path) and (folder / "run.json").is_file():
        trained = load_run(folder).settings
        dataset, given = (Path(path).expanduser().resolve() for path in (trained["dataset"], only))
        is_its_sheet = given.parent == dataset and given.suffix.lower() in SHEETS
        if given == dataset or is_its_sheet:
            reading = {key: trained[key] for key in _CHOOSING_KEYS if trained.get(key)} | reading
    return DataSettings.checked(reading)
