"""Labelled images, read a batch at a time, so that they need not all be in memory."""

from collections.abc import Sized
from typing import cast

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from qiskit_qccnn.data import Split
from qiskit_qccnn.experiments.batches import evaluation_size


class Examples:
    """A ``Split``, or any torch dataset that gives an image and its label for each index."""

    def __init__(self, source: Split | Dataset) -> None:
        self._source = source

    def __len__(self) -> int:
        source = self._source
        return len(source.labels if isinstance(source, Split) else cast(Sized, source))

    def read(self, rows: Tensor, torch_device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
        """The images and the labels with these indices."""
        if isinstance(self._source, Split):
            images, labels = self._source.images[rows], self._source.labels[rows]
        else:
            images, labels = default_collate([self._source[row] for row in rows.tolist()])
        return images.to(torch_device), labels.to(torch_device)

    def first(self) -> tuple[Tensor, Tensor]:
        """A batch of one, which shows the shapes."""
        return self.read(torch.arange(1))

    def labels(self) -> Tensor:
        """All the labels. A torch dataset is read through once for them."""
        if isinstance(self._source, Split):
            return self._source.labels
        return default_collate([self._source[row][1] for row in range(len(self))])

    @torch.no_grad()
    def through(self, network: nn.Module, torch_device: torch.device) -> Split:
        """These examples with each image replaced by the network's output, in evaluation mode."""
        network.eval()
        outputs, labels = [], []
        for rows in torch.arange(len(self)).split(evaluation_size(network, self.first()[0])):
            images, own_labels = self.read(rows, torch_device)
            outputs.append(network(images))
            labels.append(own_labels)
        return Split(torch.cat(outputs), torch.cat(labels), names=[])
