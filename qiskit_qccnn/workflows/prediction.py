"""What ``qiskit-qccnn predict`` does."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from qiskit.primitives import BaseEstimatorV2

from qiskit_qccnn.data import load_images
from qiskit_qccnn.experiments import Predictions, load_model
from qiskit_qccnn.report import figures


def predict(
    model: str | Path,
    images: str | Path | Iterable[str | Path] | np.ndarray,
    *,
    backend: str | BaseEstimatorV2 = "torch",
    split: str = "test",
    feature_maps: str | Path | None = None,
    progress: bool = False,
) -> Predictions:
    """Classify images with a saved model, preparing them as its training images were.

    Args:
        model: A model file or a run folder.
        images: Image files, folders of them, DICOM series or ``.npz`` files; or an array of raw
            images in the layout of such a file.
        backend: Where the filter runs.
        split: Which images of an ``.npz`` file to take.
        feature_maps: Where to save a picture of the first images' feature maps.
        progress: Show a bar on standard error while files are read.
    """
    classifier = load_model(model, backend)
    names, inputs = load_images(images, classifier.preprocessing, split=split, progress=progress)
    if feature_maps:
        shown = inputs[: figures.MAX_ROWS]
        picture = figures.feature_maps(names, shown.numpy(), classifier.feature_maps(shown).numpy())
        figures.save_figure(picture, Path(feature_maps))
    return Predictions(names, classifier.logits(inputs), classifier.task)
