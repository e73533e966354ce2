"""The options that say which files to take, for each command that reads a folder or a sheet."""

from typing import Annotated

from qiskit_qccnn.cli.options import option

FILES = "Files and labels"

ImageFolder = Annotated[
    str | None, option("Where the images are. Default: below the sheet.", FILES, metavar="PATH")
]
Include = Annotated[
    str | None,
    option("Take only these files or folders, as '*_T1w.nii.gz'.", FILES, metavar="GLOBS"),
]
Exclude = Annotated[str | None, option("Leave out these files or folders.", FILES, metavar="GLOBS")]
Series = Annotated[
    str | None, option("Take only the DICOM series so described, as 'T1*'.", FILES, metavar="GLOBS")
]
FileColumn = Annotated[str | None, option("The sheet's column of images.", FILES)]
MissingFiles = Annotated[
    str | None, option("Rows whose image is absent: refuse (default) or drop.", FILES)
]
