"""What ``qiskit-qccnn prepare`` does."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np

from qiskit_qccnn._checks import InputError, check_count
from qiskit_qccnn._files import atomic, write_csv
from qiskit_qccnn._progress import tracked
from qiskit_qccnn._text import some
from qiskit_qccnn._threads import thread_pool
from qiskit_qccnn.data.cases.cases import raise_faults
from qiskit_qccnn.data.formats.images import reading
from qiskit_qccnn.data.lidc import annotations as lidc
from qiskit_qccnn.data.lidc.scans import Download, Scan, find_download
from qiskit_qccnn.data.settings import read_size

CUBE_MILLIMETRES = 60

Remark = tuple[str, str]
"""A topic, and the file or patient that it is about."""


class Nodule(NamedTuple):
    """A row of the label sheet. The position is the cube's centre, in DICOM's coordinates."""

    file: str
    patient_id: str
    label: str
    median_malignancy: float
    readers: int
    x_mm: float
    y_mm: float
    z_mm: float


@dataclass(frozen=True)
class Preparation:
    """What ``prepare`` wrote.

    Attributes:
        sheet: The label sheet, to be given as the dataset.
        size: The shape of each volume.
        scans: How many scans were read.
        nodules: The sheet's rows.
        notes: What was left out, and why.
    """

    sheet: Path
    size: tuple[int, ...]
    scans: int
    nodules: list[Nodule]
    notes: list[str]


def prepare(
    download: str | Path,
    out: str | Path,
    *,
    annotations: str | Path | None = None,
    size: str | int | Sequence[int] = (128, 128, 64),
    min_readers: int = 1,
    progress: bool = False,
) -> Preparation:
    """Make the lung nodule dataset of Matic et al. from a local download of LIDC-IDRI.

    The radiologists' outlines are clustered into nodules. A 6 cm cube is cut around the box of what
    at least half of a nodule's outlines enclose, and resampled by cubic splines. The nodule is
    malignant if its median rating is above 3. Repeating an interrupted call keeps finished volumes.

    Args:
        download: A folder with the DICOM series anywhere below it.
        out: The folder for ``labels.csv`` and a NIfTI file for each nodule.
        annotations: A folder with the XML files, if they are not below ``download``.
        size: The voxels along each side of the cube.
        min_readers: Keep the nodules that at least this many radiologists outlined.
        progress: Show a bar on standard error.
    """
    shape, sheet = read_size(size, 3), Path(out, "labels.csv").expanduser()
    if check_count("min_readers", min_readers) > lidc.READERS:
        raise InputError(f"`min_readers` must be at most {lidc.READERS}, got {min_readers}.")
    if sheet.exists():
        raise FileExistsError(
            f"{sheet} exists, and nothing was overwritten. Choose another folder."
        )
    folders = [Path(each).expanduser() for each in (download, annotations) if each]
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is no folder.")
    found = find_download(folders)
    series, remarks = _match(found, download)
    cutter = _Cutter(found, sheet.parent, shape, min_readers)
    with thread_pool() as pool:
        cuts: list = list(
            tracked(pool.map(cutter, series), len(series), "Cutting nodules", progress)
        )
    raise_faults([cut for cut in cuts if isinstance(cut, str)])
    nodules = sorted(nodule for own, _ in cuts for nodule in own)
    remarks += [remark for _, own in cuts for remark in own]
    notes = []
    for topic, count in Counter(topic for topic, _ in remarks).items():
        names = sorted({name for own, name in remarks if own == topic})
        notes.append(f"{topic} ({count}): {some(names)}.")
    if not nodules:
        raise InputError(" ".join([f"{download} has no nodules to keep.", *notes]))
    write_csv(sheet, [Nodule._fields, *nodules])
    return Preparation(sheet, shape, len(series), nodules, notes)


def _match(found: Download, download: str | Path) -> tuple[list[str], list[Remark]]:
    """The series that have both slices and annotations, and remarks on the rest."""
    if not found.slices:
        raise InputError(f"{download} holds no CT series in DICOM files.")
    if not (series := sorted(found.slices.keys() & found.annotations.keys())):
        raise InputError(
            f"No XML file annotates the CT series in {download}. Unpack LIDC-XML-only.zip from the "
            f"collection's page, and give its folder as `annotations`."
        )
    remarks = []
    for files, topic in [
        (found.slices, "Scans left out for lack of an XML file"),
        (found.annotations, "Annotated scans that are not in the download"),
    ]:
        remarks += [(topic, str(files[uid][0])) for uid in files.keys() - series]
    return series, remarks


@dataclass(frozen=True)
class _Cutter:
    found: Download
    out: Path
    size: tuple[int, ...]
    min_readers: int

    def __call__(self, series: str) -> tuple[list[Nodule], list[Remark]] | str:
        """A scan's nodules, with remarks on it; or what is wrong with the scan."""
        try:
            return self._cut(series)
        except InputError as error:
            folder = self.found.slices[series][0].parent
            return f"Cannot use the scan in {folder}: {str(error).rstrip('.')}."

    def _cut(self, series: str) -> tuple[list[Nodule], list[Remark]]:
        files, nodules, remarks = self.found.annotations[series], [], []
        xml = max(files, key=lambda path: ("correction" in path.name.lower(), path))
        if len(files) > 1 and len({path.read_bytes() for path in files}) > 1:
            remarks.append(("XML files chosen over others for the same scan", str(xml)))
        if not (annotations := lidc.read_annotations(xml)):
            return [], remarks
        scan = Scan(self.found.slices[series])
        if scan.has_gaps:
            remarks.append(("Scans with gaps between slices, which were bridged", scan.patient))
        # A few patients have two scans.
        stem = re.sub(r"[^\w-]", "_", f"{scan.patient:.40}_{series[-8:]}")
        groups = lidc.cluster([scan.place(each) for each in annotations], scan.thickness)
        for number, outlines in enumerate(groups, 1):
            if len(outlines) > lidc.READERS:
                remarks.append(
                    ("Groups of nodules too close to tell apart, left out", scan.patient)
                )
            elif len(outlines) < self.min_readers:
                remarks.append(("Nodules left out for too few readers", scan.patient))
            elif (box := lidc.consensus_box(outlines)) is None:
                remarks.append(("Nodules left out for lack of a consensus", scan.patient))
            else:
                file, centre = f"images/{stem}_{number}.nii.gz", scan.centre(box)
                self._write_cube(scan, centre, self.out / file)
                rating = float(np.median([each.annotation.malignancy for each in outlines]))
                label = "malignant" if rating > 3 else "benign"
                place = centre.round(2).tolist()
                nodules.append(Nodule(file, scan.patient, label, rating, len(outlines), *place))
        return nodules, remarks

    def _write_cube(self, scan: Scan, centre: np.ndarray, path: Path) -> None:
        steps = CUBE_MILLIMETRES / np.array(self.size)
        corner = centre - (CUBE_MILLIMETRES - steps) / 2
        affine = np.diag([-1, -1, 1, 1]) @ nibabel.affines.from_matvec(np.diag(steps), corner)
        if path.exists():
            with reading(path):
                earlier = nibabel.Nifti1Image.from_filename(path)
            if earlier.shape == self.size and np.allclose(earlier.affine, affine, atol=1e-3):
                return
        grid = [corner[axis] + steps[axis] * np.arange(self.size[axis]) for axis in range(3)]
        voxels = scan.resample(grid).round().clip(-(2**15), 2**15 - 1).astype(np.int16)
        volume = nibabel.Nifti1Image(voxels, affine)
        volume.header.set_xyzt_units("mm")
        with atomic(path) as temporary:
            volume.to_filename(temporary)
