"""What a report takes from a run's model files and its dataset, each read at most once."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.data import Dataset, DataSettings, read_columns
from qiskit_qccnn.data.layouts.built_in import is_built_in
from qiskit_qccnn.evaluation import Answers
from qiskit_qccnn.evaluation.scores import class_flags
from qiskit_qccnn.evaluation.subgroups import find_column
from qiskit_qccnn.experiments import Classifier, Run, load_model
from qiskit_qccnn.experiments.run_data import dataset_of
from qiskit_qccnn.experiments.sources import source_file
from qiskit_qccnn.nn import QuantumConv2d, QuantumConv3d
from qiskit_qccnn.report.diagnostic_figures import Errors
from qiskit_qccnn.report.sections import Maps
from qiskit_qccnn.report.style import class_title
from qiskit_qccnn.workflows.explaining import FEWEST_IN_A_MEAN, explain_errors, mean_image

_EXAMPLES = 4


class RunSources:
    """The ``Sources`` of a study's page.

    Args:
        by: The columns to score the groups of.
        images: Whether single images of the user's own data may be shown.
    """

    def __init__(self, by: Sequence[str], images: bool) -> None:
        self._by, self._images = by, images
        self._load_model, self._read_columns = cache(load_model), cache(read_columns)
        self._datasets: dict[Path, Dataset] = {}

    def model(self, run: Run) -> Classifier:
        """The run's model, or its first fold's."""
        if source_file(run.settings["model"]):
            raise InputError("That would need the model's own code, and a report runs none.")
        return self._load_model(run.parts()[0].folder)

    def cells(self, run: Run) -> dict[str, list[str | None]]:
        """For each column that was asked for, its cell for each of the run's test predictions."""
        if not self._by:
            return {}
        names, found = run.predictions().predictions.names, {}
        columns = self._read_columns(DataSettings.among(run.settings))
        for name in self._by:
            cells = find_column(name, columns)
            if not cells.keys() >= set(names):
                dataset = Path(run.settings["dataset"]).name
                raise InputError(f"For `by`: {dataset} no longer has all the run's test images.")
            found[name] = [cells[image] for image in names]
        return found

    def maps(self, run: Run) -> Maps:
        """Feature maps for an image of each of the first classes."""
        model = self.model(run)
        blank = torch.zeros(1, *model.architecture.input_shape)
        model.feature_maps(blank)  # This refuses a model without maps before any image is read.
        names, images, source = _examples(self._data(run), self._is_public(run))
        quantum = any(isinstance(m, QuantumConv2d | QuantumConv3d) for m in model.network.modules())
        layer = "its quantum convolution without noise" if quantum else "a classical convolution"
        maps = model.feature_maps(images).numpy()
        fold = " in the first fold" if run.folds else ""
        return Maps(names, images.numpy(), maps, f"from {layer}, for {source}{fold}")

    def errors(self, run: Run, answers: Answers) -> Errors:
        """The worst errors of ``run``, whose answers are the first of ``answers``."""
        self.model(run)  # This refuses a network of the user's own before any image is read.
        data, parts = self._data(run), run.parts()
        # The pooled predictions are those of each fold in turn.
        starts = np.cumsum([0, *(part.test.count for part in parts)])

        def source(row: int) -> tuple[Classifier, Tensor]:
            fold = int(np.searchsorted(starts, row, "right")) - 1
            tested = (data.folds[fold] if data.folds else data).test
            return self.model(parts[fold]), tested.images[row - int(starts[fold])]

        stand_in = None
        if not self._is_public(run):
            stand_in = mean_image(data.train.images, torch.arange(len(data.train.labels)))
        return explain_errors(answers, source, stand_in)

    def _data(self, run: Run) -> Dataset:
        if run.folder not in self._datasets:
            self._datasets = {run.folder: dataset_of(run)}  # An earlier one is needed no more.
        return self._datasets[run.folder]

    def _is_public(self, run: Run) -> bool:
        return self._images or is_built_in(run.settings["dataset"])


def _examples(data: Dataset, single: bool) -> tuple[list[str], Tensor, str]:
    """An image for each of the first classes: a test image, or the mean of the training images."""
    split, fewest = (data.test, 1) if single else (data.train, FEWEST_IN_A_MEAN)
    chosen: dict[str, Tensor] = {}
    for name, flags in zip(data.task.classes, class_flags(split.labels, data.task).T, strict=True):
        rows = torch.from_numpy(np.flatnonzero(flags))
        if len(rows) >= fewest and len(chosen) < _EXAMPLES:
            image = split.images[int(rows[0])] if single else mean_image(split.images, rows)
            chosen[class_title(name)] = image
    if not chosen:
        raise InputError(
            f"No class has {FEWEST_IN_A_MEAN} training images to average, and the page shows "
            f"single images only with `images=True`."
        )
    source = "the first test image of a class" if single else "the mean training image of a class"
    return list(chosen), torch.stack(list(chosen.values())), source
