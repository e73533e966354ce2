"""The settings of a dataset that still apply when a trained model is scored on it."""

from qiskit_qccnn.data.settings import PATIENT_SETTINGS, FileSettings, LabelSettings

DATASET_KEYS = (
    "pixel_range",
    "channel_axis",
    *FileSettings.model_fields,
    *(key for key in LabelSettings.model_fields if key != "rare_classes"),
    *PATIENT_SETTINGS,
    "split_column",
    "split_names",
)
"""They say where its images, labels and patients are. The model file holds the preprocessing."""
