"""What an image is, and which files hold one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

MAX_PIXELS = 2**28
"""The most pixels or voxels in one image."""

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
NIFTI = (".nii", ".nii.gz")
DICOM = (".dcm", ".dicom", ".ima")
_EXTENSION = re.compile("|".join(f"{re.escape(e)}$" for e in PICTURES + NIFTI + DICOM), re.I)


@dataclass(frozen=True)
class Image:
    """One picture or volume.

    Attributes:
        pixels: ``(channels, height, width)``, or ``(1, x, y, z)`` for a volume.
        grey_levels: Whether 0 is black and 255 is white. Otherwise the values are the file's own,
            such as Hounsfield units.
        spacing: The size of a voxel along each axis, in millimetres.
        patient: The patient that the file itself names.
    """

    pixels: np.ndarray
    grey_levels: bool
    spacing: tuple[float, ...] | None = None
    patient: str | None = None

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> "Image":
        """An image that came without a file. Only 8-bit pictures are taken as grey levels."""
        return cls(pixels, grey_levels=pixels.dtype == np.uint8 and pixels.ndim == 3)


def _is_clutter(path: Path) -> bool:
    """Whether an operating system, rather than a person, put this file or folder here."""
    name = path.name.lower()
    return name.startswith((".", "~$")) or name in (
        "__macosx",
        "thumbs.db",
        "desktop.ini",
        "dicomdir",
    )


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM; such files often have no extension."""
    if path.name.lower().endswith(PICTURES + NIFTI + DICOM):
        return path.name.lower().endswith(DICOM)
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def entries(folder: Path) -> list[Path]:
    """What a person put in a folder, in order of name."""
    return sorted(path for path in folder.iterdir() if not _is_clutter(path))


def dicom_files(folder: Path) -> list[Path]:
    """The DICOM files directly inside a folder."""
    return [path for path in entries(folder) if path.is_file() and is_dicom(path)]


def image_stem(name: str) -> str:
    """A name without its extension, if that is an image's. DICOM's names are full of dots."""
    return _EXTENSION.sub("", name)


def is_image(path: Path) -> bool:
    """Whether a file is in a format that ``read_image`` knows."""
    return path.name.lower().endswith(PICTURES + NIFTI) or is_dicom(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read, unless a file inside it is named."""
    try:
        yield
    except Exception as error:  # each decoder has exceptions of its own for a damaged file
        cause = " ".join(str(error).split()).partition(" Use force=True")[0].rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            cause = "it is not a PNG, JPEG, TIFF, BMP, DICOM or NIfTI image"
        prefix = "" if cause.startswith("Cannot read") else f"Cannot read {path}: "
        raise ValueError(f"{prefix}{cause}.") from error


def check_pixels(count: int) -> None:
    """Refuse an image by its header, before it is decoded."""
    if count > MAX_PIXELS:
        raise ValueError(f"it has {count:,} pixels, and the limit is {MAX_PIXELS:,}")


def upright_volume(voxels: np.ndarray, affine: np.ndarray, patient: str | None = None) -> Image:
    """A volume turned so that its axes run to the right, to the front and up (RAS)."""
    from nibabel import affines, orientations

    turn = orientations.io_orientation(affine)
    if np.isnan(turn).any():
        raise ValueError("its header gives a voxel no size along one axis")
    spacing = affines.voxel_sizes(affine)[np.argsort(turn[:, 0])]
    return Image(orientations.apply_orientation(voxels, turn)[None], False, tuple(spacing), patient)
