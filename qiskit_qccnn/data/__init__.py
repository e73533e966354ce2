"""Images and labels: finding, reading, splitting and preparing them."""

from qiskit_qccnn.data.dataset import Dataset, Split, load_dataset
from qiskit_qccnn.data.preprocessing import Preprocessing
from qiskit_qccnn.data.settings import DataSettings
from qiskit_qccnn.data.task import Task
from qiskit_qccnn.data.unlabelled import load_images

__all__ = [
    "DataSettings",
    "Dataset",
    "Preprocessing",
    "Split",
    "Task",
    "load_dataset",
    "load_images",
]
