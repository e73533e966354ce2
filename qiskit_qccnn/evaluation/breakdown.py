"""Scores for images, patients, classes and subgroups, and the record of an evaluation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from qiskit_qccnn._files import Schema
from qiskit_qccnn._text import counted
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.answers import Answers
from qiskit_qccnn.evaluation.assessment import (
    Assessment,
    Bin,
    ClassScores,
    assess,
    class_scores,
    reliability,
)
from qiskit_qccnn.evaluation.scores import gives_one_answer
from qiskit_qccnn.evaluation.subgroups import Groups
from qiskit_qccnn.hardware.record import DeviceReport

FORMAT_VERSION = 1


class Breakdown(Schema):
    """Every score of some answers.

    Attributes:
        by_image: The scores of the images.
        by_patient: Those of the patients, if some have several images.
        by_class: Those of each class against the rest, unless one class is the positive one.
        by_column: For each column that was asked for, those of the images of each of its groups.
        reliability: How often the answers of each probability came true.
    """

    by_image: Assessment
    by_patient: Assessment | None
    by_class: dict[str, ClassScores]
    by_column: dict[str, dict[str, Assessment]]
    reliability: list[Bin]

    @classmethod
    def of(cls, answers: Answers, columns: Mapping[str, Groups]) -> Self:
        """The scores of these answers, and of the groups of these columns."""
        task, patients = answers.task, answers.by_patient()
        has_repeats = answers.num_patients < len(answers.labels)
        classes = enumerate(task.classes) if task.positive is None else []
        return cls(
            by_image=assess(answers),
            by_patient=assess(patients) if has_repeats and len(patients.labels) else None,
            by_class={name: class_scores(answers, [number]) for number, name in classes},
            by_column={
                name: {title: assess(answers.only(members)) for title, members in groups.items()}
                for name, groups in columns.items()
            },
            reliability=reliability(answers),
        )


class Overlap(Schema):
    """What a dataset shares with the images that trained a model or chose its epoch.

    Attributes:
        compared: Whether the model file has fingerprints of those to compare with.
        copies: How many of its images are those, or near-copies of them.
        same_patient: How many others are known to be of their patients.
        left_out: Whether the scores leave out both kinds.
    """

    compared: bool
    copies: int
    same_patient: int
    left_out: bool

    def __str__(self) -> str:
        images = f"{counted(self.copies, 'image')} that the model met in training"
        if not self.same_patient:
            return images
        if not self.copies:
            return f"{counted(self.same_patient, 'image')} of patients whom it met in training"
        return f"{images}, and {self.same_patient:,} more of patients whom it met"

    @property
    def caveat(self) -> str:
        """What must stand beside every score, if it may include images that the model has met."""
        if (self.copies or self.same_patient) and not self.left_out:
            return f"The scores flatter the model, as they include {self}."
        if not self.compared:
            return (
                "The model file has no record of its training images, so the scores may include "
                "some, which would flatter the model."
            )
        return ""

    @property
    def statement(self) -> str:
        """Whether the model has met any of the images, and what was done about them."""
        if (self.copies or self.same_patient) and self.left_out:
            return f"The model's scores leave out {self}. {self.caveat}".strip()
        return self.caveat or "No image was recognised as one that the model met in training."


class Evaluation(Schema):
    """A model's scores on a labelled dataset, as ``evaluation.json`` holds them.

    Attributes:
        folder: Where the record, the predictions and the page are.
        model: The name of the model's file or folder.
        dataset: That of the dataset's.
        split: The split that was taken, or ``"all"``.
        task: What was scored. Of several labels, it has those that the dataset has.
        class_map: The model's class for each of the dataset's that has another name.
        overlap: What the dataset shares with the training images.
        caveat: What must stand beside every score, if anything.
        scores: The scores.
        notes: What the user should know about the data. These may name files and patients.
        ran_on: Where the filters ran, in words.
        hardware: The jobs and errors of a device.
        versions: The versions of what the result depends on.
    """

    format_version: int = FORMAT_VERSION
    folder: Path
    model: str
    dataset: str
    split: str
    task: Task
    class_map: dict[str, str]
    overlap: Overlap
    caveat: str
    scores: Breakdown
    notes: list[str]
    ran_on: str
    hardware: DeviceReport | None
    versions: dict[str, str]

    @property
    def page(self) -> Path:
        """The page, which names no patient and no image file."""
        return self.folder / "report" / "index.html"

    @property
    def one_answer(self) -> str:
        """A sentence if the model gave every image the same answer, and else nothing."""
        overall = self.scores.by_image
        if not gives_one_answer(overall.confusion, overall.count, self.task):
            return ""
        return f"The model gave the same answer to all {overall.count:,} images."
